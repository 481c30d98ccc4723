package decide

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

// View is what an engine knows of its turn as of one transaction.
type View struct {
	Claim Claim
	// Held is false once the turn has parked or ended. Ended tells which.
	Held, Ended bool
	// Settings are those of the root thread, with the root turn's overrides.
	Settings thread.Thread
	// Route is that of the next call, and Home the one that the turn would use if none had failed.
	Route, Home thread.Route
	Standing    Standing
	// Key, unless it is zero, is the only one that may be sent on Route.
	Key OwnKey
	// Life is that of the turn's thread.
	Life string
	// Depth is 0 for a root turn.
	Depth int
	// Scheduled says that a schedule started the root turn.
	Scheduled bool
	// Now is the transaction's time.
	Now   time.Time
	Role  Role
	Shown Shown
	// Calling says that a model call is noted, and so may be sent. Called says
	// that the tree has made one before.
	Calling, Called bool
	// TimeLeft is how long the budget lets the turn go on running. It is zero if
	// there is no limit, and while the turn waits.
	TimeLeft time.Duration
	// Limits are the tree's, from which TimeLeft follows.
	Limits Limits
	// Context, Compact and Compacted are as in [Progress].
	Context   int64
	Compact   *thread.Compact
	Compacted bool
	// Compacting says that a compaction has begun, and not ended.
	Compacting bool
	// Stopping says that a stop is prepared.
	Stopping bool
	// OnRestart is empty for the node's default.
	OnRestart thread.RestartPolicy
	Session   Session
	// OutputSchema is the turn's own: a child has none.
	OutputSchema json.RawMessage
	// Environment is nil if no caller gave one.
	Environment *Environment
	// Calls are the open tool calls, in the model's order. If Partial is set, more may follow them.
	Calls   []Item
	Partial bool
	// Hooks says which are due.
	Hooks Hooks
	// Part is what to load for [Tx.StepOnPart].
	Part Part
}

func (tx *Tx) view(turn *Turn) View {
	th, calls := tx.tree.Threads[turn.ThreadID], tx.openCalls(turn)
	view := View{
		Claim: Claim{Thread: turn.ThreadID, Turn: turn.ID, Epoch: turn.Epoch}, Held: true, Life: th.Life,
		Settings: tx.settings(turn), OutputSchema: turn.OutputSchema, Compacting: tx.compacting(turn),
		Route: turn.serving(), Home: turn.home(), Standing: turn.standing(), Key: turn.keyFor(turn.serving()),
		Depth: th.Depth, TimeLeft: tx.timeLeft(turn), Limits: tx.rootTurn(turn).Limits,
		Calling: turn.Call != nil, Called: tx.rootTurn(turn).Bill.Own.Calls > 0,
		Context: turn.Context, Compact: turn.Compact, Compacted: turn.Compacted,
		Stopping: turn.Stop != "", Session: th.Session, Environment: tx.environment(turn),
		Partial: tx.partial, Part: tx.partOf(turn), OnRestart: turn.OnRestart, Hooks: turn.hooks(),
		Scheduled: tx.rootTurn(turn).ScheduleID != "", Now: tx.now, Role: th.Role, Shown: tx.root().Shown,
	}
	view.Calls = slices.Grow(view.Calls, len(calls))
	for _, call := range calls {
		view.Calls = append(view.Calls, *call)
	}
	return view
}

// Step is an engine's hold on its turn within one transaction. Once a command
// has ended or released the turn, those after it are refused or do nothing. The first
// refusal is the error of the whole step, so the commands return none.
type Step struct {
	tx    *Tx
	turn  *Turn
	claim Claim
	err   error
	// resting and calling are set by [Step.Rest] and [Step.Call].
	resting, calling bool
}

// Step runs an engine's commands under its claim. A turn that is left with
// nothing to do is parked in the same transaction, so no wake-up is lost.
func (tx *Tx) Step(claim Claim, commands func(*Step)) (View, error) {
	step, err := tx.runStep(claim, commands)
	if err != nil {
		return View{}, err
	}
	turn := step.turn
	if step.callsNext() {
		tx.noteModelCall(turn)
	}
	if step.active() && !turn.attached() && tx.blocked(turn) {
		turn.Owner = ""
		tx.saveTurn(turn)
		tx.cutOffModelCall(turn)
	}
	return step.View(), nil
}

func (tx *Tx) runStep(claim Claim, commands func(*Step)) (*Step, error) {
	turn := tx.liveTurn(claim.Turn)
	if turn == nil || turn.Owner == "" || turn.Epoch != claim.Epoch {
		return nil, ErrFenced
	}
	step := &Step{tx: tx, turn: turn, claim: claim}
	commands(step)
	return step, step.err
}

// View is the turn as it stands in this transaction.
func (s *Step) View() View {
	if !s.held() {
		return View{Claim: s.claim, Ended: s.turn.Status.Settled()}
	}
	return s.tx.view(s.turn)
}

func (s *Step) held() bool { return s.turn.Owner != "" }

// active reports whether the turn is held, and no stop is prepared.
func (s *Step) active() bool { return s.held() && s.turn.Stop == "" }

// Abort makes the step fail, unless it has already. Its transaction must then be dropped.
func (s *Step) Abort(err error) { s.err = cmp.Or(s.err, err) }

// proceed refuses to begin anything once a stop is prepared, and reports whether the step goes on.
func (s *Step) proceed() bool {
	if !s.held() {
		s.Abort(ErrFenced)
	} else if s.turn.Stop != "" {
		s.Abort(ErrStopping)
	}
	return s.err == nil
}

// Release gives up the turn without ending it, for a shutdown or a stop.
func (s *Step) Release() {
	if s.held() {
		s.tx.disown(s.turn)
	}
}

// Fail ends the turn with an error. If a stop is prepared, that stays the
// outcome and the failure only confirms it.
func (s *Step) Fail(code thread.Code, message string) {
	if !s.active() {
		s.Release()
		return
	}
	s.tx.fail(s.turn, code, redacted(s, message))
}

// PartItems is the most open items that a [Part] holds.
const PartItems = 16

// ErrWholeTree refuses a step that a [Part] cannot decide. It must be repeated on the whole tree.
var ErrWholeTree = errors.New("the step needs the whole tree")

// Part names the little of a tree that a turn needs to stream, or to go from one
// call to the next: the turn, the root's turn, their threads, and the turn's next
// open items. Such a step then costs the same whatever else the tree holds.
type Part struct {
	Root           thread.ID
	Turn, RootTurn thread.Seq
	// Items is where the turn's open items begin, but for those that stand for its children.
	Items thread.Seq
}

func (tx *Tx) partOf(turn *Turn) Part {
	part := Part{Root: tx.tree.Root, Turn: turn.Seq, RootTurn: tx.rootTurn(turn).Seq, Items: tx.nextSeq(turn.ThreadID)}
	if own := lists.Find(tx.openItems(turn), func(it *Item) bool { return it.Metadata.AgentID == "" }); own != nil {
		part.Items = own.Seq
	}
	return part
}

// StepOnPart is [Tx.Step] for a tree of which only a [Part] was loaded, and must be the
// transaction's only command. Its commands may stream, and admit, start and finish
// calls that do not wait. It returns [ErrWholeTree] for any outcome but that
// the turn goes on with what is open, since only then is no other turn affected.
func (tx *Tx) StepOnPart(claim Claim, commands func(*Step)) (View, error) {
	tx.partial = true
	full := len(tx.tree.Items) >= PartItems
	step, err := tx.runStep(claim, commands)
	// An item that the step has opened may be one that was open already, beyond the part.
	if err != nil || !step.goesOn() || full && slices.ContainsFunc(tx.changes.Events, opensItem) {
		return View{}, ErrWholeTree
	}
	return step.View(), nil
}

func opensItem(e Event) bool { return e.Name == thread.ItemStarted }

func (s *Step) goesOn() bool {
	turn, changes := s.turn, &s.tx.changes
	calls := s.tx.openCalls(turn)
	switch {
	case !s.held(), turn.Phase != thread.PhaseRunning, turn.ModelDone, s.calling:
		return false
	case len(changes.Threads)+len(changes.Requests)+len(changes.Charges) > 0,
		turn.attached() && len(changes.Entries) > 0:
		return false
	case len(calls) > 0:
		return calls[0].Stage != StageWaiting
	}
	return slices.ContainsFunc(s.tx.openItems(turn), streams)
}
