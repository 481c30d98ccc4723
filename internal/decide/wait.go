package decide

import (
	"encoding/json"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Whatever a turn waits for is a [Request]. [Step.Wait] makes one for a call, [Tx.hold] makes one for the
// turn itself, and [Tx.wake] ends it. The store keeps it and the worker watches its deadline without
// knowing its kind.

// Wait says what to wait for.
type Wait struct {
	// Kind may be any name. Unless [Step.begin] knows it, only [Tx.Wake] or the timeout ends the wait.
	Kind thread.RequestKind
	// Key tells the wait from others of its kind.
	Key string
	// Timeout counts on the store's clock. Zero waits for ever.
	Timeout time.Duration
	// Detail tells a person what is waited for. A wait that asks somebody needs none.
	Detail string
	// Or has more waits of the same call. The first that comes ends them all.
	Or []Wait
	// Limit puts a hold in the inbox.
	Limit bool

	// Approval is for [thread.RequestApproval]. Its Input is nil unless it is newer than the call's.
	Approval thread.ApprovalAsk
	// Questions are for [thread.RequestUserInput].
	Questions thread.Form
	// Client is the tool of a [thread.RequestToolCall], or of the approval before one, and Arguments are the call's.
	Client    thread.ClientTool `redact:"-"`
	Arguments json.RawMessage
	// Child is the agent that [thread.RequestChild] starts. With none, it waits for all that are at work.
	Child *Task
}

// Wait makes a call wait. The turn parks when it has nothing else to do. If the timeout comes
// first, a call that asks nobody ends with atDeadline.
func (s *Step) Wait(seq thread.Seq, wait Wait, atDeadline CallResult) {
	if s.tx.partial {
		s.Abort(ErrWholeTree)
	}
	// A call that has run may wait too, but not for an approval, which would let it run again.
	call := s.tx.openItem(s.turn, seq)
	if call == nil || call.Stage != StageRunning || wait.Kind == thread.RequestApproval {
		call = s.unstarted(seq)
	}
	if !s.proceed() {
		return
	}
	tx, wait := s.tx, redacted(s, wait)
	tx.endStream(s.turn, call, "") // Nobody holds the end of its output while the turn is parked.
	if chosen(wait.Kind) {
		tx.forgetRepeats(s.turn)
	}
	var requests []*Request
	for _, wait := range append([]Wait{wait}, wait.Or...) {
		r := tx.newRequest(s.turn, seq, wait)
		if result := s.begin(call, r, wait); result != nil {
			s.Finish(seq, *result)
			return
		}
		if wait.Timeout > 0 && !r.Asks() {
			r.Result = new(redacted(s, atDeadline))
		}
		requests = append(requests, r)
	}
	call.Begun, call.Stage = call.Begun || call.Stage == StageRunning, StageWaiting
	tx.saveItem(call)
	for _, r := range requests {
		tx.addRequest(r)
	}
	if len(s.turn.Steers) > 0 {
		tx.cutWaitsShort(s.turn, steeredMessage)
		tx.readNews(s.turn)
	}
	tx.notifyOfWait(requests)
}

// begin does what a kind of wait needs first. It returns the call's result if there is nothing to wait for.
func (s *Step) begin(call *Item, r *Request, wait Wait) *CallResult {
	switch wait.Kind {
	case thread.RequestApproval:
		r.ApprovalAsk = &wait.Approval
		if r.ToolName, r.IntentSummary = call.Metadata.ToolName, call.Intent; r.Input == nil {
			r.Input = call.Metadata.Input
		}
		s.tx.emitRequest(r, thread.ApprovalRequired, &thread.ApprovalPayload{Approval: r.Approval(), ApprovalID: r.ID})
		if !r.FromOwner { // It could pass for the back end's.
			s.tx.notifyOfRequest(r, r.Description)
		}
	case thread.RequestUserInput:
		form, err := normalizeQuestions(wait.Questions)
		if err != nil {
			return new(Failure(err.Error()))
		}
		r.UserInputAsk = &thread.UserInputAsk{Form: form}
		s.tx.emitRequest(r, thread.UserInputRequired, &thread.UserInputPayload{UserInput: r.UserInput()})
		s.tx.notifyOfRequest(r, form.Questions[0].Question)
	case thread.RequestToolCall:
		return s.askClient(call, r, wait)
	case thread.RequestJob:
		return s.awaitJob(r)
	case thread.RequestChild:
		return s.awaitChild(call, r, wait.Child)
	case thread.RequestSignal:
		return s.tx.takeSignal(wait.Key)
	}
	return nil
}

func (tx *Tx) newRequest(turn *Turn, call thread.Seq, wait Wait) *Request {
	r := &Request{Key: wait.Key, Reason: detail(wait.Detail), Status: RequestPending, Call: call}
	r.Request = thread.Request{
		ID: thread.RequestID("req_" + tx.random()), Kind: wait.Kind, ThreadID: turn.ThreadID,
		RootThreadID: tx.tree.Root, TurnID: turn.ID, CreatedAt: tx.now,
		FromOwner: wait.Client.FromOwner, InBrowser: wait.Client.InBrowser,
	}
	if wait.Timeout > 0 {
		r.Deadline = tx.now.Add(wait.Timeout).Truncate(time.Millisecond)
	}
	return r
}

func (tx *Tx) addRequest(r *Request) {
	tx.tree.Requests = append(tx.tree.Requests, r)
	tx.saveRequest(r)
}

// pending lists what a turn waits for.
func (tx *Tx) pending(turn *Turn) []*Request {
	return lists.Filter(tx.tree.Requests, func(r *Request) bool {
		return r.TurnID == turn.ID && r.Status == RequestPending
	})
}

// awaited returns the oldest wait of a kind and key that asks nobody.
func (tx *Tx) awaited(kind thread.RequestKind, key string) (oldest *Request) {
	for _, r := range tx.tree.Requests {
		if r.Kind == kind && r.Key == key && !r.Asks() && (oldest == nil || r.CreatedAt.Before(oldest.CreatedAt)) {
			oldest = r
		}
	}
	return oldest
}

// Wake ends one wait of the tree that has this kind and key, and reports whether it took the result.
func (tx *Tx) Wake(kind thread.RequestKind, key string, result CallResult) bool {
	r := tx.awaited(kind, key)
	if r == nil {
		return false
	}
	r.Result = &result
	return tx.wake(r)
}

// wake gives a request's result to its call, and reports whether that was still there. The turn's
// phase then follows by itself.
func (tx *Tx) wake(r *Request) bool {
	if r.Kind == thread.RequestProvider && r.Status == RequestPending {
		tx.tryRoute(tx.liveTurn(r.TurnID), r.Key)
	}
	defer tx.settleRequest(r)
	turn := tx.liveTurn(r.TurnID)
	switch call := tx.openItem(turn, r.Call); {
	case call == nil:
		return false
	case r.Result == nil:
		call.approve(r.Edit, r.Remark)
		tx.saveItem(call)
	default:
		tx.endCall(turn, call, *r.Result)
	}
	return true
}

// dropWaits ends what a closing call still waits for, so that nothing is spent on it. What asks somebody needs a
// receipt.
func (tx *Tx) dropWaits(turn *Turn, call *Item) {
	for _, r := range tx.pending(turn) {
		if r.Call == call.Seq && !r.Asks() {
			tx.settleRequest(r)
		}
	}
}

// Expire ends each wait whose deadline has come, and reports whether there was one.
func (tx *Tx) Expire() bool {
	due := lists.Filter(tx.tree.Requests, func(r *Request) bool {
		return r.Status == RequestPending && !r.Deadline.IsZero() && !tx.now.Before(r.Deadline)
	})
	for _, r := range due {
		if r.Asks() {
			tx.Deliver(tx.timeOut(r))
		} else if r.Status == RequestPending {
			tx.wake(r)
		}
	}
	return len(due) > 0
}

// closeRequests cancels what an ending turn waits for. While it has children, their ends wake its waits for them.
func (tx *Tx) closeRequests(turn *Turn, recovered bool) {
	closure := thread.Closure{Terminal: true, Reason: thread.ReasonTurnTerminal}
	if recovered {
		closure.Recovered, closure.Reason = true, thread.ReasonProcessRestart
	}
	for _, r := range tx.pending(turn) {
		if r.Kind != thread.RequestChild || len(tx.children(turn)) == 0 {
			tx.cancelRequest(r, closure)
		}
	}
	tx.keepAsking()
}

func (tx *Tx) cancelRequest(r *Request, closure thread.Closure) {
	if r.Kind == thread.RequestApproval {
		r.Decision = thread.Deny
	}
	tx.emitReceipt(r, receipt{Closure: closure})
	tx.settleRequest(r)
}

// settleRequest keeps only what a late caller must learn. The log has the rest. This runs once for
// each request, so an external agent gets an answer's note as its next prompt exactly once.
func (tx *Tx) settleRequest(r *Request) {
	if turn := tx.liveTurn(r.TurnID); r.FollowUp != "" {
		turn.Steers = append(turn.Steers, tx.addUserMessage(turn, r.FollowUp))
	}
	*r = Request{
		InboxEntry: thread.InboxEntry{Request: r.Request}, Status: RequestSettled, Call: r.Call, Decision: r.Decision,
		Closure: r.Closure,
	}
	remove(&tx.tree.Requests, r)
	tx.saveRequest(r)
}
