package loop

import (
	"context"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/model"
)

// recorder is a model whose conversation lists the texts that it was given.
type recorder struct{ origin }

func (recorder) NewConversation() model.Conversation { return new(texts) }

type texts struct {
	model.Conversation
	all []string
}

func (c *texts) Append(messages ...transcript.Message) {
	for _, m := range messages {
		for _, block := range m.Blocks {
			c.all = append(c.all, block.Text)
		}
	}
}

// resultThenRemark is a turn whose transcript has so many of those two.
type resultThenRemark struct {
	agent.Turn
	length int
}

func (resultThenRemark) Redactor() (none text.Redactor) { return none }

func (t resultThenRemark) Transcript(_ context.Context, skip int, visit func(transcript.Message)) error {
	for _, message := range []transcript.Message{
		{N: 1, Role: transcript.Tool, Blocks: []transcript.Block{{Type: transcript.Result, Text: "result"}}},
		{N: 2, Role: transcript.User, Aside: true, Blocks: []transcript.Block{{Type: transcript.Text, Text: "news"}}},
	}[skip:t.length] {
		visit(message)
	}
	return nil
}

// A job may end while its turn waits for a provider. Reasoning is signed over the history as it was sent, so
// that must be the same after a restart.
func TestALateRemarkJoinsItsResultAsItWouldAfterARestart(t *testing.T) {
	h := (&history{model: recorder{}}).emptied()
	for length := 1; length <= 2; length++ {
		if err := h.catchUp(t.Context(), resultThenRemark{length: length}); err != nil {
			t.Fatal(err)
		}
	}
	if got := h.Conversation.(*texts).all; len(got) != 1 || got[0] != "result\nnews" {
		t.Errorf("the model would get %q", got)
	}
}
