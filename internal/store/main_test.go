package store_test

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/cluster"
	"github.com/holdfast-runtime/holdfast/internal/store/search"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

const roleVariable = "STORE_TEST_ROLE"

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		if err := play(role, store.Options{Dir: os.Args[1], URL: os.Args[2]}, thread.ID(os.Args[3])); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	dbtest.Main(m)
}

// play is another process on the bare store. It waits for a line before it acts.
func play(role string, opts store.Options, id thread.ID) error {
	ctx, input := context.Background(), bufio.NewReader(os.Stdin)
	fmt.Println("ready")
	_, _ = input.ReadString('\n')
	s, err := store.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer s.Close()
	for i := 0; role != "open" && i < 8 && err == nil; i++ {
		_, err = store.Update(ctx, s, store.Target{Thread: id}, func(tx *decide.Tx) (thread.Thread, error) {
			renamed, err := tx.UpdateThread(id, thread.Patch{Title: new(fmt.Sprint(os.Getpid(), "-", i))})
			if role == "hold" {
				fmt.Println("holding")
				_, _ = input.ReadString('\n')
			}
			return renamed, err
		})
	}
	return err
}

type process struct {
	*exec.Cmd
	t      *testing.T
	input  io.Writer
	output *bufio.Reader
}

func (f *fixture) process(role string, id thread.ID) *process {
	cmd := exec.Command(os.Args[0], f.opts.Dir, f.opts.URL, string(id))
	cmd.Env, cmd.Stderr = []string{roleVariable + "=" + role, "GORACE=atexit_sleep_ms=0"}, os.Stderr
	p := &process{cmd, f.t, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	check(f.t, cmd.Start())
	f.t.Cleanup(p.kill)
	p.expect("ready")
	return p
}

func (p *process) expect(line string) {
	p.t.Helper()
	if got, err := p.output.ReadString('\n'); got != line+"\n" {
		p.t.Fatalf("the other process said %q (%v), want %q", got, err, line)
	}
}

func (p *process) begin() { fmt.Fprintln(p.input) }

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

// together runs processes that all begin at the same moment.
func (f *fixture) together(count int, role string, id thread.ID) {
	var processes []*process
	for range count {
		processes = append(processes, f.process(role, id))
	}
	for _, p := range processes {
		p.begin()
	}
	for _, p := range processes {
		check(f.t, p.Wait())
	}
}

// fixture is a store on the test's database, with a clock that the test sets.
type fixture struct {
	*store.Store
	t       *testing.T
	opts    store.Options
	seconds atomic.Int64
	blocker *sql.Tx
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func unopened(t *testing.T) *fixture {
	f := &fixture{t: t, opts: store.Options{Dir: must(filepath.EvalSymlinks(t.TempDir())), URL: dbtest.URL(t),
		LeaseTTL: time.Hour}}
	f.opts.Now = func() time.Time { return epoch.Add(time.Duration(f.seconds.Load()) * time.Second) }
	t.Cleanup(f.close)
	return f
}

func open(t *testing.T, adjust ...func(*store.Options)) *fixture {
	f := unopened(t)
	for _, change := range adjust {
		change(&f.opts)
	}
	check(t, f.reopen())
	return f
}

func (f *fixture) close() {
	if f.Store != nil {
		check(f.t, f.Close())
		f.Store = nil
	}
}

func (f *fixture) reopen() (err error) {
	f.close()
	f.Store, err = store.Open(f.t.Context(), f.opts)
	return err
}

func (f *fixture) cluster() *cluster.Cluster {
	c := cluster.Start(f.Store, func(cluster.Hint) bool { return false })
	f.t.Cleanup(c.Close)
	return c
}

func (f *fixture) threads(words string, limit int) (store.Listed[thread.Thread], error) {
	return search.Threads(f.t.Context(), f.Store, search.Filter{Search: words}, store.Page{Limit: limit})
}

func (f *fixture) db() *dbtest.DB { return dbtest.Open(f.t, f.opts.Dir, f.opts.URL) }

func (f *fixture) try(id thread.ID, commands func(*decide.Tx) error) error {
	_, err := store.Update(f.t.Context(), f.Store, store.Target{Thread: id}, func(tx *decide.Tx) (bool, error) {
		return true, commands(tx)
	})
	return err
}

func (f *fixture) newThread(workspace string) thread.ID {
	f.t.Helper()
	id := thread.ID("thr_" + store.NewID())
	_, err := store.Update(f.t.Context(), f.Store, store.Target{Thread: id, New: true},
		func(tx *decide.Tx) (thread.Thread, error) {
			return tx.CreateThread(thread.Draft{Patch: thread.Patch{Workspace: &workspace,
				ModelProvider: new("custom")}})
		})
	check(f.t, err)
	return id
}

func (f *fixture) rename(id thread.ID, title string) error {
	return f.try(id, func(tx *decide.Tx) error { return errOf(tx.UpdateThread(id, thread.Patch{Title: &title})) })
}

// start starts a turn and claims it.
func (f *fixture) start(id thread.ID, prompt string) decide.Claim {
	f.t.Helper()
	claim := decide.Claim{Thread: id, Epoch: 1}
	check(f.t, f.try(id, func(tx *decide.Tx) error {
		started, err := tx.StartTurn(id, thread.Prompt{Prompt: prompt}, thread.Route{Provider: "custom"})
		claim.Turn = started.Turn.ID
		tx.ClaimRunnable("node_a", 1)
		return err
	}))
	return claim
}

func (f *fixture) step(claim decide.Claim, commands func(*decide.Step)) {
	f.t.Helper()
	check(f.t, errOf(f.presume("", claim, commands)))
}

func (f *fixture) say(claim decide.Claim, fragments ...string) {
	f.t.Helper()
	f.step(claim, func(step *decide.Step) {
		for _, fragment := range fragments {
			step.Say(thread.KindAgentMessage, fragment)
		}
	})
}

func (f *fixture) finish(claim decide.Claim) {
	f.t.Helper()
	f.step(claim, func(step *decide.Step) { step.Reply(decide.Reply{Text: "done"}) })
}

var bash = decide.Call{ID: "call_1", Name: "bash", Input: []byte(`{"command":"a && b"}`), Kind: thread.KindCommand,
	Description: "a && b"}

// park makes a new thread whose turn waits for an approval.
func (f *fixture) park(workspace string) thread.Approval {
	f.t.Helper()
	id := f.newThread(workspace)
	f.step(f.start(id, "go"), func(step *decide.Step) {
		step.Reply(decide.Reply{Calls: []decide.Call{bash}})
		step.Wait(step.View().Calls[0].Seq, decide.Wait{Kind: thread.RequestApproval}, decide.CallResult{})
	})
	return f.snapshot(id).PendingApprovals[0]
}

func (f *fixture) snapshot(id thread.ID) thread.Snapshot {
	f.t.Helper()
	snapshot, err := f.Snapshot(f.t.Context(), id, store.Window{})
	check(f.t, err)
	return snapshot
}

func (f *fixture) log(id thread.ID, after thread.Seq) (events []thread.Event) {
	f.t.Helper()
	for {
		batch, err := f.Events(f.t.Context(), id, after)
		check(f.t, err)
		if len(batch) == 0 {
			return events
		}
		for _, e := range batch {
			events, after = append(events, e.Event), e.Seq
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t testing.TB, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got the error %v, want one that mentions %q", err, mention)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }
