package decide

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Course is what an unsettled turn remembers of the things that changed its course.
type Course struct {
	// Setbacks are the flaws of the replies since the last usable one.
	Setbacks []Flaw  `json:"setbacks,omitempty"`
	Repeats  Repeats `json:"repeats,omitzero"`
	// Checked says that the turn's check has passed since the model's last reply.
	Checked bool `json:"checked,omitempty"`
	// CheckRefusal says why it was not allowed to run.
	CheckRefusal string `json:"check_refusal,omitempty"`
	// Hooked stays zero in a turn that has no hooks.
	Hooked Hooked `json:"hooked,omitzero"`
	// SteerBytes is the size of the steers that the model has yet to read.
	SteerBytes int `json:"steer_bytes,omitempty"`
	// Noticed holds digests of the notices that are shown once a turn.
	Noticed []string `json:"noticed,omitempty"`
	// Host is the node that ran the turn's commands, and so has what they left
	// running. Moved says that the model has yet to learn that this is lost.
	Host  NodeID `json:"host,omitempty"`
	Moved bool   `json:"moved,omitempty"`
}

// Flaw says why a reply is not the model's finished answer.
type Flaw string

// The flaws.
const (
	// FlawCut stopped short, as at the output limit, and FlawFull at the context window.
	FlawCut  Flaw = "cut"
	FlawFull Flaw = "full"
	// FlawMalformed meant to call a tool, and did so in a form that is no call.
	FlawMalformed Flaw = "malformed"
	// flawFaulty has calls, none of which can run.
	flawFaulty Flaw = "faulty"
)

const (
	// cutEarly is for a reply with nothing to go on from.
	cutEarly  = "Your last reply was cut off before it said anything. Think more briefly, and go on with the task."
	malformed = "Your last reply held a tool call that could not be read, so nothing ran. " +
		"Make the call again through the tool-calling interface, not as text, with valid JSON arguments. " +
		"If you only meant to show a call, say so and put it in a code block."
	maxExplanationChars = 1000
)

// remedies say how often a flaw may come before it fails the turn, and how.
var remedies = map[Flaw]struct {
	patience int
	code     thread.Code
	cause    string
}{
	FlawCut:       {5, thread.CodeIncomplete, "the model's reply was cut short by its output limit"},
	FlawFull:      {5, thread.CodeContextTooLong, "the model's reply was cut short by its context window"},
	FlawMalformed: {3, thread.CodeIncomplete, "the model's tool call was malformed"},
	flawFaulty:    {5, thread.CodeIncomplete, "none of the model's tool calls could run"},
}

// setback reports whether the model gets another try. If not, the turn has failed.
func (s *Step) setback(flaw Flaw, explanation string) bool {
	remedy := remedies[flaw]
	s.turn.Setbacks = append(slices.Clip(s.turn.Setbacks), flaw)
	alike := slices.DeleteFunc(slices.Clone(s.turn.Setbacks), func(f Flaw) bool { return f != flaw })
	if len(alike) <= remedy.patience {
		return true
	}
	message := fmt.Sprintf("%s (after %d attempts)", remedy.cause, len(s.turn.Setbacks))
	if flaw == FlawCut {
		s.turn.ErrorLimit = thread.LimitOutput
	}
	s.tx.fail(s.turn, remedy.code, explained(message, ": ", explanation))
	return false
}

// FallShort is [Step.Fail] for an external agent that has stopped at a limit of its own.
func (s *Step) FallShort(limit thread.Limit, message string) {
	if s.active() {
		s.turn.ErrorLimit = limit
	}
	s.Fail(thread.CodeIncomplete, message)
}

func explained(message, separator, explanation string) string {
	if blank(explanation) {
		return message
	}
	return message + separator + text.Summary(explanation, maxExplanationChars)
}

// flawedReply leaves a message that can be continued open. Any other is superseded,
// and the model is told what was wrong with it.
func (s *Step) flawedReply(reply Reply) {
	if !s.setback(reply.Flaw, reply.Explanation) || reply.Continues() {
		return
	}
	tx, turn, cause := s.tx, s.turn, remedies[reply.Flaw].cause
	if said := s.streaming(thread.KindAgentMessage); said != nil && !blank(reply.Text) {
		tx.tell(turn, transcript.Assistant, textOf(said.Seq))
	}
	tx.supersede(turn, "T"+cause[1:])
	s.Notify(explained("Asking again, because "+cause, ": ", reply.Explanation))
	advice := cutEarly
	if reply.Flaw == FlawMalformed {
		advice = explained(malformed, "\n", reply.Explanation)
	}
	tx.tell(turn, transcript.User, plain(advice))
	tx.readNews(turn)
}

// maxNoticed bounds what a turn remembers. Past it a notice may show again.
const maxNoticed = 256

// Notify tells the user something that the model does not see.
func (s *Step) Notify(notice string) {
	if s.held() {
		s.tx.addWhole(s.turn, thread.KindStatus, redacted(s, notice))
	}
}

// NotifyOnce is [Step.Notify] for the notices that the turn has not shown yet.
func (s *Step) NotifyOnce(notices ...string) {
	for _, notice := range notices {
		digest := fmt.Sprintf("%.4x", sha256.Sum256([]byte(notice)))
		if !s.held() || slices.Contains(s.turn.Noticed, digest) {
			continue
		}
		if len(s.turn.Noticed) < maxNoticed {
			s.turn.Noticed = append(slices.Clip(s.turn.Noticed), digest)
		}
		s.Notify(notice)
	}
}

// What the user sees happen to a turn, the model must learn too, or it acts on a
// history that is not the user's.

const (
	closingNote = "[%s, so it is unfinished. Do not take it up again unless the user asks.]"
	movedNote   = "[The runtime restarted during this turn, or moved it to another machine. Whatever was left " +
		"running before that, unless it is a job, is gone: start it again if you need it. " +
		"On another machine, $TMPDIR starts empty.]"
	leftOutNote = "[This was left out, because the model service would not accept it.]"
)

func plain(words string) transcript.Block {
	return transcript.Block{Type: transcript.Text, Text: words}
}

func textOf(item thread.Seq) transcript.Block {
	return transcript.Block{Type: transcript.Text, Item: item}
}

// Closing ends the history of a turn that did not complete. It is the assistant's
// message, so that no wire joins what the user said before it to the next prompt.
// The status is empty if it is not known.
func Closing(status thread.Status, code thread.Code, said ...transcript.Block) transcript.Message {
	how := "The user stopped this turn here"
	switch {
	case status == "":
		how = "This turn was stopped or failed here"
	case code == thread.CodeRestart:
		how = "A restart of the runtime interrupted this turn here"
	case status == thread.Failed:
		// The error's own words may quote what was refused.
		how = fmt.Sprintf("This turn failed here with the error %q", code)
	}
	said = append(said, plain(fmt.Sprintf(closingNote, how)))
	return transcript.Message{Role: transcript.Assistant, Aside: true, Blocks: said}
}

// closeHistory records the rest of what the user saw of a turn that is ending: the
// message that was streaming, if any, the unread steers, and how it ended.
func (tx *Tx) closeHistory(turn *Turn, end ending, partial *Item) {
	turn.Moved = false
	if end.status == thread.Completed || turn.Status == thread.Queued || turn.Compact != nil {
		tx.readNews(turn)
		return
	}
	var said []transcript.Block
	if partial != nil && end.code != thread.CodeRefused {
		said = append(said, textOf(partial.Seq))
	}
	if said != nil && turn.hasNews() {
		tx.tell(turn, transcript.Assistant, said...)
		said = nil
	}
	tx.readNews(turn)
	tx.record(turn, Closing(end.status, end.code, said...))
}

func (tx *Tx) tellOfMove(turn *Turn) {
	if turn.Moved {
		turn.Moved = false
		tx.saveTurn(turn)
		note := []transcript.Block{plain(movedNote)}
		tx.record(turn, transcript.Message{Role: transcript.User, Aside: true, Blocks: note})
	}
}

// LeaveOut takes out of the model's history what a service will not accept. The log
// keeps it. The gap counts back from the transcript's end, so this must be the first
// of its step's commands to add to that.
func (s *Step) LeaveOut(gap transcript.Gap) {
	if !s.proceed() {
		return
	}
	note := []transcript.Block{plain(leftOutNote)}
	s.tx.record(s.turn, transcript.Message{Role: transcript.User, LeavesOut: gap, Blocks: note})
	s.turn.Context = 0
	s.tx.saveTurn(s.turn)
}
