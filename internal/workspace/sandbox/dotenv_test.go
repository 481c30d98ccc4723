package sandbox

import (
	"strings"
	"testing"
)

const dotenv = `# Local settings
export DEBUG=true
PORT = 8080 # a comment
REDIS_URL="redis://localhost:6379/0"
DATABASE_URL=postgres://me:canary@db.example.com/shop
SECRET_KEY='canary'
DB_PASSWORD=test
SIM_PIN=1234
ODD_ONE=canary
COPY=${SECRET_KEY}
APP_NAME="My canary"
REGION=eu-west-1
PEM="-----BEGIN PRIVATE KEY-----
CANARY=
-----END PRIVATE KEY-----"
`

func TestDotenvStandInHasOnlyWhatCannotBeSecret(t *testing.T) {
	want := strings.ReplaceAll(`APP_NAME='Your app'
DATABASE_URL=postgres://withheld.invalid/withheld
DB_PASSWORD=DUMMY
DEBUG=true
PEM=DUMMY
PORT=8080
REDIS_URL=redis://localhost:6379/0
REGION=eu-west-1
SECRET_KEY=DUMMY
SIM_PIN=DUMMY
`, "DUMMY", dummySecret)
	examples := parseDotenv("APP_NAME='Your app'\nREGION=eu-west-1\nSECRET_KEY=\n")
	for _, saved := range []string{dotenv, "\uFEFF" + dotenv, strings.ReplaceAll(dotenv, "\n", "\r\n\r\n")} {
		got, withheld := publicSettings(parseDotenv(saved), examples)
		if got != want || strings.Join(withheld, " ") !=
			"APP_NAME COPY DATABASE_URL DB_PASSWORD ODD_ONE PEM SECRET_KEY SIM_PIN" {
			t.Errorf("%.20q gave\n%s\nwithout %s", saved, got, withheld)
		}
	}
}

func TestADotenvCannotGrowWithoutBound(t *testing.T) {
	for _, doubling := range []string{"A=$A$A\n", "A=\"${A}${A}\"\n", `A="\$A\$A"` + "\n", `A=\$A\$A` + "\n"} {
		values := parseDotenv("PORT=80\nA=x\n" + strings.Repeat(doubling, 20))
		if len(values["A"]) > 100 || values["PORT"] != "80" {
			t.Errorf("%q gave %d bytes, and the port %q", doubling, len(values["A"]), values["PORT"])
		}
	}
}

func FuzzDotenvStandIn(f *testing.F) {
	f.Add(dotenv)
	f.Add("A= #\nB=\"")
	f.Fuzz(func(t *testing.T, content string) {
		content += "\nLAST=canary-1\n"
		settings, _ := publicSettings(parseDotenv(content), nil)
		sized := ofSize(settings, len(content))
		if len(sized) != len(content) || strings.Contains(sized, "=canary-1") {
			t.Errorf("%q gave %q", content, sized)
		}
	})
}
