package service_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// scripted is an engine that misbehaves in ways that the built-in one cannot be made to.
type scripted func(context.Context, agent.Turn) error

func (scripted) ReadArguments(_ thread.ClientTool, in json.RawMessage) (json.RawMessage, error) {
	return in, nil
}
func (scripted) CheckOutput(json.RawMessage) error                { return nil }
func (scripted) CheckTools([]string, []thread.ClientTool) error   { return nil }
func (scripted) NeedsWorkspace([]string) bool                     { return false }
func (scripted) EndTurn(thread.TurnID)                            {}
func (s scripted) Run(ctx context.Context, turn agent.Turn) error { return s(ctx, turn) }

func (scripted) AskAside(context.Context, agent.Turn, string) (string, []decide.SideCall, error) {
	return "", nil, errors.ErrUnsupported
}

// noAgents hosts none.
type noAgents struct{ agent.Host }

func (noAgents) EndTurn(thread.TurnID) {}
func (noAgents) Discard(thread.ID)     {}

var operator = keyed("")

func keyed(name string) service.Caller {
	return service.Caller{Principal: service.Principal{Role: service.Operator}, Key: service.Key{Name: name}}
}

type node struct {
	*service.Service
	*worker.Worker
	t       *testing.T
	cfg     worker.Config
	serving service.Config
}

func (n *node) open() {
	n.Worker = must(worker.Start(n.t.Context(), n.cfg))
	n.Service = service.New(n.Worker, n.serving)
}

func start(t *testing.T, run scripted, maxRunning int) *node {
	cfg := config.Default()
	// No engine here calls a model.
	cfg.Provider, cfg.Custom = "custom", &config.Provider{BaseURL: "http://127.0.0.1:1/v1", Model: "m"}
	routes := must(route.New(cfg, func(string) string { return "" }))
	machine := must(workspace.Open(t.Context(), workspace.Config{LockPath: t.TempDir() + "/lock"}))
	t.Cleanup(machine.Close)
	n := &node{t: t, cfg: worker.Config{
		Database: store.Options{Dir: must(filepath.EvalSymlinks(t.TempDir())), URL: dbtest.URL(t), Home: "home"},
		Engine:   run, Agents: noAgents{}, Log: slog.New(slog.DiscardHandler),
		OnRestart: thread.RestartResume, LeaseTTL: 3 * time.Second, MaxRunning: maxRunning,
		LoadEnv: func(*decide.Environment) (environ.Environment, error) { return environ.Environment{}, nil },
		Observe: func(*decide.Changes) {}, Machine: machine,
	}, serving: service.Config{
		Routes: func() *route.Table { return routes }, Workspace: "/", Files: machine, Worktrees: machine,
		KeepEnv: func(map[string]string) (*decide.Environment, func(), error) { return nil, func() {}, nil },
	}}
	n.open()
	t.Cleanup(func() { n.Close(0) })
	return n
}

func (n *node) turn() thread.Turn {
	th := must(n.CreateThread(n.t.Context(), operator, thread.Draft{}))
	return must(n.StartTurn(n.t.Context(), operator, th.ID, thread.Prompt{Prompt: "go"})).Turn
}

func (n *node) wait(turn thread.Turn) thread.Turn {
	return must(n.WaitTurn(n.t.Context(), operator, turn.ThreadID, turn.ID, time.Minute))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func say(text string) func(*decide.Step) {
	return func(step *decide.Step) { step.Say(thread.KindAgentMessage, text) }
}

func finish(turn agent.Turn) error {
	return turn.Commit(func(step *decide.Step) {
		say("done")(step)
		step.Reply(decide.Reply{Text: "done"})
	})
}

func TestEngineThatDiesFailsItsTurnAndClosesItsItems(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		for cause, die := range map[string]func() error{
			"the engine crashed: oops": func() error { panic("oops") },
			"left the turn unfinished": func() error { return nil },
			"its own words":            func() error { return errors.New("its own words") },
		} {
			n := start(t, func(_ context.Context, turn agent.Turn) error {
				must(0, turn.Commit(say("partial")))
				return die()
			}, 1)
			turn := n.wait(n.turn())
			items := must(n.Store().Snapshot(t.Context(), turn.ThreadID, store.Window{})).Items
			if turn.Status != thread.Failed || !strings.Contains(turn.Error, cause) ||
				items[1].Status != thread.Failed || items[2].Kind != thread.KindError {
				t.Errorf("the turn is %s (%s), with the items %+v", turn.Status, turn.Error, items)
			}
			n.Drain(0)
		}
	})
}

func TestTurnEndsOnlyAfterItsEngineHasStopped(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		told, leave := make(chan struct{}), make(chan struct{})
		n := start(t, func(ctx context.Context, _ agent.Turn) error {
			<-ctx.Done()
			close(told)
			<-leave
			return errors.New("context canceled, in the engine's words")
		}, 1)
		turn := n.turn()
		answer := must(n.Cancel(t.Context(), operator, turn.ThreadID, turn.ID, thread.Stop{}))
		<-told
		meanwhile := must(n.WaitTurn(t.Context(), operator, turn.ThreadID, turn.ID, 200*time.Millisecond))
		close(leave)
		if ended := n.wait(turn); answer.Status != thread.InProgress || meanwhile.Phase != thread.PhaseStopping ||
			ended.Status != thread.Canceled || ended.Error != "" {
			t.Errorf("the turn was %s, then %s, then %s (%s)", answer.Status, meanwhile.Phase,
				ended.Status, ended.Error)
		}
	})
}

func TestStopThatIsNotConfirmedInTimeIsInterruptedAndFencesTheEngine(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		leave, late := make(chan struct{}), make(chan error)
		n := start(t, func(_ context.Context, turn agent.Turn) error {
			<-leave
			late <- turn.Commit(say("too late"))
			return nil
		}, 1)
		turn := n.turn()
		must(n.Cancel(t.Context(), operator, turn.ThreadID, turn.ID, thread.Stop{}))
		ended := n.wait(turn)
		close(leave)
		if err := <-late; ended.Status != thread.Interrupted || !errors.Is(err, decide.ErrFenced) {
			t.Errorf("the turn is %s, and the engine's write got %v", ended.Status, err)
		}
	})
}

func TestNodeRunsNoMoreTurnsThanItsLimit(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var running atomic.Int64
		proceed := make(chan struct{})
		n := start(t, func(_ context.Context, turn agent.Turn) error {
			if running.Add(1) > 2 {
				t.Error("more than two turns run at once")
			}
			<-proceed
			running.Add(-1)
			return finish(turn)
		}, 2)
		started := make(chan thread.Turn)
		for range 8 {
			go func() { started <- n.turn() }()
		}
		var turns []thread.Turn
		queued := 0
		for range 8 {
			turn := <-started
			if turns = append(turns, turn); must(n.WaitTurn(t.Context(), operator, turn.ThreadID, turn.ID, 0)).
				Phase == thread.PhaseQueued {
				queued++
			}
		}
		close(proceed)
		for _, turn := range turns {
			if status := n.wait(turn).Status; status != thread.Completed || queued < 6 {
				t.Fatalf("a turn is %s, and %d showed as queued", status, queued)
			}
		}
	})
}

// asksOnce asks for an approval, and finishes when it has it.
func asksOnce(_ context.Context, turn agent.Turn) error {
	if calls := turn.View().Calls; len(calls) > 0 {
		must(0, turn.Commit(func(step *decide.Step) { step.Finish(calls[0].Seq, decide.CallResult{}) }))
		return finish(turn)
	}
	return turn.Commit(func(step *decide.Step) {
		step.Reply(decide.Reply{Calls: []decide.Call{{ID: "c", Name: "bash", Input: []byte("{}")}}})
		step.Wait(step.View().Calls[0].Seq, decide.Wait{Kind: thread.RequestApproval}, decide.CallResult{})
	})
}

// restartWithAnswer leaves an answer as a node would that died after so many
// attempts at it, each but the last released and the last leased for a day.
func (n *node) restartWithAnswer(turn thread.Turn, attempts int) {
	ctx := n.t.Context()
	id := must(n.Store().Inbox(ctx, store.Selection{}, store.Page{Limit: 1})).Values[0].ID
	n.Drain(0)
	must(store.Update(ctx, n.Store(), store.Target{Thread: turn.ThreadID},
		func(tx *decide.Tx) (thread.OperationID, error) {
			op, err := tx.Decide(id, thread.ApprovalAnswer{Decision: thread.Allow})
			for left := attempts; left > 0; left-- {
				if lease := must(tx.Lease(op, "node_dead", 24*time.Hour)); left > 1 {
					err = tx.Release(lease, "no luck", 0)
				}
			}
			return op, err
		}))
	must(0, n.Close(0))
	n.open()
}

func TestAnswerThatADeadNodeLeftIsDeliveredOrFailsItsTurn(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		n := start(t, asksOnce, 1)
		for attempts, want := range map[int]thread.Status{0: thread.Completed, 1: thread.Completed, 5: thread.Failed} {
			turn := n.wait(n.turn())
			n.restartWithAnswer(turn, attempts)
			turn = n.wait(turn)
			op := must(n.Store().Operations(t.Context(), store.OperationFilter{Thread: turn.ThreadID},
				store.Page{Limit: 1})).Values[0]
			if turn.Status != want || string(op.Status) != string(want) || op.Attempt != attempts+1 {
				t.Errorf("after %d attempts the turn is %s (%s), and the operation %+v", attempts, turn.Status,
					turn.Error, op)
			}
		}
	})
}

func TestDrainReleasesTurnsThatWereBeingClaimed(t *testing.T) {
	t.Run("postgres", func(t *testing.T) {
		n := start(t, func(context.Context, agent.Turn) error { return nil }, 1)
		db, id := dbtest.Open(t, "", n.cfg.Database.URL), must(n.CreateThread(t.Context(), operator, thread.Draft{})).ID
		// The start claims its turn, and then waits for this rival's idempotency key.
		rival := must(db.Begin())
		must(rival.Exec(`INSERT INTO idempotency_keys VALUES ('k', '', 0, '')`))
		var group sync.WaitGroup
		group.Go(func() {
			must(n.StartTurn(t.Context(), keyed("k"), id, thread.Prompt{Prompt: "go"}))
		})
		dbtest.SpinUntil(db.HasWaiter)
		group.Go(func() { n.Drain(time.Minute) })
		dbtest.SpinUntil(func() bool { return n.Service.Ready() != nil })
		must(0, rival.Rollback())
		group.Wait()
		if free := db.Int(`SELECT count(*) FROM turns WHERE owner = '' AND runnable_at IS NOT NULL`); free != 1 {
			t.Error("the turn was not released")
		}
	})
}

// It counts goroutines, so it does not run in parallel.
func TestParkedTurnHasNoGoroutine(t *testing.T) {
	n := start(t, asksOnce, 100)
	n.wait(n.turn())
	before := runtime.NumGoroutine()
	for range 40 {
		if turn := n.wait(n.turn()); turn.Phase != thread.PhaseWaiting {
			t.Fatalf("the turn is %s", turn.Phase)
		}
	}
	// The last run may still be returning.
	if added := runtime.NumGoroutine() - before; added > 10 {
		t.Errorf("40 parked turns added %d goroutines", added)
	}
}

// choosy is an engine that must be given no tools to check.
type choosy struct{ scripted }

func (choosy) CheckTools([]string, []thread.ClientTool) error { panic("the tools were looked at") }

func TestToolsThatAreTooLargeAreRefusedUnread(t *testing.T) {
	n := start(t, asksOnce, 1)
	th := must(n.CreateThread(t.Context(), operator, thread.Draft{}))
	must(0, n.Close(0))
	n.cfg.Engine = choosy{}
	n.open()
	var patch thread.Patch
	patch.ClientTools = []thread.ClientTool{{Name: "large", InputSchema: make([]byte, 1<<20)}}
	_, created := n.CreateThread(t.Context(), operator, thread.Draft{Patch: patch})
	_, updated := n.UpdateThread(t.Context(), operator, th.ID, thread.Update{Patch: patch})
	if thread.CodeOf(created) != thread.CodeTooLarge || thread.CodeOf(updated) != thread.CodeTooLarge {
		t.Errorf("got %v and %v", created, updated)
	}
}
