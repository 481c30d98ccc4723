package bench_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/checkpoint"
	"github.com/holdfast-runtime/holdfast/thread"
)

// countingLedger stands for the store, in which a call that changes files costs one more commit.
type countingLedger struct {
	checkpoint.Ledger
	changes int
}

func (l *countingLedger) Save(_ thread.ID, changes []decide.FileChange) error {
	l.changes += len(changes)
	return nil
}

// BenchmarkCheckpoint is what the scans before and after a call add to it, in a repository of files of 2 KB, 20
// to a directory. The call changes one. It also reports the very first call, the size of its copies, and the
// first call of the next daemon, which has to look at every file's stamp.
func BenchmarkCheckpoint(b *testing.B) {
	for _, files := range []int{20, 20_000, 200_000} {
		b.Run(fmt.Sprint("files=", files), func(b *testing.B) {
			at, data := workspace.Scope{Workspace: repositoryOf(b, files)}, b.TempDir()
			ledger, calls := new(countingLedger), 0
			open := func() workspace.Workspace {
				machine := must(workspace.Open(b.Context(),
					workspace.Config{LockPath: data + "/lock", Env: []string{"PATH=" + os.Getenv("PATH")}}))
				machine.RecordIn(ledger)
				return machine
			}
			call := func(machine workspace.Workspace) float64 {
				began, span := time.Now(), workspace.Span{Root: "thr", Turn: "turn", Workspace: at.Workspace}
				calls++
				machine.BeginSpan(context.Background(), at, span, text.NewRedactor(harness.ModelKey))
				harness.Check(b, os.WriteFile(at.Workspace+"/0/0/0.txt", fmt.Append(nil, calls), 0o644))
				harness.Check(b, machine.EndSpan(span.Turn, func([]decide.FileChange) error { return nil }))
				return float64(time.Since(began).Microseconds()) / 1000
			}
			machine := open()
			first := call(machine)
			for b.Loop() {
				call(machine)
			}
			harness.Check(b, os.Remove(must(filepath.Glob(data + "/checkpoints/baselines/*/open"))[0]))
			machine.Close()
			machine = open()
			defer machine.Close()
			b.ReportMetric(call(machine), "restarted-ms")
			b.ReportMetric(first, "first-ms")
			pack := must(os.Stat(must(filepath.Glob(data + "/checkpoints/baselines/*/pack-*"))[0]))
			if b.ReportMetric(float64(pack.Size())/(1<<20), "copied-MiB"); ledger.changes != calls {
				b.Fatalf("%d calls gave %d changes", calls, ledger.changes)
			}
		})
	}
}

// repositoryOf returns a checkout whose objects are packed, as a clone's are.
func repositoryOf(b *testing.B, files int) string {
	dir := must(workspace.Resolve(b.TempDir()))
	var commit strings.Builder
	commit.WriteString("commit refs/heads/main\ncommitter a <a@b> 0 +0000\ndata 0\n")
	for i := range files {
		content := strings.Repeat(fmt.Sprintf("line of file %06d\n", i), 100)
		fmt.Fprintf(&commit, "M 644 inline %d/%d/%d.txt\ndata %d\n%s", i/1000, i/20, i, len(content), content)
	}
	git := exec.Command("sh", "-ec", "git init -qb main; git fast-import --quiet; git reset -q --hard")
	git.Dir, git.Env, git.Stdin = dir, []string{"PATH=" + os.Getenv("PATH")}, strings.NewReader(commit.String())
	if out, err := git.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return dir
}
