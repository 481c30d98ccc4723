package decide

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxIntentChars = 2000
	maxReportBytes = 32 << 10
	nudge          = "Your last reply was empty. Go on with the task, or say what you have found."
)

// Say streams text into the reply's message or reasoning item, opening it if
// this is the first.
func (s *Step) Say(kind thread.ItemKind, delta string) {
	if !s.held() {
		return
	}
	// Text of the other kind has ended, and its last letters must not show after this.
	s.endStreams(func(other *Item) bool { return streams(other) && other.Kind != kind })
	item := s.streaming(kind)
	if item == nil {
		item = s.tx.addItem(s.turn, thread.Item{Kind: kind})
	}
	s.tx.stream(s.turn, item, delta)
}

func (s *Step) streaming(kind thread.ItemKind) *Item { return s.tx.streaming(s.turn, kind) }

func (tx *Tx) streaming(turn *Turn, kind thread.ItemKind) *Item {
	return lists.Find(tx.tree.Items, func(it *Item) bool { return it.TurnID == turn.ID && it.Kind == kind })
}

// Reply is a model's finished answer, whose text has been passed to [Step.Say].
type Reply struct {
	Text            string
	ReasoningOpaque json.RawMessage
	Origin          string
	Calls           []Call
	Usage           *thread.Usage
	// Facts are those of the system prompt, if no earlier reply has stored them.
	Facts []transcript.Fact
	// StopHooks says that hooks must hear of it before it can end the turn. See [Step.NoteStop].
	StopHooks bool
	// Notices tell the user what the request gave up.
	Notices []string
	// Flaw is set only on a reply with no calls. Explanation may say more of it.
	Flaw        Flaw
	Explanation string
	Verdict     Verdict
}

// Continues reports whether the next call is to go on where this reply stops. Its
// message then stays open, and that call's [Reply] has the text of both.
func (r Reply) Continues() bool { return (r.Flaw == FlawCut || r.Flaw == FlawFull) && !blank(r.Text) }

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

// Reply commits a model's answer and opens its tool calls. A whole answer with no
// calls ends the turn, unless there is more for the model to read or wait for.
func (s *Step) Reply(reply Reply) {
	if !s.proceed() {
		return
	}
	tx, turn, reply := s.tx, s.turn, s.redactReply(reply)
	if len(tx.openCalls(turn)) > 0 {
		s.Abort(fmt.Errorf("turn %s cannot take a reply before each tool call has its result", turn.ID))
		return
	}
	tx.saveTurn(turn)
	tx.endOutage(turn)
	turn.Compacted, turn.Context, turn.ModelDone, turn.Checked = false, 0, false, false
	if u := reply.Usage; u != nil {
		turn.Context = u.Plus(thread.Usage{InputTokens: u.OutputTokens}).InputTokens
	}
	if reply.Flaw != "" {
		s.NotifyOnce(reply.Notices...)
		s.flawedReply(reply)
		return
	}
	turn.Crashes = 0
	blocks, spoke := s.closeStreams(reply.ReasoningOpaque), !blank(reply.Text)
	s.NotifyOnce(reply.Notices...)
	if !spoke && len(reply.Calls) == 0 {
		s.emptyReply()
		return
	}
	turn.Nudged, turn.Verdict, turn.Hooked.StopDue = false, reply.Verdict, reply.StopHooks
	if spoke {
		turn.LastWord = text.Clip(reply.Text, maxReportBytes)
	}
	turn.CheckRefusal = ""
	turn.Repeats.begin(len(reply.Calls))
	s.recordReply(reply, blocks)
	if len(reply.Calls) == 0 || len(tx.openCalls(turn)) > 0 {
		turn.Setbacks = nil
	} else if !s.setback(flawFaulty, reply.Calls[0].Fault) {
		return
	}
	turn.ModelDone = len(reply.Calls) == 0 && len(turn.Steers) == 0
	tx.readNews(turn)
	tx.finishIfDone(turn)
}

func (s *Step) closeStreams(opaque json.RawMessage) (blocks []transcript.Block) {
	reasoning := transcript.Block{Type: transcript.Reasoning, Opaque: opaque}
	if item := s.streaming(thread.KindAgentReasoning); item != nil {
		s.tx.closeItem(s.turn, item, thread.Completed)
		reasoning.Item = item.Seq
	}
	if reasoning.Item != 0 || reasoning.Opaque != nil {
		blocks = append(blocks, reasoning)
	}
	if item := s.streaming(thread.KindAgentMessage); item != nil {
		s.tx.closeItem(s.turn, item, thread.Completed)
		blocks = append(blocks, textOf(item.Seq))
	}
	return blocks
}

func (s *Step) recordReply(reply Reply, blocks []transcript.Block) {
	items := make([]*Item, len(reply.Calls))
	for i, call := range reply.Calls {
		item, block := s.tx.addCall(s.turn, call)
		item.Intent = text.Summary(reply.Text, maxIntentChars)
		items[i], blocks = item, append(blocks, block)
	}
	s.tx.record(s.turn, transcript.Message{
		Role: transcript.Assistant, Blocks: blocks, Origin: reply.Origin, Facts: reply.Facts,
	})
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
		s.tx.tell(turn, transcript.User, plain(nudge))
	case !turn.hasNews():
		s.tx.fail(turn, thread.CodeNoOutput, "the model ended the turn with no output")
		return
	}
	s.tx.readNews(s.turn)
}

// Retry gives up a model call that broke off. Its partial text stays in the
// log, and the model does not see it again. Kept is as for [Step.Unsay].
func (s *Step) Retry(notice, kept string) {
	if s.proceed() {
		s.Unsay(brokeOff, kept)
		s.Notify(notice)
		s.tx.readNews(s.turn)
	}
}

// Unsay supersedes the text that is streaming. Kept is what earlier calls gave of
// the message, with which a new one begins.
func (s *Step) Unsay(why, kept string) {
	if !s.held() {
		return
	}
	if s.tx.supersede(s.turn, redacted(s, why)); kept != "" {
		s.Say(thread.KindAgentMessage, kept)
	}
}

// ReadNews moves what has arrived since the last commit, such as a steer, into
// the transcript. It is for an engine that has paused before a model call, and
// must not be used during one.
func (s *Step) ReadNews() {
	if s.held() {
		s.tx.readNews(s.turn)
	}
}

const (
	maxCorrections = 2
	maxSchemaBytes = 64 << 10

	schemaLead = "Your final message must be only a JSON value that matches this JSON Schema, with no other text:\n"
	correction = "Your answer cannot be used: %s. Send it again as only a JSON value that matches the schema."
)

// Verdict says whether a reply matches the turn's output schema.
type Verdict struct {
	// Output is the reply's JSON if it matches. If not, Fault says why.
	Output json.RawMessage `json:"output,omitempty"`
	Fault  string          `json:"fault,omitempty"`
}

// OutputSchema returns a prompt's schema in compact form, or nil if it has none.
func OutputSchema(prompt thread.Prompt) (json.RawMessage, error) {
	return setting.Object("output_schema", prompt.OutputSchema, maxSchemaBytes)
}

// withDemands adds the turn's check and schema to what the user said. There they reach every
// model, and leave the system prompt, and so the cache and signed reasoning, as it was.
func (tx *Tx) withDemands(turn *Turn, blocks ...transcript.Block) []transcript.Block {
	if check := tx.until(turn).Command; check != "" {
		blocks = append(blocks, plain(checkLead+check))
	}
	if turn.OutputSchema != nil {
		blocks = append(blocks, plain(schemaLead+string(turn.OutputSchema)))
	}
	return blocks
}

// acceptOutput reports whether a turn whose model has finished may complete. If
// not, the model has been asked to correct its answer, or the turn has failed.
func (tx *Tx) acceptOutput(turn *Turn) bool {
	verdict := turn.Verdict
	if turn.OutputSchema == nil || verdict.Output != nil {
		turn.Output = verdict.Output
		return true
	}
	fault := cmp.Or(verdict.Fault, "it is empty")
	if turn.Corrections == maxCorrections {
		tx.fail(turn, thread.CodeInvalidOutput, "the model's answer does not match output_schema: "+fault)
		return false
	}
	turn.Corrections, turn.ModelDone, turn.Verdict = turn.Corrections+1, false, Verdict{}
	tx.addWhole(turn, thread.KindStatus, "Asking again, because the answer does not match output_schema: "+fault)
	tx.tell(turn, transcript.User, plain(fmt.Sprintf(correction, fault)))
	return false
}
