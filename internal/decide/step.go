package decide

import (
	"encoding/json"
	"fmt"

	"github.com/holdfast-runtime/holdfast/internal/policy"
	"github.com/holdfast-runtime/holdfast/internal/text"
	"github.com/holdfast-runtime/holdfast/internal/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxIntentChars = 2000
	maxReportBytes = 32 << 10
	nudge          = "Your last reply was empty. Go on with the task, or say what you have found."
)

// View is what an engine knows of its turn as of one transaction.
type View struct {
	Claim Claim
	// Held is false once the turn has parked or ended. Ended tells which.
	Held, Ended bool
	// Settings are those of the root thread, with the root turn's overrides.
	Settings thread.Thread
	Route    thread.Route
	// Depth is 0 for a root turn.
	Depth int
	// ModelCalls counts the replies of the whole tree.
	ModelCalls int
	// Context, Compact and Compacted are as in [Progress].
	Context   int64
	Compact   *thread.Compact
	Compacted bool
	// Calls are the open tool calls, in the model's order.
	Calls []Item
}

// Authority is what the settings allow.
func (v View) Authority() policy.Authority {
	s := v.Settings
	return policy.Authority{
		Workspace: s.Workspace, Mode: s.Mode, Posture: s.Posture,
		AllowShell: s.AllowShell, TrustMode: s.TrustMode, Rules: s.Rules,
	}
}

func (tx *Tx) view(turn *Turn) View {
	view := View{
		Claim: Claim{Thread: turn.ThreadID, Turn: turn.ID, Epoch: turn.Epoch}, Held: true,
		Settings: tx.settings(turn), Route: turn.Route,
		Depth: tx.tree.Threads[turn.ThreadID].Depth, ModelCalls: tx.rootTurn(turn).ModelCalls,
		Context: turn.Context, Compact: turn.Compact, Compacted: turn.Compacted,
	}
	for _, call := range tx.openCalls(turn) {
		view.Calls = append(view.Calls, *call)
	}
	return view
}

// Step is an engine's hold on its turn within one transaction. Once a command
// has ended or released the turn, those after it are refused or do nothing.
type Step struct {
	tx    *Tx
	turn  *Turn
	claim Claim
}

// Step runs an engine's commands under its claim. A turn that is left with
// nothing to do is parked in the same transaction, so no wake-up is lost.
func (tx *Tx) Step(claim Claim, commands func(*Step) error) (View, error) {
	turn := tx.liveTurn(claim.Turn)
	if turn == nil || turn.Owner == "" || turn.Epoch != claim.Epoch {
		return View{}, ErrFenced
	}
	step := &Step{tx, turn, claim}
	if err := commands(step); err != nil {
		return View{}, err
	}
	if step.held() && turn.Stop == "" && tx.blocked(turn) {
		turn.Owner = ""
		tx.saveTurn(turn)
	}
	return step.View(), nil
}

// View is the turn as it stands in this transaction.
func (s *Step) View() View {
	if !s.held() {
		return View{Claim: s.claim, Ended: s.turn.Status.Settled()}
	}
	return s.tx.view(s.turn)
}

func (s *Step) held() bool { return s.turn.Owner != "" }

// proceed refuses to begin anything once a stop is prepared.
func (s *Step) proceed() error {
	switch {
	case !s.held():
		return ErrFenced
	case s.turn.Stop != "":
		return ErrStopping
	}
	return nil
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
	if s.proceed() != nil {
		s.Release()
		return
	}
	s.tx.fail(s.turn, code, message)
}

// Say streams text into the reply's message or reasoning item, opening it if
// this is the first.
func (s *Step) Say(kind thread.ItemKind, delta string) {
	if !s.held() {
		return
	}
	item := s.streaming(kind)
	if item == nil {
		item = s.tx.addItem(s.turn, thread.Item{Kind: kind})
	}
	s.emitDelta(item, delta)
}

func (s *Step) streaming(kind thread.ItemKind) *Item {
	return find(s.tx.tree.Items, func(it *Item) bool { return it.TurnID == s.turn.ID && it.Kind == kind })
}

func (s *Step) emitDelta(item *Item, delta string) {
	s.tx.emit(s.turn.ThreadID, s.turn, item, thread.ItemDelta, &thread.DeltaPayload{Delta: delta, Kind: item.Kind})
}

// Reply is a model's finished answer, whose text has been passed to [Step.Say].
type Reply struct {
	Text            string
	ReasoningOpaque json.RawMessage
	Origin          string
	Calls           []Call
	Usage           *thread.Usage
	// Notice tells the user of a reply that was cut short or refused.
	Notice string
}

// Call is a tool call in a [Reply].
type Call struct {
	ID          thread.CallID
	Name        string
	Input       json.RawMessage
	Opaque      json.RawMessage
	Kind        thread.ItemKind
	Description string
	// Fault says why the call cannot run, if it cannot.
	Fault string
}

// Reply commits a model's answer and opens its tool calls. An answer with no
// calls ends the turn, unless there is more for the model to read or wait for.
func (s *Step) Reply(reply Reply) error {
	if err := s.proceed(); err != nil {
		return err
	}
	tx, turn := s.tx, s.turn
	if len(tx.openCalls(turn)) > 0 {
		return fmt.Errorf("turn %s cannot take a reply before each tool call has its result", turn.ID)
	}
	s.countReply(reply.Usage)
	turn.Compacted, turn.Context = false, 0
	if u := reply.Usage; u != nil {
		turn.Context = u.Plus(thread.Usage{InputTokens: u.OutputTokens}).InputTokens
	}
	blocks, spoke := s.closeStreams(reply)
	if reply.Notice != "" {
		tx.addWhole(turn, thread.KindStatus, reply.Notice)
	}
	if !spoke && len(reply.Calls) == 0 {
		s.emptyReply()
		return nil
	}
	turn.HasOutput, turn.Nudged = true, false
	if spoke {
		turn.LastWord = text.Clip(reply.Text, maxReportBytes)
	}
	s.recordReply(reply, blocks)
	turn.ModelDone = len(reply.Calls) == 0 && len(turn.Steers) == 0
	tx.readNews(turn)
	tx.finishIfDone(turn)
	return nil
}

func (s *Step) countReply(usage *thread.Usage) {
	turn, root := s.turn, s.tx.rootTurn(s.turn)
	turn.Crashes = 0
	root.ModelCalls++
	if usage != nil {
		var spent thread.Usage
		if turn.Spent != nil {
			spent = *turn.Spent
		}
		turn.Spent = new(spent.Plus(*usage))
	}
	s.tx.saveTurn(turn)
	s.tx.saveTurn(root)
}

func (s *Step) closeStreams(reply Reply) (blocks []transcript.Block, spoke bool) {
	reasoning := transcript.Block{Type: transcript.Reasoning, Opaque: reply.ReasoningOpaque}
	if item := s.streaming(thread.KindAgentReasoning); item != nil {
		s.tx.closeItem(s.turn, item, thread.Completed)
		reasoning.Item = item.Seq
	}
	if reasoning.Item != 0 || reasoning.Opaque != nil {
		blocks = append(blocks, reasoning)
	}
	if item := s.streaming(thread.KindAgentMessage); item != nil {
		s.tx.closeItem(s.turn, item, thread.Completed)
		blocks = append(blocks, transcript.Block{Type: transcript.Text, Item: item.Seq})
	}
	return blocks, !blank(reply.Text)
}

func (s *Step) recordReply(reply Reply, blocks []transcript.Block) {
	items := make([]*Item, len(reply.Calls))
	for i, call := range reply.Calls {
		item, block := s.tx.addCall(s.turn, call)
		item.Intent = text.Summary(reply.Text, maxIntentChars)
		items[i], blocks = item, append(blocks, block)
	}
	s.tx.record(s.turn, transcript.Message{Role: transcript.Assistant, Blocks: blocks, Origin: reply.Origin})
	for i, call := range reply.Calls {
		if call.Fault != "" {
			s.tx.endCall(s.turn, items[i], Failure(call.Fault))
		}
	}
	if len(reply.Calls) > 0 {
		s.tx.reportProgress(s.turn, reply.Calls[0].Description)
	}
}

// emptyReply asks the model once more. Services refuse an empty message in the
// history, so the reply itself is not recorded.
func (s *Step) emptyReply() {
	switch turn := s.turn; {
	case !turn.Nudged:
		turn.Nudged = true
		s.tx.recordUser(turn, transcript.Block{Type: transcript.Text, Text: nudge})
		s.tx.readNews(turn)
	case len(turn.Steers) > 0:
		s.tx.readNews(turn)
	case turn.HasOutput:
		turn.ModelDone = true
		s.tx.readNews(turn)
		s.tx.finishIfDone(turn)
	default:
		s.tx.fail(turn, thread.CodeNoOutput, "the model ended the turn with no output")
	}
}

// Retry gives up a model call that broke off. Its partial text stays in the
// log, and the model does not see it again.
func (s *Step) Retry(notice string) error {
	if err := s.proceed(); err != nil {
		return err
	}
	for _, item := range filter(s.tx.openItems(s.turn), streams) {
		s.tx.abandon(s.turn, item, thread.Interrupted, "The model's stream broke off")
	}
	s.tx.addWhole(s.turn, thread.KindStatus, notice)
	s.tx.readNews(s.turn)
	return nil
}

// ReadNews moves what has arrived since the last commit, such as a steer, into
// the transcript. It is for an engine that has paused before a model call, and
// must not be used during one.
func (s *Step) ReadNews() {
	if s.held() {
		s.tx.readNews(s.turn)
	}
}

func (s *Step) call(seq thread.Seq) (*Item, error) {
	if !s.held() {
		return nil, ErrFenced
	}
	call := s.tx.openItem(s.turn, seq)
	if call == nil || call.Stage == "" {
		return nil, fmt.Errorf("turn %s has no open tool call at %d", s.turn.ID, seq)
	}
	return call, nil
}

// unstarted returns a call that may begin now.
func (s *Step) unstarted(seq thread.Seq) (*Item, error) {
	if err := s.proceed(); err != nil {
		return nil, err
	}
	call, err := s.call(seq)
	if err == nil && call.Stage != StageReady && call.Stage != StageApproved {
		return nil, fmt.Errorf("tool call %s is already %s", call.Metadata.ToolUseID, call.Stage)
	}
	return call, err
}

// Start records that a call with side effects is about to run. Once this is
// committed the call is never started again.
func (s *Step) Start(seq thread.Seq) error {
	call, err := s.unstarted(seq)
	if err != nil {
		return err
	}
	call.Stage = StageRunning
	s.tx.saveItem(call)
	return nil
}

// Output streams a running call's output.
func (s *Step) Output(seq thread.Seq, delta string) error {
	call, err := s.call(seq)
	if err == nil {
		s.emitDelta(call, delta)
	}
	return err
}

// Finish records a call's result.
func (s *Step) Finish(seq thread.Seq, result CallResult) error {
	call, err := s.call(seq)
	if err != nil {
		return err
	}
	s.tx.endCall(s.turn, call, result)
	s.tx.readNews(s.turn)
	return nil
}

// ReportSandboxDenial logs that the sandbox stopped a running call.
func (s *Step) ReportSandboxDenial(seq thread.Seq, reason string) error {
	call, err := s.call(seq)
	if err == nil {
		s.tx.emit(s.turn.ThreadID, s.turn, call, thread.SandboxDenied,
			&thread.SandboxPayload{ToolID: call.Metadata.ToolUseID, ToolName: call.Metadata.ToolName, Reason: reason})
	}
	return err
}

// Refuse ends a call that the policy denies. A denial that stands in for a
// person's is logged as a decision.
func (s *Step) Refuse(seq thread.Seq, verdict policy.Verdict) error {
	call, err := s.unstarted(seq)
	if err != nil {
		return err
	}
	if verdict.Reviewed {
		s.tx.emitRequest(s.turn, call, thread.ApprovalDecided, &thread.DecisionPayload{
			ApprovalID: s.tx.newRequestID(), ThreadID: s.turn.ThreadID,
			Decision: thread.Deny, Auto: true, Posture: thread.AutoReview,
		})
	}
	return s.Finish(seq, Failure("Denied: "+verdict.Reason))
}
