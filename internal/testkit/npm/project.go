package npm

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

// ModulesOf returns a node_modules directory with the dependencies of a package.json, which must pin them.
func ModulesOf(t testing.TB, manifest string) string {
	t.Helper()
	var project struct{ Dependencies map[string]string }
	must.OK(json.Unmarshal(must.Get(os.ReadFile(manifest)), &project))
	var packages []string
	for name, version := range project.Dependencies {
		packages = append(packages, name+"@"+version)
	}
	slices.Sort(packages)
	return Program{packages: packages}.Modules(t)
}
