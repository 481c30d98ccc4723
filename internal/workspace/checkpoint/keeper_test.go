package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestThreadsThatShareAWorkspaceKeepTheirOwnChanges(t *testing.T) {
	r := newRig(t)
	r.begin("a")
	r.sh("echo a >early")
	r.write("b", "written", "b")
	r.begin("b")
	r.sh("echo >both")
	r.end("a")
	r.sh("echo b >late")
	r.end("b")
	r.changed("a", "both added", "early added")
	r.changed("b", "both added", "late added", "written added")

	for i := range maxTargets + 1 {
		r.begin(thread.ID(fmt.Sprint(i)))
	}
	r.sh("echo >whose")
	r.end("0")
	r.changed("0", ". unrecorded "+whyCrowded)
}

func TestAJobsChangesCountUntilItsTurnStops(t *testing.T) {
	r := newRig(t)
	r.busy = "a"
	r.call("a", "")
	r.sh("echo 1 >f")
	r.write("a", "f", "2")
	r.call("a", "")
	r.sh("echo 3 >f")
	r.check(r.Sweep(t.Context()))
	r.Pause("a")
	r.sh("echo >mine")
	r.equal(r.undo("a"), []string{". unrecorded " + whyOutlived, "f removed"})

	r.busy = "b"
	r.call("b", "")
	r.sh("echo >f")
	r.busy = ""
	r.check(r.Sweep(t.Context()))
	r.sh("echo >>mine")
	r.changed("b", "f added")
}

func TestACrashLosesNoChangeAndClaimsNoLaterOne(t *testing.T) {
	r := newRig(t)
	r.sh("echo 1 >f")

	t.Log("a command that is adopted goes on changing files")
	r.begin("adopted")
	r.sh("echo 2 >f")
	r.crash()
	r.busy = "adopted"
	r.check(r.Sweep(t.Context()))
	r.sh("echo >g")
	r.busy = ""
	r.end("adopted")
	r.equal(r.undo("adopted"), []string{"f restored", "g removed"})

	t.Log("the log has yet to say that a span has ended")
	r.begin("done")
	r.check(r.End("done", func(rest []decide.FileChange) error {
		r.sh("cp -a ../data ../then")
		return r.Save("done", rest)
	}))
	r.sh("rm -r ../data; mv ../then ../data; echo mine >f")
	r.crash()
	r.changed("done")

	t.Log("the command's supervisor knows that it ended sooner")
	r.sh("echo >gone")
	r.begin("exited")
	r.exited = time.Now().Add(-time.Second)
	r.sh("echo >mine; rm gone")
	r.crash()
	r.changed("exited", "gone deleted", ". unrecorded "+whyLate)
	r.exited = time.Time{}

	t.Log("the daemon comes back long after its commands have ended")
	r.begin("late")
	r.check(os.Chtimes(r.baselines[r.workspace].path(openFile), time.Time{}, time.Now().Add(-time.Hour)))
	r.sh("echo later >f")
	r.crash()
	r.changed("late", ". unrecorded "+whyLate)

	t.Log("a loss of power tears the log, and then the pack")
	r.begin("torn")
	r.sh("echo >h; truncate -s -1 ../data/baselines/*/log")
	r.crash()
	r.changed("torn", ". unrecorded "+whyOpen)
	r.sh("truncate -s 0 ../data/baselines/*/pack-*")
	r.crash()
	r.call("next", "echo >f")
	r.equal(r.undo("next"), []string{"f restored"})
	r.equal(r.sh("cat f"), "later\n")
}

func TestChangesThatCannotBeStoredAreNamed(t *testing.T) {
	r := newRig(t)
	r.begin("a")
	r.sh("echo >f")
	r.refusal = errors.New("the disk is full")
	r.Settle(r.workspace)
	r.refusal = nil
	r.end("a")
	r.changed("a", ". unrecorded "+whyUnsaved)

	r.begin("b")
	b := r.baselines[r.workspace]
	b.pack.Close()
	b.pack, _ = os.Open(b.pack.Name()) // No write succeeds.
	r.sh("echo text >g")
	r.end("b")
	r.changed("b", "g added "+whyNotHeld[noRoom])
	r.call("c", "rm g")
	r.equal(r.undo("c"), []string{"g restored"})
}

func TestADeletedThreadsTextLeavesTheCheckpoints(t *testing.T) {
	r := newRig(t)
	r.call("a", "echo heron >f; echo stork >g")
	r.undo("a")
	r.sh("echo 1 >kept")
	r.begin("b")
	r.equal(r.keeps("heron"), true)
	r.deleted = []thread.ID{"a"}
	r.check(r.Sweep(t.Context()))
	r.equal(r.keeps("heron") || r.keeps("stork"), false)
	r.crash()
	r.sh("rm kept")
	r.equal(r.undo("b"), []string{"kept restored"})

	r.call("c", "echo egret >f")
	r.deleted = []thread.ID{"c"}
	r.check(r.Sweep(t.Context()))
	r.equal(r.keeps("egret"), false)
}

func TestABaselineDoesNotGrowWithItsHistory(t *testing.T) {
	r := newRig(t)
	for i := range 3 {
		r.sh(fmt.Sprintf("truncate -s %d f", slackBytes/2+i))
		r.call("a", "")
	}
	r.sh("echo small >f")
	r.call("a", "")
	r.call("a", "rm f")
	r.equal([]bool{r.keeps("small\n"), r.baselines[r.workspace].packBytes < 200}, []bool{true, true})
	r.equal(r.undo("a"), []string{"f restored"})

	r.baselines[r.workspace].used = time.Now().Add(-keepBaseline - time.Minute)
	r.check(r.Sweep(t.Context()))
	r.equal(r.sh("ls ../data/baselines"), "")
}
