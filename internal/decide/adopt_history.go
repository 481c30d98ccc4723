package decide

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// maxRetoldBlocks bounds one message of a retold history.
	maxRetoldBlocks = 128
	// lostTool stands for the call of a result that has outlived it.
	lostTool = "unknown_tool"
	cutNote  = "\n[This history was copied while the call was open, so its outcome is unknown. Check its effects " +
		"before you repeat it.]"
	// imageNote follows a prompt that is retold without its images.
	imageNote = "\n[The images of this message were not kept when its history was copied.]"
)

// story is the reply being retold, and what must follow it.
type story struct {
	reply, results, steers []transcript.Block
	// partial is a message that the turn's end may have cut off.
	partial []transcript.Block
	// began is when its last call did. A reply's calls all begin at once.
	began time.Time
	// told holds the items that a private history turns out to have already.
	told map[thread.Seq]bool
	// takesBack is for the prompt of a turn that replaces others.
	takesBack int
}

// AddMessage adopts the next message of the model's history. Where that is retold,
// it can only be a summary.
func (a *Adoption) AddMessage(message transcript.Message) error {
	switch {
	case !slices.Contains([]transcript.Role{transcript.User, transcript.Assistant, transcript.Tool}, message.Role):
		return invalid("role %.80q is not one of user, assistant, tool", message.Role)
	case !a.given.Private && !message.Summary:
		return invalid("an export that is not private has no messages but summaries")
	}
	for _, block := range message.Blocks {
		if !slices.Contains([]transcript.BlockType{transcript.Text, transcript.Reasoning, transcript.Call,
			transcript.Result}, block.Type) {
			return invalid("the block type %.80q is unknown", block.Type)
		}
		_, known := slices.BinarySearchFunc(a.itemList, block.Item, func(it adoptedItem, seq thread.Seq) int {
			return cmp.Compare(it.seq, seq)
		})
		if block.Item != 0 && !known {
			return invalid("the message refers to the item with seq %d, which has not come before it", block.Item)
		}
		if a.story.told != nil && block.Item != 0 {
			a.story.told[block.Item] = true
		}
	}
	if !a.given.Private {
		a.endReply()
	}
	a.record(message)
	return nil
}

// SummaryMessage stands for all the messages before it.
func SummaryMessage(summary string) transcript.Message {
	blocks := []transcript.Block{plain(summaryLead + summary)}
	return transcript.Message{Role: transcript.User, Summary: true, Blocks: blocks}
}

// goBack has a retold history lack the turns that one replaces.
func (a *Adoption) goBack(turn *Turn) {
	since, replaces := a.since[turn.Replaces]
	if !replaces {
		since = a.entries
	}
	if a.since == nil {
		a.since = map[thread.TurnID]int{}
	}
	a.since[turn.ID], a.story.takesBack = since, a.entries-since
}

func (a *Adoption) record(message transcript.Message) {
	if len(message.Blocks) == 0 {
		return
	}
	if a.entries++; !a.given.Private {
		message.TakesBack, a.story.takesBack = a.story.takesBack, 0
	}
	a.batch.Entries = append(a.batch.Entries, Entry{Thread: a.holder, Turn: a.lastTurn, Message: message})
	if a.sharing() {
		a.batch.Shared.Entries++
	}
}

func isCall(item *Item) bool {
	return item.Metadata.ToolName != "" ||
		slices.Contains([]thread.ItemKind{thread.KindToolCall, thread.KindFileChange, thread.KindCommand}, item.Kind)
}

// owe notes what a private history may lack of a turn that had not ended: the results
// of open calls, those calls too if an external agent made them, and unread steers.
func (s *story) owe(item *Item, cut, turnCut bool) {
	switch {
	case cut && isCall(item):
		call, result := retellCall(item, cut)
		s.reply, s.results = append(s.reply, call), append(s.results, result)
	case turnCut && item.Kind == thread.KindUserMessage:
		s.steers = append(s.steers, textOf(item.Seq))
	default:
		return
	}
	if s.told == nil {
		s.told = map[thread.Seq]bool{}
	}
}

// retell adds to the history what the model would have known of an item.
func (a *Adoption) retell(item *Item, cut bool) {
	s, said := &a.story, textOf(item.Seq)
	switch {
	case item.Kind == thread.KindUserMessage:
		if said.Files = item.Metadata.Files; item.Metadata.ImageCount > countImages(said.Files) {
			said.Text = imageNote
		}
		// A steer waits for the results of the calls that were open.
		s.steers = append(s.steers, said)
	case item.Kind == thread.KindAgentMessage && item.Status == thread.Completed:
		if len(s.results)+len(s.steers) > 0 {
			a.endReply()
		}
		s.reply, s.partial = append(s.reply, said), nil
	case item.Kind == thread.KindAgentMessage && !item.Metadata.Superseded:
		s.partial = []transcript.Block{said}
	case isCall(item):
		if len(s.steers) > 0 || len(s.results) > 0 && item.StartedAt.After(s.began) {
			a.endReply()
		}
		call, result := retellCall(item, cut)
		s.reply, s.results, s.began = append(s.reply, call), append(s.results, result), item.StartedAt
		s.partial = nil
	}
	if len(s.reply)+len(s.steers) >= maxRetoldBlocks {
		a.endReply()
	}
}

// retellCall gives the model the item's detail, which for a private result is a placeholder.
func retellCall(item *Item, cut bool) (call, result transcript.Block) {
	meta := item.Metadata
	call = transcript.Block{Type: transcript.Call, Item: item.Seq}
	result = transcript.Block{Type: transcript.Result, Item: item.Seq, CallID: meta.ToolUseID}
	result.IsError, result.Memos = meta.IsError || item.Status != thread.Completed, todoMemos(meta.Todos)
	if meta.ToolName == "" || meta.ToolUseID == "" {
		result.CallID = thread.CallID(item.ID)
		call = transcript.Block{Type: transcript.Call, CallID: result.CallID, Name: cmp.Or(meta.ToolName, lostTool),
			Input: json.RawMessage("{}")}
	}
	if item.Kind == thread.KindCommand {
		result.Form = transcript.Terminal
	}
	if cut {
		result.Text = cutNote
	} else if meta.Error != "" {
		result.Text = "\n[" + meta.Error + "]"
	}
	return call, result
}

// endStory closes a retold turn as [Tx.closeHistory] did. A private history has that.
func (a *Adoption) endStory(turn thread.Turn) {
	s := &a.story
	retold, partial := len(s.reply)+len(s.steers) > 0 && !a.given.Private, s.partial
	if retold && turn.ErrorCode == thread.CodeRefused {
		s.steers, partial = []transcript.Block{plain(leftOutNote)}, nil
	}
	if a.endReply(); retold && turn.Status != thread.Completed {
		a.record(Closing(turn.Status, turn.ErrorCode, partial...))
	}
}

func (a *Adoption) endReply() {
	told := func(b transcript.Block) bool { return a.story.told[b.Item] }
	a.record(transcript.Message{Role: transcript.Assistant, Blocks: slices.DeleteFunc(a.story.reply, told)})
	a.record(transcript.Message{Role: transcript.Tool, Blocks: a.story.results})
	a.record(transcript.Message{Role: transcript.User, Blocks: slices.DeleteFunc(a.story.steers, told)})
	a.story = story{}
}
