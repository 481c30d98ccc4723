package decide

import (
	"cmp"

	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A turn may take the place of an earlier one and of all after it, which is how a chat edits a message or has it
// answered again. The log keeps every turn. Only the model's history goes back.

const maxBackgroundBytes = 256 << 10

// checkMessage refuses what a chat adds to a prompt, if that cannot be had.
func (tx *Tx) checkMessage(th *Thread, prompt thread.Prompt) error {
	switch {
	case prompt.Replaces == "":
	case th.Agent != "":
		return thread.Errorf(thread.CodeConflict, "the agent %q keeps its own history, so no turn can be replaced",
			th.Agent)
	case tx.activeTurn(th.ID) != nil:
		return thread.Errorf(thread.CodeActiveTurn, "no turn can be replaced while thread %s has an active one", th.ID)
	default:
		if err := CheckID("replaces", prompt.Replaces); err != nil {
			return err
		}
	}
	return cmp.Or(setting.CheckSize("message_id", len(prompt.MessageID), setting.MaxLabelBytes),
		setting.CheckSize("background", len(prompt.Background), maxBackgroundBytes))
}

// goBack comes before a turn starts. What was known of the history, in the thread or in a node's cache, is void.
func (tx *Tx) goBack(turn *Turn) {
	if th := tx.tree.Threads[turn.ThreadID]; turn.Replaces != "" {
		th.Life, th.ContextTokens = tx.random(), 0
	}
}

// finishPrompt adds a chat's part to the prompt that has just been recorded.
func (tx *Tx) finishPrompt(turn *Turn) {
	entry := &tx.changes.Entries[len(tx.changes.Entries)-1]
	if entry.Replaces = turn.Replaces; turn.Background != "" {
		entry.Blocks, turn.Background = append(entry.Blocks, plain(turn.Background)), ""
	}
}
