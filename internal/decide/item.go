package decide

import (
	"cmp"
	"fmt"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

var endEvents = map[thread.Status]thread.EventName{
	thread.Completed:   thread.ItemCompleted,
	thread.Failed:      thread.ItemFailed,
	thread.Interrupted: thread.ItemInterrupted,
	thread.Canceled:    thread.ItemCanceled,
}

// CallResult is how a tool call ended.
type CallResult struct {
	// Output completes the item's detail, after whatever was streamed.
	Output string `json:"output,omitempty"`
	// Digest stands for what was streamed, so that a result can be known again.
	Digest uint64 `json:"-"`
	// Note is for the model alone, which gets it after the detail.
	Note string `json:"note,omitempty"`
	// Private says that the model gets only Note, as the detail is a placeholder.
	Private bool                   `json:"private,omitempty"`
	Images  []string               `json:"images,omitempty"`
	Outcome thread.Outcome         `json:"outcome,omitzero"`
	Saw     transcript.FileVersion `json:"saw,omitzero" redact:"-"`
	// Memos and Lasting are as in [transcript.Block].
	Memos   []transcript.Memo `json:"memos,omitempty"`
	Lasting bool              `json:"lasting,omitempty"`
	// Form and Packed are as in [transcript.Block]. What is packed must have been redacted.
	Form   transcript.Form `json:"form,omitempty"`
	Packed []byte          `json:"-" redact:"-"`
	// Status, if set, is the item's in place of completed or failed.
	Status thread.Status `json:"status,omitempty"`
}

// Failure is the result of a call that could not run.
func Failure(why string) CallResult {
	return CallResult{Output: why, Outcome: thread.Outcome{IsError: true}}
}

func (tx *Tx) addItem(turn *Turn, public thread.Item) *Item {
	public.ID = thread.ItemID("item_" + tx.random())
	public.TurnID, public.Status, public.StartedAt = turn.ID, thread.InProgress, tx.now
	item := &Item{Item: public, Thread: turn.ThreadID, Seq: tx.nextSeq(turn.ThreadID)}
	tx.tree.Items = append(tx.tree.Items, item)
	turn.ItemIDs = append(turn.ItemIDs, item.ID)
	tx.saveItem(item)
	tx.saveTurn(turn)
	tx.emit(turn.ThreadID, turn, item, thread.ItemStarted, item.StartPayload())
	return item
}

func (tx *Tx) closeItem(turn *Turn, item *Item, status thread.Status) {
	tx.endStream(turn, item, "")
	item.Status, item.EndedAt, item.CallState = status, tx.now, CallState{}
	remove(&tx.tree.Items, item)
	tx.saveItem(item)
	tx.emit(turn.ThreadID, turn, item, endEvents[status], item.EndPayload())
}

// addWhole logs an item whose text does not stream.
func (tx *Tx) addWhole(turn *Turn, kind thread.ItemKind, detail string) *Item {
	item := tx.addItem(turn, thread.Item{Kind: kind, Detail: detail})
	tx.closeItem(turn, item, statusOf(kind == thread.KindError))
	return item
}

func (tx *Tx) addCall(turn *Turn, call Call) (*Item, transcript.Block) {
	item := tx.addItem(turn, thread.Item{
		Kind: call.Kind, Summary: summarize(call.Description),
		Metadata: thread.ItemMetadata{ToolUseID: call.ID, ToolName: call.Name, Input: call.Input},
	})
	item.Stage, item.QuietUntil = StageReady, MaxSeq
	return item, transcript.Block{Type: transcript.Call, Item: item.Seq, Opaque: call.Opaque}
}

// endCall closes a call that has a result of its own.
func (tx *Tx) endCall(turn *Turn, call *Item, result CallResult) {
	result.Note += tx.noteRepeat(turn, call, result)
	tx.closeCall(turn, call, result)
	if turn.Crashes > 0 {
		turn.Crashes = 0
		tx.saveTurn(turn)
	}
}

// closeCall is the only way that a call's item closes, and it records the
// result too. So every call in a transcript has exactly one.
func (tx *Tx) closeCall(turn *Turn, call *Item, result CallResult) {
	if turn.attached() {
		tx.endReported(turn, call)
	} else if call.Stage == StageRunning && call.Kind != thread.KindFileChange && turn.Owner != "" &&
		turn.Host != turn.Owner {
		turn.Host = turn.Owner
		tx.saveTurn(turn)
	}
	if call.Stage == StageWaiting {
		tx.dropWaits(turn, call)
	}
	call.tellOfEdit(&result)
	result.Outcome.ResultImages = len(result.Images)
	call.Detail, call.Metadata.Outcome = result.Output, result.Outcome
	block := transcript.Block{
		Type: transcript.Result, CallID: call.Metadata.ToolUseID,
		Text: result.Note, IsError: result.Outcome.IsError, Images: result.Images, Saw: result.Saw,
		Memos: append(todoMemos(result.Outcome.Todos), result.Memos...), Lasting: result.Lasting,
	}
	if block.Form, block.Packed = result.Form, result.Packed; call.Kind == thread.KindCommand {
		block.Form = transcript.Terminal
	}
	if !result.Private {
		block.Item = call.Seq
	}
	if call.Metadata.Check {
		tx.closeCheck(turn, call, result, block)
	} else {
		tx.tell(turn, transcript.Tool, block)
	}
	tx.closeItem(turn, call, cmp.Or(result.Status, statusOf(result.Outcome.IsError)))
}

func statusOf(failed bool) thread.Status {
	if failed {
		return thread.Failed
	}
	return thread.Completed
}

// abandon closes an item that will not reach its own end.
func (tx *Tx) abandon(turn *Turn, item *Item, status thread.Status, why string) {
	if item.Stage == "" {
		item.Metadata.Error = why
		tx.closeItem(turn, item, status)
		return
	}
	if item.hasRun() {
		result := *item.IfCut
		result.Output = tx.endStream(turn, item, result.Output)
		result.Note += "\n[" + why + " after this call had run, and its hooks may not have finished.]"
		tx.closeCall(turn, item, result)
		return
	}
	note := "[" + why + ". This call did not finish, and changed nothing.]"
	if item.Stage == StageRunning || item.Begun || item.Repeatable {
		note = "\n[" + why + " while this call was running. Its outcome is unknown, and it was not run again. " +
			"Any output above is what had been saved. Check its effects before you repeat it.]" + tx.jobNote(item)
	}
	if item.IfCut != nil {
		note += item.IfCut.Note
	}
	tx.closeCall(turn, item, CallResult{Status: status, Note: note, Outcome: thread.Outcome{IsError: true, Error: why}})
}

// supersede closes the text of a reply that the model is to give again.
func (tx *Tx) supersede(turn *Turn, why string) {
	for _, item := range lists.Filter(tx.openItems(turn), streams) {
		item.Metadata.Superseded = true
		tx.abandon(turn, item, thread.Interrupted, why)
	}
}

func streams(item *Item) bool {
	return item.Kind == thread.KindAgentMessage || item.Kind == thread.KindAgentReasoning
}

// call returns an open call. If there is none, the step has failed.
func (s *Step) call(seq thread.Seq) *Item {
	call := s.tx.openItem(s.turn, seq)
	switch {
	case !s.held():
		s.Abort(ErrFenced)
	case call == nil || call.Stage == "":
		s.Abort(fmt.Errorf("turn %s has no open tool call at %d", s.turn.ID, seq))
	default:
		return call
	}
	return nil
}

// unstarted is [Step.call] for a call that may begin now.
func (s *Step) unstarted(seq thread.Seq) *Item {
	s.proceed()
	call := s.call(seq)
	if call != nil && call.Stage != StageReady && call.Stage != StageApproved {
		s.Abort(fmt.Errorf("tool call %s is already %s", call.Metadata.ToolUseID, call.Stage))
	}
	if s.err != nil {
		return nil
	}
	return call
}

// Start records that a call with side effects is about to run. Once this is committed the call is
// never started again, unless it is repeatable and its outcome is lost.
func (s *Step) Start(seq thread.Seq, repeatable bool) {
	if call := s.unstarted(seq); call != nil {
		call.Stage, call.Repeatable = StageRunning, repeatable
		s.tx.saveItem(call)
	}
}

// Keep stores what the model is to know of a running call, if that is cut off before [Step.Finish]. A result
// with a status is then the call's. Of any other, the note follows the word that the outcome is unknown.
func (s *Step) Keep(seq thread.Seq, result CallResult) {
	if call := s.call(seq); call != nil {
		call.IfCut = new(redacted(s, result))
		s.tx.saveItem(call)
	}
}

func (it *Item) hasRun() bool { return it.IfCut != nil && it.IfCut.Status != "" }

// Output streams a running call's output.
func (s *Step) Output(seq thread.Seq, delta string) {
	call := s.call(seq)
	if call == nil {
		return
	}
	if call.QuietUntil == MaxSeq {
		call.QuietUntil = s.tx.tree.Threads[call.Thread].LastSeq
		s.tx.saveItem(call)
	}
	held := len(s.tx.Redaction.held[call.ID])
	if s.tx.stream(s.turn, call, delta); call.Kind == thread.KindCommand && !s.turn.attached() {
		call.Streamed += held + len(delta) - len(s.tx.Redaction.held[call.ID])
		s.tx.saveItem(call)
	}
}

// Finish records a call's result.
func (s *Step) Finish(seq thread.Seq, result CallResult) {
	call := s.call(seq)
	if call == nil {
		return
	}
	if s.tx.partial && call.Stage == StageWaiting {
		s.Abort(ErrWholeTree)
	}
	result.Output = s.tx.endStream(s.turn, call, result.Output)
	s.tx.endCall(s.turn, call, redacted(s, result))
	if !s.turn.attached() {
		s.tx.readNews(s.turn)
		s.tx.finishIfDone(s.turn)
	}
}

// ReportSandboxDenial logs that the sandbox stopped a running call.
func (s *Step) ReportSandboxDenial(seq thread.Seq, reason string) {
	if call := s.call(seq); call != nil {
		s.tx.emit(s.turn.ThreadID, s.turn, call, thread.SandboxDenied, &thread.SandboxPayload{
			ToolID: call.Metadata.ToolUseID, ToolName: call.Metadata.ToolName, Reason: redacted(s, reason),
		})
	}
}
