package config_test

import (
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/config"
)

func TestLimitsAndJWTsThatWouldMisleadAreRefused(t *testing.T) {
	const entry = "[jwt.a]\nissuer = \"https://a.example\"\naudience = \"chat\"\n"
	for source, want := range map[string]string{
		"[jwt.a]\nissuer = \"https://a.example\"":                          "has no audience",
		"[jwt.a]\naudience = \"chat\"":                                     "has no issuer",
		"[jwt.a]\nissuer = \"a\"\naudience = \"chat\"":                     "is not an http",
		entry + `profile = "absent"`:                                       `use one of "default"`,
		entry + `profile_claim = "plan"`:                                   "needs both",
		entry + `role_claim = "role"`:                                      "needs role_claim together",
		entry + `staff = { a = "viewer" }`:                                 "needs role_claim together",
		entry + "role_claim = \"r\"\nroles = { a = 'operator' }":           "unknown value",
		entry + "role_claim = \"r\"\nstaff = { a = 'user' }":               "unknown value",
		entry + strings.NewReplacer("a.", "b.", ".a", ".b").Replace(entry): "owner_prefix",
		"[profiles.a]\nlimits = { max_cost_usd = 0 }":                      "would allow nothing",
		"[profiles.a]\nlimits = { period = \"year\" }":                     "unknown value",
		"[profiles.a]\nlimits = { max_running_turns = 0 }":                 "out of range",
	} {
		if _, err := config.Parse("config.toml", source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %q", source, err, want)
		}
	}
}

func TestByDefaultNoOwnerCanFillANode(t *testing.T) {
	cfg, err := config.Parse("config.toml", "max_running_turns = 6")
	if got := cfg.Limits("default").MaxRunningTurns; err != nil || got != 3 {
		t.Fatal(got, err)
	}
}
