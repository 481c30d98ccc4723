package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	message   = thread.KindAgentMessage
	reasoning = thread.KindAgentReasoning
	// promisedDelay is the longest that text waits for a store that is not busy.
	promisedDelay = 4 * time.Millisecond
)

// recorder is a log whose commits can be read back, each as one line.
type recorder struct {
	*Log
	*turn
	ctx context.Context
	t   *testing.T
}

// turn runs each commit on a turn that has just begun.
type turn struct {
	Turn
	// failure is what commits return, and delay how long the next one takes.
	failure error
	delay   time.Duration

	reading sync.Mutex
	commits []string
}

func record(t *testing.T) *recorder {
	r := &recorder{t: t, turn: new(turn)}
	r.ctx, r.Log = NewLog(t.Context(), r.turn)
	return r
}

func (t *turn) Advance(command Command) error { return t.Commit(command) }

func (t *turn) Commit(command Command) error {
	time.Sleep(t.delay)
	t.reading.Lock()
	defer t.reading.Unlock()
	var deltas []string
	// A store may run the command again.
	for range 2 {
		tx := decide.Begin(&decide.Tree{Root: "root", Threads: map[thread.ID]*decide.Thread{}}, time.Now(), rand.Text)
		_, created := tx.CreateThread(thread.Draft{})
		started, err := tx.StartTurn("root", thread.Prompt{Prompt: "go"}, thread.Route{})
		tx.ClaimRunnable("node", 1)
		_, stepped := tx.Step(decide.Claim{Thread: "root", Turn: started.Turn.ID, Epoch: 1}, command)
		changes, ended := tx.End()
		if err := errors.Join(t.failure, created, err, stepped, ended); err != nil {
			return err
		}
		deltas = nil
		for _, event := range changes.Events {
			if p, ok := event.Payload.(*thread.DeltaPayload); ok && p.Kind == reasoning {
				deltas = append(deltas, "("+p.Delta+")")
			} else if ok {
				deltas = append(deltas, p.Delta)
			}
		}
	}
	t.commits, t.delay = append(t.commits, strings.Join(deltas, "|")), 0
	return nil
}

func say(text string) Command { return func(step *decide.Step) { step.Say(message, text) } }

func (r *recorder) committed() []string {
	synctest.Wait()
	r.reading.Lock()
	defer r.reading.Unlock()
	return r.commits
}

func (r *recorder) expect(commits ...string) {
	r.t.Helper()
	if diff := cmp.Diff(commits, r.committed()); diff != "" {
		r.t.Fatalf("commits (-want +got):\n%.1000s", diff)
	}
}

func (r *recorder) end() {
	r.t.Helper()
	if err := r.Log.Commit(say("END")); err != nil {
		r.t.Fatal(err)
	}
}

func TestLogCommitsTheFirstFragmentAtOnceAndMergesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := record(t)
		r.Say(message, "")
		r.Say(reasoning, "a")
		r.expect("(a)")
		r.Say(reasoning, "b")
		r.Say(message, "c")
		r.Say(message, "d")
		r.expect("(a)")
		time.Sleep(promisedDelay)
		r.expect("(a)", "(b)|cd")
		<-r.Flushed

		time.Sleep(time.Second)
		r.Say(message, "after a pause")
		synctest.Wait()
		r.Say(message, "e")
		r.end()
		time.Sleep(time.Second)
		r.expect("(a)", "(b)|cd", "after a pause", "e|END")
	})
}

func TestLogNeverLetsSteadyTextWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const fragments = 1000
		r := record(t)
		for sent := range fragments {
			r.Say(message, "x")
			time.Sleep(time.Millisecond)
			if waiting := sent + 1 - len(strings.Join(r.committed(), "")); waiting > int(promisedDelay.Milliseconds()) {
				t.Fatalf("a fragment has waited for %d ms", waiting)
			}
		}
		if commits := len(r.committed()); commits > fragments/3 {
			t.Errorf("%d fragments took %d commits", fragments, commits)
		}
		r.end()
	})
}

func TestLogCommitsAFullBufferWithoutWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, kib := record(t), strings.Repeat("x", 1<<10)
		r.Say(message, kib)
		synctest.Wait()
		for range 16 + 15 {
			r.Say(message, kib)
		}
		r.expect(kib, strings.Repeat(kib, 16))
		r.end()
	})
}

func TestLogStopsItsSourceWhenACommitFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := record(t)
		r.failure = decide.ErrFenced
		r.Say(message, "lost")
		synctest.Wait()
		r.failure = nil
		time.Sleep(time.Second)
		r.Say(message, "after a gap")
		if err := errors.Join(r.ctx.Err(), r.Close()); !errors.Is(err, decide.ErrFenced) ||
			!errors.Is(err, context.Canceled) {
			t.Errorf("the context and Close gave %v", err)
		}
		r.expect()
	})
}

func TestLogKeepsCommandsInOrderAndLetsThemShareACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := record(t)
		r.Later(0, say("a"))
		r.Say(message, "b")
		synctest.Wait()
		r.Later(0, say("c"))
		r.Later(0, say("d"))
		r.expect("a|b")
		time.Sleep(time.Second)
		r.Later(0, say("e"))
		r.expect("a|b", "c|d")
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
		r.expect("a|b", "c|d", "e")
	})
}

func TestLogTakesAlongWhatCameWhileTheStoreWasBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := record(t)
		r.delay = time.Second
		for _, fragment := range []string{"a", "b", "c", "d"} {
			r.Say(message, fragment)
			time.Sleep(time.Second / 4 * 9 / 10)
		}
		r.Later(0, say("e")) // It may need the whole tree, which that commit did not ask for.
		r.Say(message, "f")
		r.expect()
		time.Sleep(time.Second / 10)
		r.expect("abcd")
		time.Sleep(promisedDelay)
		r.expect("abcd", "e|f")
	})
}

func TestLogHoldsUpItsSourceOnceItIsFull(t *testing.T) {
	r, kib := record(t), strings.Repeat("x", 1<<10)
	r.delay = time.Millisecond
	for range 1000 {
		r.Say(message, kib)
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	if total := len(strings.Join(r.commits, "")); total != 1000<<10 {
		t.Errorf("%d bytes were committed", total)
	}
	for _, commit := range r.commits {
		if len(commit) > mergeBytes {
			t.Errorf("a commit has %d bytes", len(commit))
		}
	}
}

func TestLogLetsAQuickCommandsOutputShareTheCommitOfItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := record(t)
		r.failure = decide.ErrFenced // The recorder's turn has no call, so only an attempt can show.
		r.Output(1, "done")
		time.Sleep(promisedDelay - 1)
		if synctest.Wait(); r.ctx.Err() != nil {
			t.Error("the output did not wait")
		}
		time.Sleep(time.Nanosecond)
		if synctest.Wait(); r.ctx.Err() == nil {
			t.Error("the output was not committed in time")
		}
	})
}

func TestLogKeepsWhatCameBeforeACommandThatAStopRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := record(t)
		r.Say(message, "a")
		synctest.Wait()
		r.Say(message, "b")
		if err := r.Log.Commit(func(step *decide.Step) { step.Abort(decide.ErrStopping) }); err == nil {
			t.Fatal("the command was not refused")
		}
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
		r.expect("a", "b")
	})
}
