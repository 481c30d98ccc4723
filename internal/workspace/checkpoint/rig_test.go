package checkpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
	"github.com/holdfast-runtime/holdfast/thread"
)

const apiKey = "sk-test-0123456789abcdef"

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// rig is a workspace with a keeper, whose ledger it is. Each thread has one turn, of the same name.
type rig struct {
	exited time.Time
	*Keeper
	t         failer
	workspace string
	spans     int

	mu      sync.Mutex
	rows    map[thread.ID][]decide.FileChange
	deleted []thread.ID
	busy    thread.TurnID
	refusal error
}

func newRig(t testing.TB) *rig {
	r := rigIn(t, t.TempDir())
	t.Cleanup(func() { r.Close() })
	return r
}

func rigIn(t failer, dir string) *rig {
	r := &rig{t: t, rows: map[thread.ID][]decide.FileChange{}}
	dir, err := filepath.EvalSymlinks(dir)
	r.check(err)
	r.workspace = dir + "/work"
	r.check(os.Mkdir(r.workspace, 0o755))
	r.Keeper = New(Config{
		Dir: dir + "/data", Busy: func(turn thread.TurnID) bool { return turn == r.busy },
		Exited:      func(Span) time.Time { return r.exited },
		SecretFiles: func(string) func(string) bool { return isSecret },
		Git: func(dir string) (git.Runner, error) {
			program, err := exec.LookPath("git")
			return git.Runner{Program: program, Dir: dir}, err
		},
	})
	r.RecordIn(r)
	return r
}

func (r *rig) home() string { return filepath.Dir(r.workspace) }

func isSecret(path string) bool { return strings.HasSuffix(path, ".env") }

// crash leaves the files as a killed daemon would.
func (r *rig) crash() {
	for _, b := range r.all() {
		b.unload()
	}
	r.Keeper = New(r.Config)
	r.RecordIn(r)
}

func (r *rig) Save(root thread.ID, changes []decide.FileChange) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, change := range changes {
		if change.Reversal == nil {
			withdrawn := func(c decide.FileChange) bool { return c.Call == change.Call }
			r.rows[root] = slices.DeleteFunc(r.rows[root], withdrawn)
		} else if r.refusal == nil {
			r.rows[root] = append(r.rows[root], change)
		}
	}
	return r.refusal
}

func (r *rig) Open(s Span) (text.Redactor, bool) {
	return text.NewRedactor(apiKey),
		slices.ContainsFunc(r.rows[s.Root], func(c decide.FileChange) bool { return c.Call == s.ID })
}

func (r *rig) Deleted(context.Context, []thread.ID) ([]thread.ID, error) { return r.deleted, nil }

func (r *rig) check(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *rig) equal(got, want any) {
	if r.t.Helper(); !cmp.Equal(got, want) {
		r.t.Fatalf("(-want +got):\n%s", cmp.Diff(want, got))
	}
}

func (r *rig) begin(id thread.ID) {
	r.spans++
	s := Span{ID: thread.ItemID(fmt.Sprint(r.spans)), Root: id, Turn: thread.TurnID(id), Workspace: r.workspace}
	r.check(r.Save(id, []decide.FileChange{s.Mark()}))
	r.Begin(context.Background(), s, r.home(), Secrets{Redactor: text.NewRedactor(apiKey), File: isSecret})
}

func (r *rig) end(id thread.ID) {
	r.check(r.End(thread.TurnID(id), func(rest []decide.FileChange) error { return r.Save(id, rest) }))
}

func (r *rig) sh(script string) string {
	r.t.Helper()
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Dir, cmd.Env = r.workspace, append([]string{"PATH=" + os.Getenv("PATH")}, git.Nobody...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// call runs a command as a thread's.
func (r *rig) call(id thread.ID, script string) {
	r.t.Helper()
	r.begin(id)
	r.sh(script)
	r.end(id)
}

// write is a file tool's call.
func (r *rig) write(id thread.ID, name, content string) {
	path := filepath.Join(r.workspace, name)
	r.Settle(r.workspace)
	before, err := os.ReadFile(path)
	w := Write{After: content, Ignored: Ignored(r.workspace, r.home(), path), Secret: isSecret(path)}
	w.Before.Exists, w.Before.Content = err == nil, string(before)
	r.check(r.Save(id, []decide.FileChange{{Path: path, Reversal: w.Reversal(text.NewRedactor(apiKey))}}))
	r.check(r.Write(id, "write", r.workspace, path, func() error { return os.WriteFile(path, []byte(content), 0o644) }))
}

func (r *rig) histories(id thread.ID) []History {
	r.Settle(r.workspace)
	byPath := map[string]History{}
	for _, row := range r.rows[id] {
		load := func() (json.RawMessage, error) { return row.Reversal, nil }
		byPath[row.Path] = History{row.Path, append(byPath[row.Path].Reversals, load)}
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b History) int { return strings.Compare(a.Path, b.Path) })
}

// undo returns a line for each file.
func (r *rig) undo(id thread.ID) (lines []string) {
	files, _, err := r.Restore(id, r.workspace, r.histories(id))
	r.check(err)
	for _, file := range files {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(file.Path, " ", file.Outcome, " ", file.Reason)))
	}
	return lines
}

// diff returns a line for each file and each gap, and the patch.
func (r *rig) diff(id thread.ID) (lines []string, patch string) {
	diff, err := Diff(context.Background(), r.workspace, r.histories(id))
	r.check(err)
	for _, file := range diff.Files {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(file.Path, " ", file.Status, " ", file.Note)))
		patch += file.Diff
	}
	for _, gap := range diff.Unrecorded {
		lines = append(lines, gap.Path+" unrecorded "+gap.Reason)
	}
	return lines, patch
}

func (r *rig) changed(id thread.ID, want ...string) {
	r.t.Helper()
	lines, _ := r.diff(id)
	r.equal(lines, want)
}

// tree has the mode and content of all in a directory.
func (r *rig) tree(dir string) map[string]string {
	all := map[string]string{}
	r.check(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.Readlink(path)
			if info.Mode().IsRegular() {
				data, _ := os.ReadFile(path)
				content = string(data)
			}
			all[strings.TrimPrefix(path, dir)] = fmt.Sprint(info.Mode(), " ", content)
		}
		return err
	}))
	return all
}

// keeps reports whether the keeper's own files have a text.
func (r *rig) keeps(word string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.tree(r.Dir))), func(file string) bool {
		return strings.Contains(file, word)
	})
}

// watching makes a small workspace's scans rely on the system's events, as a large one's do.
func (r *rig) watching() {
	r.call("first", "")
	b := r.baselines[r.workspace]
	b.watch = newWatch(b.listings)
}
