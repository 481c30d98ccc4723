package decide

import (
	"bytes"
	"encoding/json"
	"maps"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Redaction keeps secrets out of all that an agent commits. Text from a model, a tool or an
// external agent reaches the store only through a [Step], whose commands pass it through here.
// Whoever runs a turn carries the value from each of its transactions to the next.
type Redaction struct {
	text.Redactor
	// held has, for an item that streams, an ending that its next fragment may turn into a secret.
	held map[thread.ItemID]string
}

// hold leaves the former map as it was, for a transaction that must run again.
func (r *Redaction) hold(id thread.ItemID, ending string) {
	if ending != r.held[id] {
		held := map[thread.ItemID]string{}
		maps.Copy(held, r.held)
		if held[id] = ending; ending == "" {
			delete(held, id)
		}
		r.held = held
	}
}

// redacted returns a command's argument without the secrets.
func redacted[T any](s *Step, value T) T { return text.Redacted(s.tx.Redaction.Redactor, value) }

// stream adds a fragment to an item's text. Where the fragments were cut makes no difference.
func (tx *Tx) stream(turn *Turn, item *Item, fragment string) {
	r := &tx.Redaction
	ready, held := r.Split(r.Mend(r.held[item.ID] + fragment))
	r.hold(item.ID, held)
	tx.emitDelta(turn, item, ready)
}

// endStream lets an item's held ending go, now that only rest follows it. It returns
// what is left of rest, which is nothing if the two had to be redacted together.
func (tx *Tx) endStream(turn *Turn, item *Item, rest string) string {
	r := &tx.Redaction
	held := r.held[item.ID]
	if held == "" {
		return rest
	}
	r.hold(item.ID, "")
	tx.emitDelta(turn, item, text.Redacted(r.Redactor, held+rest))
	return ""
}

// EndStreams lets every held ending go, for a turn that is about to be released.
func (s *Step) EndStreams() { s.endStreams(func(*Item) bool { return true }) }

func (s *Step) endStreams(match func(*Item) bool) {
	if len(s.tx.Redaction.held) > 0 {
		for _, item := range lists.Filter(s.tx.openItems(s.turn), match) {
			s.tx.endStream(s.turn, item, "")
		}
	}
}

// redactReply refuses a call whose input holds a secret. That input cannot be stored, and redacted it
// would do something else than the model asked for. What is signed is dropped, which the wires can bear.
func (s *Step) redactReply(reply Reply) Reply {
	clean := redacted(s, reply)
	if !bytes.Equal(clean.ReasoningOpaque, reply.ReasoningOpaque) {
		clean.ReasoningOpaque = nil
	}
	for i, call := range reply.Calls {
		c := &clean.Calls[i]
		if !bytes.Equal(c.Opaque, call.Opaque) {
			c.Opaque = nil
		}
		if !bytes.Equal(c.Input, call.Input) {
			c.Input, c.Description = json.RawMessage("{}"), c.Name
			c.Fault = "This call did not run: its input holds a secret key or token."
		}
	}
	return clean
}

func (tx *Tx) emitDelta(turn *Turn, item *Item, delta string) {
	if delta != "" {
		tx.emit(turn.ThreadID, turn, item, thread.ItemDelta, &thread.DeltaPayload{Delta: delta, Kind: item.Kind})
	}
}
