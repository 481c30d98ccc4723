package eval

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

func openBench(t *testing.T, env ...string) *Bench {
	env = append(env, "PATH="+os.Getenv("PATH"), "HOME="+t.TempDir())
	b := must.Get(Open(t.Context(), t.TempDir(), workspace.Config{Env: env}))
	t.Cleanup(b.Close)
	return b
}

func output(program string, args ...string) string {
	return strings.TrimSpace(string(must.Get(exec.Command(program, args...).Output())))
}

func TestEachBuiltInCheckFailsUntilItsSolution(t *testing.T) {
	// With an empty cache Go would compile its library, and a version manager's Python needs its home.
	python := filepath.Dir(output("python3", "-c", "import sys; print(sys.executable)"))
	t.Setenv("PATH", python+":"+os.Getenv("PATH"))
	b := openBench(t, "GOCACHE="+output("go", "env", "GOCACHE"), "GOFLAGS=-trimpath", "CGO_ENABLED=0", "GOPROXY=off")
	tasks := must.Get(BuiltIn())
	if err := b.Ready(t.Context(), tasks); err != nil || len(tasks) != 10 {
		t.Fatalf("%d tasks: %v", len(tasks), err)
	}
	for _, task := range tasks {
		t.Run(task.Name, func(t *testing.T) {
			if err := b.Verify(t.Context(), task); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestATaskTakesOneCommitOfARepository(t *testing.T) {
	dir := t.TempDir()
	output("sh", "-c", `cd "$1" && export HOME=$1 && git init -q source && cd source && for n in 1 2; do
		echo $n >n && git add n && git -c user.name=A -c user.email=a@example.com commit -qm $n; done`, "sh", dir)
	if err := (files{
		{name: taskFile, data: []byte(`prompt = "p"
			check = 'test $(cat n) = 1 && test $(git rev-list --all --count) = 1 && test -e done'
			repository = "source"
			commit = "HEAD^"`)},
		{name: "solution/done"},
	}).layOver(dir); err != nil {
		t.Fatal(err)
	}
	if err := openBench(t).Verify(t.Context(), must.Get(Load(dir))[0]); err != nil {
		t.Error(err)
	}
}

const sample = "prompt = '''\nFix it.\nNow.\n'''\ncheck = '''\ncd a\nmake\n'''\nprotect = ['tests/**']\n"

func TestATaskFileReadsTheSameAsWindowsSavesIt(t *testing.T) {
	windows := "\ufeff" + strings.ReplaceAll(strings.Replace(sample, "prompt", "Prompt", 1), "\n", "\r\n")
	if got, want := must.Get(parse([]byte(windows))), must.Get(parse([]byte(sample))); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestABadTaskFileNamesItsFault(t *testing.T) {
	for source, want := range map[string]string{
		"check = 'true'":                              "prompt is missing",
		"prompt = 'p'":                                "check is missing",
		sample + "protekt = []":                       `line 10: the key "protekt"`,
		sample + "timeout = 5":                        "line 10:",
		sample + "timeout = '5'":                      `timeout is "5"`,
		sample + "commit = 'main'":                    "commit needs repository",
		strings.Replace(sample, "tests", "/tests", 1): `protect has "/tests/**"`,
	} {
		if _, err := parse([]byte(source)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", source, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("[a]\nb = 1"))
	f.Fuzz(func(t *testing.T, source []byte) {
		if s, err := parse(source); err == nil && (s.Prompt == "" || s.Check == "" || s.timeout <= 0) {
			t.Errorf("took %+v", s)
		}
	})
}
