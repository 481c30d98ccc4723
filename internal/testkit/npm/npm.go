// Package npm gives tests other people's programs from the npm registry, and a
// network in which they can reach nobody.
package npm

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/flock"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

const installLimit = 10 * time.Minute

// Program is an executable from pinned packages.
type Program struct {
	// packages are NAME@VERSION, installed side by side.
	packages []string
	// file is the executable, below node_modules.
	file string
}

// platform ends the names of packages that hold a native binary.
var platform = runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)

var typescript = []string{"openapi-typescript@7.13.0", "typescript@5.9.3", "@types/node@20.19.0",
	"openapi-fetch@0.17.0", "@seriousme/openapi-schema-validator@2.11.0"}

// The programs that tests use.
var (
	Opencode = Program{[]string{"opencode-" + platform + "@1.18.34"}, "opencode-" + platform + "/bin/opencode"}
	CodexACP = Program{[]string{"@agentclientprotocol/codex-acp@2.13.0", "@openai/codex@0.172.0"},
		".bin/codex-acp"}
	ACPX          = Program{[]string{"acpx@0.19.1"}, ".bin/acpx"}
	MCPEverything = Program{[]string{"@modelcontextprotocol/server-everything@2026.8.31"},
		".bin/mcp-server-everything"}
	MCPFilesystem = Program{[]string{"@modelcontextprotocol/server-filesystem@2026.8.31"},
		".bin/mcp-server-filesystem"}
	TSC         = Program{typescript, ".bin/tsc"}
	ValidateAPI = Program{typescript, ".bin/validate-api"}
)

// Path returns the executable, which most programs need node on PATH to run.
func (p Program) Path(t testing.TB) string {
	t.Helper()
	return filepath.Join(p.Modules(t), p.file)
}

// Modules returns the node_modules directory that holds the program. All tests
// share it, so none may write there.
func (p Program) Modules(t testing.TB) string {
	t.Helper()
	var dir string
	if err := must.Catch(func() { dir = p.install() }); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, "node_modules")
}

// install returns the program's directory in the user's cache. It gets its name
// only once it is complete.
func (p Program) install() string {
	name := strings.ReplaceAll(strings.Join(p.packages, "+"), "/", "-")
	dir := filepath.Join(must.Get(os.UserCacheDir()), "holdfast-test", name)
	must.OK(os.MkdirAll(filepath.Dir(dir), 0o755))
	ctx, cancel := context.WithTimeout(context.Background(), installLimit)
	defer cancel()
	defer must.Get(flock.Lock(ctx, dir+".lock")).Close()
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	draft := dir + ".draft"
	must.OK(errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o755)))
	args := []string{"install", "--prefix", draft, "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"}
	output, err := exec.CommandContext(ctx, "npm", append(args, p.packages...)...).CombinedOutput()
	must.Hold(err == nil, "npm install %s: %w\n%s", strings.Join(p.packages, " "), err, output)
	must.OK(os.Rename(draft, dir))
	return dir
}
