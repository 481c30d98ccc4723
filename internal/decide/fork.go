package decide

import (
	"encoding/json"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Span is the start of one thread's own history: its turns up to LastTurn, and
// its first Entries of the transcript. A fork shares these rows, which are all
// settled and so never change, and whatever that thread shares in its turn.
type Span struct {
	Thread   thread.ID
	LastTurn thread.Seq
	Entries  int
}

// Origin is the point in a history at which a fork is taken.
type Origin struct {
	Source *Thread
	// Shared is zero if the fork keeps no turn.
	Shared Span
	// Latest is the last of the kept turns that ever started, if there is one.
	Latest *Turn
	// Dropped is the turn of the earliest prompt that is left out, if there is one.
	Dropped *Turn
}

// Own is what a prompt asked for beyond its thread's settings, kept for a retry.
// While the turn is live, its [Progress] has all but the budget.
type Own struct {
	Budget       thread.Budget    `json:"budget,omitzero"`
	OutputSchema json.RawMessage  `json:"output_schema,omitempty"`
	Overrides    thread.Overrides `json:"overrides,omitzero"`
}

// keepOwn leaves out the client tools, since whoever retries may not be there to run them.
func (tx *Tx) keepOwn(turn *Turn) {
	th := tx.tree.Threads[turn.ThreadID].Thread
	own := setting.Apply(&th, thread.Patch{Overrides: turn.Overrides}).Overrides
	own.ClientTools, own.AutoApprove = nil, nil
	turn.Own.Overrides, turn.Own.OutputSchema = own, turn.OutputSchema
}

// Again completes the prompt of a retry with what the dropped prompt had of its own.
func (o Origin) Again(prompt thread.Prompt) thread.Prompt {
	was := o.Dropped.Own
	if !o.Dropped.Status.Settled() {
		was.Overrides, was.OutputSchema = o.Dropped.Overrides, o.Dropped.OutputSchema
		was.Overrides.ClientTools = nil
	}
	if given, err := setting.Clean(thread.Patch{Overrides: prompt.Overrides}); err == nil {
		given.Env = prompt.Env
		prompt.Overrides = setting.Again(given.Overrides, was.Overrides, o.Source.Thread)
	}
	if prompt.Budget == (thread.Budget{}) {
		prompt.Budget = was.Budget
	}
	if prompt.OutputSchema == nil {
		prompt.OutputSchema = was.OutputSchema
	}
	if prompt.Metadata == nil {
		prompt.Metadata = o.Dropped.Metadata
	}
	return prompt
}

// Fork makes the tree's root thread as a fork.
func (tx *Tx) Fork(origin Origin) (thread.Thread, error) {
	source := origin.Source
	if source.Root() != source.ID {
		return thread.Thread{}, thread.Errorf(thread.CodeConflict, "thread %s is a child agent: fork thread %s instead",
			source.ID, source.Root())
	}
	th := &Thread{Thread: source.Thread, Environment: source.Environment, Adherence: source.Adherence}
	th.ID, th.ForkedFrom, th.Archived, th.LatestTurnID = tx.tree.Root, source.ID, false, ""
	th.ContextTokens, th.ContextWindow = 0, 0
	if latest := origin.Latest; latest != nil {
		th.LatestTurnID, th.LatestStatus = latest.ID, latest.Status
		th.ContextTokens, th.ContextWindow = latest.ContextTokens, latest.ContextWindow
		th.Topic, th.Preview = source.Topic, latest.InputSummary
		if latest.ID == source.LatestTurnID {
			th.Preview = source.Preview
		}
	}
	tx.changes.Shared = origin.Shared
	tx.addThread(th)
	tx.auditFork(th)
	return th.Thread, nil
}

// ExpireThread deletes a root thread if it is idle and has not changed for so long.
func (tx *Tx) ExpireThread(retention time.Duration) error {
	if tx.now.Sub(tx.root().UpdatedAt) < retention || len(tx.tree.Turns)+len(tx.tree.Operations) > 0 {
		return nil
	}
	return tx.DeleteThread(tx.tree.Root)
}
