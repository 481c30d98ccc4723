package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

const compactionLabel = "Compact the context"

// summaryLead tells the model what it is reading.
const summaryLead = "The conversation so far has been replaced by this summary of it.\n\n"

// StartCompaction starts a turn that does nothing but compact an idle thread.
func (tx *Tx) StartCompaction(id thread.ID, request thread.Compact, route thread.Route) (thread.Started, error) {
	th := tx.tree.Threads[id]
	if th.Agent != "" {
		return thread.Started{}, thread.Errorf(thread.CodeConflict,
			"the agent %q keeps and compacts its own history: to make it do so now, try the prompt /compact", th.Agent)
	}
	limits, err := tx.limitsFor(thread.Budget{}, route)
	tooLong := setting.CheckSize("reason", len(request.Reason), setting.MaxLabelBytes)
	if err := cmp.Or(tooLong, err, th.Check(request.Expect), tx.checkRoom(th, thread.Prompt{})); err != nil {
		return thread.Started{}, err
	}
	turn := tx.addTurn(th, "", route)
	turn.InputSummary, turn.Compact, turn.Limits = compactionLabel, &thread.Compact{Reason: request.Reason}, limits
	tx.activate(turn)
	return thread.Started{Thread: th.Thread, Turn: turn.public()}, nil
}

// BeginCompaction logs that a history of so many messages is being summarized.
// No call may be open, so none is parted from its result. One that has waited for its provider goes on.
func (s *Step) BeginCompaction(messages int) {
	if !s.proceed() || s.tx.compacting(s.turn) {
		return
	}
	if len(s.tx.openCalls(s.turn)) > 0 {
		s.Abort(fmt.Errorf("turn %s cannot compact while a call is open", s.turn.ID))
	}
	about := &thread.Compaction{Auto: s.turn.Compact == nil, MessagesBefore: messages, MessagesAfter: min(messages, 1)}
	s.tx.addItem(s.turn, thread.Item{
		Kind: thread.KindCompaction, Summary: compactionLabel, Metadata: thread.ItemMetadata{Compaction: about},
	})
}

// Summary stands for a history.
type Summary struct {
	Text string
	// Images and Files are those that the model has yet to see.
	Images []string
	Files  []thread.File
	Memos  []transcript.Memo
}

// Compact replaces the model's history with a summary, which is followed by what
// the user has said in this turn, word for word. An empty summary, of an empty
// history, replaces nothing.
func (s *Step) Compact(summary Summary) {
	if s.active() {
		s.tx.endOutage(s.turn)
	}
	item := s.compaction()
	if item == nil {
		return
	}
	tx, turn, summary := s.tx, s.turn, redacted(s, summary)
	if summary.Text != "" {
		blocks := []transcript.Block{{Type: transcript.Text, Text: summaryLead + summary.Text,
			Images: summary.Images, Files: summary.Files, Memos: summary.Memos}}
		for _, seq := range turn.Asked {
			// An unread steer follows by itself.
			if !slices.ContainsFunc(turn.Steers, func(b transcript.Block) bool { return b.Item == seq }) {
				blocks = append(blocks, textOf(seq))
			}
		}
		tx.record(turn, transcript.Message{Role: transcript.User, Blocks: tx.withDemands(turn, blocks...),
			Summary: true})
		size := len(blocks[0].Text) + lists.Sum(summary.Memos, func(m transcript.Memo) int { return len(m.Text) })
		turn.Crashes, turn.Context = 0, int64(size)/BytesPerToken
	}
	tx.closeItem(turn, item, thread.Completed)
	tx.readNews(turn)
	if turn.Compact != nil {
		tx.settle(turn, ending{status: thread.Completed})
	}
}

// clearedNote is for whoever reads an export. The model does not get it.
const clearedNote = "[Old output was cleared from the model's view.]"

// Clear takes old output out of the model's view, up to the message that is so far back, which frees so
// many bytes. Like [Step.LeaveOut], it must be the first of its step's commands to add to the transcript.
func (s *Step) Clear(back, bytes int) {
	if !s.proceed() {
		return
	}
	note := []transcript.Block{plain(clearedNote)}
	s.tx.record(s.turn, transcript.Message{Role: transcript.User, Clears: back, Blocks: note})
	s.turn.Context = max(s.turn.Context-int64(bytes/BytesPerToken), 0)
	s.tx.saveTurn(s.turn)
}

// FailCompaction leaves the history as it was. A turn that has other work goes on.
func (s *Step) FailCompaction(code thread.Code, message string) {
	item := s.compaction()
	if item == nil {
		return
	}
	message = "the history could not be compacted: " + redacted(s, message)
	s.tx.abandon(s.turn, item, thread.Failed, message)
	s.tx.readNews(s.turn)
	if s.turn.Compact != nil {
		s.tx.fail(s.turn, code, message)
	}
}

// compaction returns the open compaction, and notes that it has had its try.
func (s *Step) compaction() *Item {
	item := s.streaming(thread.KindCompaction)
	if !s.proceed() || item == nil {
		s.Abort(fmt.Errorf("turn %s is not compacting", s.turn.ID))
		return nil
	}
	s.turn.Compacted = true
	s.tx.saveTurn(s.turn)
	return item
}
