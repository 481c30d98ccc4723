package disk_test

import (
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/powerloss"
	"github.com/holdfast-runtime/holdfast/internal/testkit/workload"
)

// life is a daemon's first start, one turn, and its shutdown with the checkpoint that
// comes with it. The turn streams, asks for an approval, runs a command and compacts.
type life struct {
	*machine
	run *workload.Run
}

func newLife(t *testing.T) *life {
	run := workload.New(t, workload.Options{Seed: *seed, Clients: 1, Threads: 1,
		Plan: []workload.Step{workload.Command, workload.Overflow}})
	run.Start()
	return &life{newMachine(t, run.Site), run}
}

// live returns once the daemon has died of the plan, or has shut down after the turn.
func (l *life) live(plan powerloss.Plan) (struck bool) {
	daemon := l.boot(plan)
	l.run.Route(0, daemon.URL)
	select {
	case <-daemon.Exited:
	case <-l.run.Idle():
		daemon.Signal(syscall.SIGTERM)
	}
	daemon.ExitCode()
	l.run.Route(0, "")
	return l.Struck() != ""
}

// recover cuts the power, and has a new daemon show all that the client was told.
func (l *life) recover(loss powerloss.Loss) {
	l.Cut(loss)
	dbtest.RequireSound(l.T, l.Data)
	daemon := l.boot(powerloss.Plan{})
	if daemon.URL == "" {
		l.T.Fatal("sound: no daemon starts on what is left")
	}
	l.run.Route(0, daemon.URL)
	l.run.Finish()
	for _, want := range []string{"turn:completed", "approval.decided", "context_compaction:completed"} {
		if l.run.Count(want) == 0 {
			l.T.Errorf("the turn did not go on to its %s", want)
		}
	}
}

// atEverySync tries the first sync, the second and so on, until a life ends before
// its fault. A short run goes in strides, and its kinds of loss take turns.
func atEverySync(t *testing.T, stride int, try func(l *life, at int, loss powerloss.Loss) (struck bool)) {
	t.Parallel()
	kinds := len(powerloss.Losses)
	if *rounds > 0 {
		stride = 1
	}
	var tries, last atomic.Int64
	for lane := range max(*rounds*kinds, 1) {
		t.Run(fmt.Sprint("lane ", lane), func(t *testing.T) {
			t.Parallel()
			for at, struck := 1+int(*seed)%stride, true; struck && !t.Failed(); at += stride {
				loss := powerloss.Losses[(int(*seed)+lane+at)%kinds]
				struck = false
				t.Run(fmt.Sprint(at, " ", loss), func(t *testing.T) { struck = try(newLife(t), at, loss) })
				tries.Add(1)
				last.Store(int64(at))
			}
		})
	}
	t.Cleanup(func() {
		if t.Logf("seed %d: %d lives, of about %d syncs", *seed, tries.Load(), last.Load()-1); last.Load() < 20 &&
			!t.Failed() {
			t.Error("a life has too few syncs to be durable")
		}
	})
}

func TestPowerLossAtEverySync(t *testing.T) {
	atEverySync(t, 1, func(l *life, at int, loss powerloss.Loss) bool {
		struck := l.live(powerloss.Plan{Fault: powerloss.Die, At: at})
		l.recover(loss)
		return struck
	})
}

// The daemon goes on after the failure, and whatever it acknowledges must outlast a
// loss of power.
func TestFailureAtEverySync(t *testing.T) {
	atEverySync(t, 5, func(l *life, at int, loss powerloss.Loss) bool {
		plan := powerloss.Plan{Fault: powerloss.FailSync, At: at, Times: 1 + l.random.IntN(3)}
		if l.random.IntN(3) == 0 {
			plan.Fault, plan.Spare = powerloss.FailWrite, l.random.IntN(8)
		}
		struck := l.live(plan)
		l.recover(loss)
		return struck
	})
}

func TestFailingDiskUnderAMixedLoad(t *testing.T) {
	t.Parallel()
	run := workload.New(t, workload.Options{Seed: *seed, Clients: 6})
	m, struck := newMachine(t, run.Site), map[string]int{}
	run.Start()
	for range *faults {
		plan := powerloss.Plan{
			Fault: []powerloss.Fault{powerloss.Die, powerloss.Die, powerloss.FailSync,
				powerloss.FailWrite}[m.random.IntN(4)],
			At: 1 + m.random.IntN(40), Times: 1 + m.random.IntN(4),
		}
		events := 60 + m.random.IntN(120)
		if *faults > 20 && m.random.IntN(5) == 0 {
			// Live on to the next checkpoint.
			plan.File, plan.At, events = "holdfast.db", 1, 600
		}
		if plan.Fault == powerloss.FailWrite {
			plan.Spare = m.random.IntN(30)
		}
		daemon := m.boot(plan)
		requireStart(t, daemon, m.Struck())
		run.Route(0, daemon.URL)
		run.PassUnless(events, daemon.Exited)
		daemon.Kill()
		struck[fmt.Sprintf("%s:%s", plan.Fault, m.Struck())]++
		// Without a cut, the next daemon inherits a cache that the disk may not match.
		if m.random.IntN(3) > 0 {
			m.Cut(m.anyLoss())
			dbtest.RequireSound(t, m.Data)
		}
	}
	daemon := m.boot(powerloss.Plan{})
	requireStart(t, daemon, "")
	run.Route(0, daemon.URL)
	run.Finish()
	t.Logf("faults, by the file that they struck: %v", struck)
}

func requireStart(t *testing.T, daemon *harness.Process, struck string) {
	t.Helper()
	if daemon.URL == "" && struck == "" {
		t.Fatal("sound: no daemon starts on what is left")
	}
}
