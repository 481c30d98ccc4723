package decide_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the expected output of the scenarios")

// TestScenarios plays each file in testdata, and expects to get the file back.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no scenario: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			script, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(script))
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(strings.Split(string(script), "\n"), strings.Split(got, "\n")); diff != "" {
				t.Errorf("%s (-want +got):\n%s\nIf the change is meant, run with -update.", path, diff)
			}
		})
	}
}

// play returns a script with fresh output under its commands.
func play(t *testing.T, script string) string {
	t.Helper()
	var out strings.Builder
	var w *world
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		out.WriteString(line)
		switch mark, command, _ := strings.Cut(strings.TrimSpace(line), " "); mark {
		case "", "#":
		case ">", ".":
			if strings.HasPrefix(command, "create") {
				w = newWorld()
			}
			if mark == "." {
				w.mustRun(t, command)
				continue
			}
			for output := range strings.Lines(w.render(w.tryRun(t, command))) {
				out.WriteString("  " + strings.TrimSuffix(output, "\n") + "\n")
			}
		default:
			t.Fatalf("%q is no command, comment or output", line)
		}
	}
	return out.String()
}

// tryRun runs a command that the rules may refuse.
func (w *world) tryRun(t *testing.T, line string) outcome {
	t.Helper()
	defer func() {
		if cause := recover(); cause != nil {
			t.Fatalf("%.200s: %s", line, w.explain(cause))
		}
	}()
	return w.run(line)
}

// mustRun runs commands that must succeed, and returns the outcome of the last.
func (w *world) mustRun(t *testing.T, lines ...string) (last outcome) {
	t.Helper()
	for _, line := range lines {
		if last = w.tryRun(t, line); last.err != nil {
			t.Fatalf("%.200s: %v", line, last.err)
		}
	}
	return last
}

// explain words a recovered panic. Only one that is no broken invariant needs its stack.
func (w *world) explain(cause any) string {
	if broken, ok := cause.(violation); ok {
		return "broken invariant: " + w.names.shorten(string(broken))
	}
	return "panic: " + fmt.Sprint(cause) + "\n" + string(debug.Stack())
}
