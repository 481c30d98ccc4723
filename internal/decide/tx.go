package decide

import (
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// MaxSeq is the last position of a log: the largest integer that every JSON
// reader keeps exact.
const MaxSeq thread.Seq = 1<<53 - 1

// Changes is all that a transaction must write.
type Changes struct {
	// Tree is the live state as the transaction left it, at the time At.
	Tree       *Tree
	At         time.Time
	Root       thread.ID
	Threads    []*Thread
	Turns      []*Turn
	Items      []*Item
	Requests   []*Request
	Operations []*Operation
	Jobs       []*Job
	// Forgotten lists the jobs whose records go.
	Forgotten []thread.JobID
	Signals   []*Signal
	Events    []Event
	Entries   []Entry
	Files     []FileChange
	Uses      []FileUse
	// Shared is the history of a root that is made as a fork.
	Shared  Span
	Charges []Charge
	// Spent counts against the limits of the tree's owner.
	Spent Spend
	// Outbox holds the operations that ended.
	Outbox  []thread.Operation
	Notices []thread.Notice
	Audit   []thread.AuditEntry
	// Schedule is nil unless one has changed.
	Schedule *Schedule
	// Given says that the root has just got its owner.
	Given bool
	// Deleted says that the whole tree goes, but for the event that says so.
	Deleted bool
	// Claimed holds the turns to run once all this is committed.
	Claimed []View
}

// EndsWork reports whether the changes stop, settle or delete something, which even a full disk must allow.
func (c *Changes) EndsWork() bool {
	ends := func(turn *Turn) bool { return turn.Stop != "" || turn.Status.Settled() }
	stops := func(op *Operation) bool { return op.Kind == thread.OperationStop }
	endsJob := func(job *Job) bool { return job.Stopping || !job.Running() }
	return c.Deleted || slices.ContainsFunc(c.Operations, stops) || slices.ContainsFunc(c.Jobs, endsJob) ||
		c.Schedule != nil && (c.Schedule.Deleted || c.Schedule.Paused) ||
		slices.ContainsFunc(c.Turns, ends) || slices.ContainsFunc(c.Tree.Turns, ends)
}

// BeginsWork reports whether the changes queue or start a turn.
func (c *Changes) BeginsWork() bool {
	return slices.ContainsFunc(c.Events, func(e Event) bool {
		return e.Name == thread.TurnQueued || e.Name == thread.TurnStarted
	})
}

// Event is an event with the positions of the turn and item that it is about.
// They are zero where it has none in its own thread.
type Event struct {
	thread.Event
	Turn, Item thread.Seq
	// Edited says that the item is a call whose input an approver or a hook replaced, so the event's is its own.
	Edited bool
}

// Entry is a new message in a thread's transcript.
type Entry struct {
	Thread thread.ID
	Turn   thread.Seq
	// Replaces is as on the turn that this entry begins. The store counts the messages that it takes back.
	Replaces thread.TurnID
	transcript.Message
}

// Tx applies commands to a tree and collects their changes.
type Tx struct {
	// Redaction is for the commands of a [Step].
	Redaction Redaction
	// Kept, if set, reports whether the node that claims has adopted what a turn left running.
	Kept func(thread.TurnID) bool
	// Accounts is nil where no owner has limits or keys.
	Accounts Accounts
	known    known

	tree    *Tree
	now     time.Time
	random  func() string
	terms   Terms
	changes Changes
	touched map[any]bool
	// partial says that the tree is only a [Part], from which no phase can be derived.
	partial bool
}

// Begin starts a transaction, which changes tree in place. Each call of random
// must give a new string of letters and digits.
func Begin(tree *Tree, now time.Time, random func() string) *Tx {
	return &Tx{
		tree: tree, now: now.UTC().Truncate(time.Millisecond), random: random, terms: noTerms{},
		changes: Changes{Root: tree.Root}, touched: map[any]bool{},
	}
}

// Now is the time of the transaction.
func (tx *Tx) Now() time.Time { return tx.now }

// End finishes the transaction and returns what must be committed.
func (tx *Tx) End() (Changes, error) {
	tx.Seat()
	tx.keepTime()
	for _, turn := range tx.tree.Turns {
		if !tx.partial {
			tx.publishPhase(turn)
		}
	}
	for _, th := range tx.tree.Threads {
		if th.LastSeq > MaxSeq {
			return Changes{}, thread.Errorf(thread.CodeConflict, "the event log of thread %s is full", th.ID)
		}
	}
	tx.changes.Tree, tx.changes.At = tx.tree, tx.now
	return tx.changes, nil
}

// Owner is that of the tree, if it has one.
func (c *Changes) Owner() thread.OwnerID {
	if c.Tree == nil || c.Tree.Threads[c.Root] == nil {
		return ""
	}
	return c.Tree.Threads[c.Root].Owner
}

// touch lists a record among the changes, once.
func touch[R any](tx *Tx, list *[]*R, record *R) {
	if !tx.touched[record] {
		tx.touched[record] = true
		*list = append(*list, record)
	}
}

func (tx *Tx) saveThread(th *Thread)       { touch(tx, &tx.changes.Threads, th) }
func (tx *Tx) saveTurn(turn *Turn)         { touch(tx, &tx.changes.Turns, turn) }
func (tx *Tx) saveItem(item *Item)         { touch(tx, &tx.changes.Items, item) }
func (tx *Tx) saveRequest(r *Request)      { touch(tx, &tx.changes.Requests, r) }
func (tx *Tx) saveOperation(op *Operation) { touch(tx, &tx.changes.Operations, op) }

// nextSeq is the Seq that the thread's next event will get.
func (tx *Tx) nextSeq(id thread.ID) thread.Seq { return tx.tree.Threads[id].LastSeq + 1 }

// emit logs an event. The turn and the item may be nil, or be those of a child
// whose request shows on this thread.
func (tx *Tx) emit(id thread.ID, turn *Turn, item *Item, name thread.EventName, payload thread.Payload) {
	th := tx.tree.Threads[id]
	th.LastSeq++
	e := Event{Event: thread.Event{
		Seq: th.LastSeq, PreviousSeq: th.LastSeq - 1, Name: name, ThreadID: id, Timestamp: tx.now, Payload: payload,
	}}
	if turn != nil {
		e.TurnID, e.Turn = turn.ID, turn.Seq
	}
	if item != nil {
		e.ItemID, e.Item = item.ID, item.Seq
	}
	tx.changes.Events = append(tx.changes.Events, e)
}

func (tx *Tx) emitTurn(turn *Turn, name thread.EventName, recovered bool) {
	tx.emit(turn.ThreadID, turn, nil, name, &thread.TurnPayload{Turn: turn.public(), Recovered: recovered})
}

// record appends a message to the transcript. Results that come together stay
// in one message.
func (tx *Tx) record(turn *Turn, message transcript.Message) {
	entries := tx.changes.Entries
	if n := len(entries) - 1; n >= 0 && message.Role == transcript.Tool &&
		entries[n].Role == transcript.Tool && entries[n].Thread == turn.ThreadID {
		entries[n].Blocks = append(entries[n].Blocks, message.Blocks...)
		return
	}
	tx.changes.Entries = append(tx.changes.Entries, Entry{Thread: turn.ThreadID, Turn: turn.Seq, Message: message})
}

// tell records a plain message, if there is anything in it.
func (tx *Tx) tell(turn *Turn, role transcript.Role, blocks ...transcript.Block) {
	if len(blocks) > 0 {
		tx.record(turn, transcript.Message{Role: role, Blocks: blocks})
	}
}

// public copies the turn so that later commands do not change the copy.
func (t *Turn) public() thread.Turn {
	public := t.Turn
	public.ItemIDs = slices.Clip(public.ItemIDs)
	return public
}

// Thread returns a thread of the tree.
func (tx *Tx) Thread(id thread.ID) (thread.Thread, error) {
	th := tx.tree.Threads[id]
	if th == nil {
		return thread.Thread{}, NotFound("thread", id)
	}
	return th.Thread, nil
}

// NotFound is the error for an id that names nothing.
func NotFound[ID ~string](what string, id ID) error {
	return thread.Errorf(thread.CodeNotFound, "%s %.80q not found", what, string(id))
}

func invalid(format string, args ...any) error {
	return thread.Errorf(thread.CodeInvalid, format, args...)
}

func remove[R any](records *[]*R, record *R) {
	*records = slices.DeleteFunc(*records, func(r *R) bool { return r == record })
}

func (tx *Tx) root() *Thread { return tx.tree.Threads[tx.tree.Root] }

func (tx *Tx) liveTurn(id thread.TurnID) *Turn {
	return lists.Find(tx.tree.Turns, func(t *Turn) bool { return t.ID == id })
}

func (tx *Tx) activeTurn(id thread.ID) *Turn {
	return lists.Find(tx.tree.Turns, func(t *Turn) bool { return t.ThreadID == id && t.Status == thread.InProgress })
}

func (tx *Tx) children(turn *Turn) []*Turn {
	return lists.Filter(tx.tree.Turns, func(t *Turn) bool { return t.Parent == turn.ID })
}

// subtree lists a turn and its live descendants, children before parents.
func (tx *Tx) subtree(turn *Turn) []*Turn {
	var turns []*Turn
	for _, child := range tx.children(turn) {
		turns = append(turns, tx.subtree(child)...)
	}
	return append(turns, turn)
}

func (tx *Tx) rootTurn(turn *Turn) *Turn {
	if turn.Parent == "" {
		return turn
	}
	return tx.activeTurn(tx.tree.Root)
}

func (tx *Tx) openItems(turn *Turn) []*Item {
	return lists.Filter(tx.tree.Items, func(it *Item) bool { return it.TurnID == turn.ID })
}

func (tx *Tx) openCalls(turn *Turn) []*Item {
	return lists.Filter(tx.tree.Items, func(it *Item) bool { return it.TurnID == turn.ID && it.Stage != "" })
}

func (tx *Tx) openItem(turn *Turn, seq thread.Seq) *Item {
	return lists.Find(tx.tree.Items, func(it *Item) bool { return it.TurnID == turn.ID && it.Seq == seq })
}
