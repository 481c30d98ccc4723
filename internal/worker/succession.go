package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A worker that shuts down leaves commands running, and the next one in its home goes on with their turns.

const (
	// briefCommand is how long a shutdown waits for a command. Most need no more, and their turns can then go
	// on at once on another node.
	briefCommand = time.Second
	// exitTime is for what the process does between its last write and its end, and killTime for a
	// supervisor on a busy machine to end its command.
	exitTime = 500 * time.Millisecond
	killTime = 1500 * time.Millisecond
)

// EndCommands has the coming drain end commands and jobs, in place of leaving them to the next worker.
func (w *Worker) EndCommands() { w.endsCommands.Store(true) }

// Sparing reports whether a shutdown has begun that leaves commands and jobs to the next worker.
func (w *Worker) Sparing() bool {
	return w.draining.Err() != nil && w.CommandGrace > 0 && !w.endsCommands.Load()
}

// Spared implements [agent.Turn]. A turn that the next start would end has no use for its commands.
func (t *run) Spared() bool {
	resumes := cmp.Or(t.View().OnRestart, t.worker.OnRestart) != thread.RestartInterrupt
	return t.worker.Sparing() && resumes && !t.unwanted.Load() && t.term.valid()
}

// inCommand reports whether the turn is running a command that can be left.
func (t *run) inCommand() bool {
	call := t.View().Running()
	return call != nil && t.worker.Machine.Holds(t.claim.Turn, call.ID)
}

// cutShort stops the engine for a shutdown.
func (t *run) cutShort() {
	if t.Spared() {
		t.halt(workspace.ErrLeft)
	}
	t.halt(nil)
}

// leaveCommands stops the engines that wait for a command, until ctx ends.
func (w *Worker) leaveCommands(ctx context.Context) {
	for wait := briefCommand; pause.For(ctx, wait); wait = briefCommand / 10 {
		for _, t := range w.runsWhere((*run).Spared) {
			if t.inCommand() {
				t.cutShort()
			}
		}
	}
}

// giveUp is for a turn whose engine was stopped.
func (t *run) giveUp(cause error) error {
	spared := t.Spared() && !errors.Is(cause, decide.ErrStopping) && !errors.Is(cause, decide.ErrFenced)
	if spared && t.inCommand() {
		err := t.Commit((*decide.Step).Leave)
		if spared = !errors.Is(err, decide.ErrStopping); spared {
			return err
		}
	}
	if !spared {
		t.worker.endTurn(t.claim.Turn)
	}
	return t.release()
}

// leaveCluster spares the others the wait for the lease, unless processes stay behind. Then the node stays
// alive in their eyes until those must be gone.
func (w *Worker) leaveCluster(node decide.NodeID) error {
	if !w.Sparing() || !w.Machine.Lasting() {
		return w.cluster.Leave(context.Background(), node)
	}
	until := time.Now().Add(w.CommandGrace + exitTime)
	err := w.cluster.Linger(context.Background(), node, w.CommandGrace+exitTime+killTime)
	if err == nil {
		w.Machine.Lease(until)
	}
	return err
}

// begin starts the first term, and takes over from the nodes before it.
func (w *Worker) begin(ctx context.Context) error {
	calls := w.Machine.Calls()
	alone, elders, err := w.join(ctx, len(calls) > 0)
	if err != nil {
		return err
	}
	recovery := decide.Recovery{OnRestart: w.OnRestart, Restarted: alone, Heir: w.Node()}
	for _, call := range calls {
		recovery.Adopted = append(recovery.Adopted, call.Item)
	}
	if len(calls) > 0 {
		w.Log.Info("adopted the commands of the daemon before", "commands", len(calls))
	}
	if w.cluster == nil {
		return w.recoverAtStart(ctx, recovery, calls)
	}
	w.watchers.Go(w.keepAlive)
	w.watchers.Go(w.followOthers)
	if err := w.succeed(ctx, elders, calls, recovery); err != nil || !alone {
		return err
	}
	recovery.Adopted = nil
	return w.recoverAtStart(ctx, recovery, nil)
}

// succeed takes the turns of adopted commands from this home's earlier nodes, before the other nodes learn
// that those are dead.
func (w *Worker) succeed(ctx context.Context, elders []decide.NodeID, calls []workspace.Call, r decide.Recovery) error {
	var trees []thread.ID
	for _, call := range calls {
		trees = append(trees, call.Root)
	}
	slices.Sort(trees)
	r.Dead = elders
	failed, err := w.recoverTrees(ctx, slices.Compact(trees), r)
	if err != nil {
		return err
	}
	// The elders live for one more lease. A tree that fails until then loses its command, and is recovered like
	// any other.
	inTime, cancel := context.WithDeadline(ctx, *w.trustUntil(w.term.Load().began))
	defer cancel()
	for _, id := range failed {
		w.recoverAgain(inTime, id, r)
	}
	w.releaseUnwanted(calls)
	return w.cluster.Leave(ctx, elders...)
}

// releaseUnwanted lets go of the adopted commands that no turn waits for: their results were saved
// before, or their turns have ended.
func (w *Worker) releaseUnwanted(calls []workspace.Call) {
	var group errgroup.Group
	group.SetLimit(sweepSize)
	for _, call := range calls {
		if !slices.ContainsFunc(w.runsOf(call.Turn), func(t *run) bool {
			running := t.View().Running()
			return running != nil && running.ID == call.Item
		}) {
			group.Go(func() error { w.Machine.Release(call.Turn, call.Item); return nil })
		}
	}
	_ = group.Wait()
}
