package decide

import (
	"fmt"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A hook runs between two commits, and what it says is committed with the mark that it has run.
// So one that a crash cuts off runs again, and nothing gets past it.

// MaxObjections is how often hooks may keep a turn's model from stopping.
const MaxObjections = 8

const (
	blockedNote   = "[A message was left out here, because a hook blocked it.]"
	objectionLead = "A hook says that you cannot stop yet:\n"
)

// Hooked is how far a turn's hooks have come.
type Hooked struct {
	// Session is the place in the transcript of the session start that they have had, from 1.
	Session int `json:"session,omitempty"`
	// Heard is the last of the user's messages that they have had.
	Heard thread.Seq `json:"heard,omitempty"`
	// StopDue says that they have yet to learn of the model's last reply.
	StopDue    bool `json:"stop_due,omitempty"`
	Objections int  `json:"objections,omitempty"`
}

// Hooks is what an engine needs to know which of them are due.
type Hooks struct {
	Hooked
	// Unheard lists the items of the user's messages that are in the transcript, and that they have not had.
	Unheard []thread.Seq
	// Finished says that only they keep the turn from its end, with LastWord.
	Finished bool
	LastWord string
}

func (t *Turn) awaitsHooks() bool { return t.ModelDone && t.Hooked.StopDue }

func (t *Turn) hooks() Hooks {
	read := t.Asked[:max(len(t.Asked)-len(t.Steers), 0)]
	from, _ := slices.BinarySearch(read, t.Hooked.Heard+1)
	return Hooks{Hooked: t.Hooked, Unheard: slices.Clip(read[from:]), Finished: t.awaitsHooks(), LastWord: t.LastWord}
}

// NoteSession records that hooks have had a session's start, and gives the model what they said.
func (s *Step) NoteSession(place int, context string) {
	if s.proceed() {
		s.turn.Hooked.Session = place
		s.remark(context)
	}
}

// NoteHeard does so for one of the user's messages.
func (s *Step) NoteHeard(message thread.Seq, context string) {
	if s.proceed() {
		s.turn.Hooked.Heard = message
		s.remark(context)
	}
}

func (s *Step) remark(words string) {
	if s.tx.saveTurn(s.turn); words != "" {
		said := []transcript.Block{plain("[A hook adds:]\n" + redacted(s, words))}
		s.tx.record(s.turn, transcript.Message{Role: transcript.User, Aside: true, Blocks: said})
	}
}

// BlockMessage keeps one of the user's messages from the model, now and later. The gap is as for [Step.LeaveOut].
func (s *Step) BlockMessage(message thread.Seq, gap transcript.Gap) {
	if s.proceed() {
		s.tx.record(s.turn, transcript.Message{
			Role: transcript.User, LeavesOut: gap, Blocks: []transcript.Block{plain(blockedNote)},
		})
		// A summary is followed by the messages that are listed there.
		s.turn.Asked = lists.Filter(s.turn.Asked, func(seq thread.Seq) bool { return seq != message })
		s.NoteHeard(message, "")
	}
}

// NoteStop records that hooks have had the model's last word. With an objection, the model goes on.
func (s *Step) NoteStop(objection string) {
	if !s.proceed() {
		return
	}
	tx, turn, objection := s.tx, s.turn, redacted(s, objection)
	turn.Hooked.StopDue = false
	switch tx.saveTurn(turn); {
	case objection == "":
	case turn.Hooked.Objections >= MaxObjections:
		s.Notify(fmt.Sprintf("A hook has kept the model from stopping %d times, which is the limit. It still says: %s",
			MaxObjections, objection))
	default:
		turn.Hooked.Objections, turn.ModelDone = turn.Hooked.Objections+1, false
		s.Notify("A hook has the model go on: " + objection)
		tx.tell(turn, transcript.User, plain(objectionLead+objection))
	}
	tx.readNews(turn)
	tx.finishIfDone(turn)
}

// advised is the policy's verdict on an action, given what hooks have said. Their leave stands in for the
// posture's question and for nothing else, so it overrides no rule, mode or bound of the sandbox.
func (g Gate) advised(authority policy.Authority, action policy.Action, said thread.Effect) policy.Verdict {
	verdict := g.Policy.Judge(authority, action)
	switch asks := verdict.Effect == thread.EffectAsk || verdict.Reviewed; {
	case said == thread.EffectAllow && asks && authority.Mode != thread.ModePlan:
		// With trust_mode, full access would also answer for what lies beyond the sandbox.
		authority.Posture, authority.TrustMode = thread.FullAccess, false
		if free := g.Policy.Judge(authority, action); free.Effect == thread.EffectAllow {
			return free
		}
	case said == thread.EffectAsk && verdict.Effect == thread.EffectAllow && authority.Posture == thread.AutoReview:
		return policy.Verdict{
			Effect: thread.EffectDeny, Reviewed: true,
			Reason: "auto_review denies what needs a person's approval: a hook asks first",
		}
	case said == thread.EffectAsk && verdict.Effect == thread.EffectAllow:
		return policy.Verdict{Effect: thread.EffectAsk}
	}
	return verdict
}
