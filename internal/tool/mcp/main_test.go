package mcp

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/testkit/mcptest"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

const secret = "server-secret-0123456789"

func TestMain(m *testing.M) {
	mcptest.ServeIfAsked()
	m.Run()
}

// rig is a pool with one server, named s, in one workspace.
type rig struct {
	*Pool
	t   *testing.T
	dir string
}

func newRig(t *testing.T, server Server) rig {
	t.Helper()
	sh, err := workspace.Open(t.Context(), workspace.Config{
		LockPath: filepath.Join(t.TempDir(), "lock"), Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sh.Close)
	r := rig{t: t, dir: t.TempDir()}
	r.Pool = New(Config{Servers: map[string]Server{"s": server}, Programs: sh})
	// On a busy machine a start may be slow, and no test is about that by chance.
	r.timing.patience, r.timing.probe = r.timing.start, r.timing.start
	t.Cleanup(r.Close)
	return r
}

func scripted(opening mcptest.Opening) Server {
	return Server{Command: mcptest.Command(opening), Env: []string{"SERVER_TOKEN=" + secret}}
}

func (r rig) names() (names []string, err error) {
	tools, err := r.Tools(r.t.Context(), "s", r.dir)
	for _, t := range tools {
		names = append(names, t.Spec.Name)
	}
	return names, err
}

func (r rig) run(ctx context.Context, name, input string) tool.Result {
	r.t.Helper()
	tools, err := r.Tools(r.t.Context(), "s", r.dir)
	i := slices.IndexFunc(tools, func(t tool.Tool) bool { return t.Spec.Name == "s__"+name })
	if i < 0 {
		r.t.Fatalf("there is no tool %s: %v", name, err)
	}
	plan, err := tools[i].Plan(ctx, tool.Scope{}, json.RawMessage(input))
	if err != nil {
		r.t.Fatal(err)
	}
	return committed(tools[i].Run(ctx, tool.Scope{}, plan, nil))
}

// committed redacts as a turn does.
func committed[T any](value T) T { return text.Redacted(text.NewRedactor(secret), value) }

func (r rig) succeeds(name, input string, want ...string) tool.Result {
	r.t.Helper()
	return r.expect(false, name, input, want)
}

func (r rig) fails(name, input string, want ...string) tool.Result {
	r.t.Helper()
	return r.expect(true, name, input, want)
}

func (r rig) expect(failed bool, name, input string, want []string) tool.Result {
	r.t.Helper()
	result := r.run(r.t.Context(), name, input)
	if result.Failed != failed {
		r.t.Errorf("%s %.200s: failed is %v: %.500s", name, input, result.Failed, result.Output)
	}
	mentions(r.t, result.Output+"\n"+result.Note, want...)
	return result
}

func mentions(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(got, part) {
			t.Errorf("%.1000q lacks %q", got, part)
		}
	}
}

// journal returns the server's lines that begin with prefix.
func (r rig) journal(prefix string) []string {
	data, _ := os.ReadFile(filepath.Join(r.dir, mcptest.Journal))
	return slices.DeleteFunc(strings.Split(string(data), "\n"), func(line string) bool {
		return !strings.HasPrefix(line, prefix)
	})
}

// latest returns the instance's last start.
func (r rig) latest() *start {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.instances[place{name: "s", dir: r.dir}].latest
}
