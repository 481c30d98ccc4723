package loop

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxCachedHistories = 1024
	maxCachedBytes     = 32 << 20
	// A waiting turn's history is kept for shortWait, unless it is quick to read again.
	shortWait       = 30 * time.Second
	minWaitingBytes = 4 << 10
)

// history is the start of a thread's transcript, encoded for one model. The
// transcript is append-only, so this can be out of date but never wrong.
type history struct {
	model.Conversation
	thread thread.ID
	model  model.Model
	gaps   []gap
	// files says that the model has a tool with which to read a result that is left out.
	files bool
	// length counts the transcript's messages, and messages those since its summary.
	length, messages int
	// summary and answered are the length at the summary and at the last reply.
	summary, answered int
	// unsent is the length at the last message since then that has not been left out.
	// doubted is that at the end of the last turn which ended with such a message.
	unsent, doubted int
	// bytes counts their text, and unanswered the part after the last reply. Of that,
	// asked is what the user has said in this turn.
	bytes, unanswered, asked int
	// open says that a prompt would join the last message.
	open bool
	// inResult says that a remark would.
	inResult bool
	// sights are what the model knows of files.
	sights  tool.Sights
	memos   memos
	slashed slashed
	told    told
	// cleared is the last message whose output is. Outputs are those after it, among so many replies.
	cleared, replies int
	outputs          []output
}

func (h *history) emptied() *history {
	return &history{
		Conversation: h.model.NewConversation(), thread: h.thread, model: h.model, files: h.files, gaps: h.gaps,
		cleared: h.cleared,
	}
}

// catchUp appends what has been committed since the last call. If that leaves out
// what came before, or joins it, it begins again.
func (h *history) catchUp(ctx context.Context, turn agent.Turn) error {
	known, cleared, joins := len(h.gaps), h.cleared, false
	err := h.each(ctx, turn, h.length, func(message transcript.Message) {
		joins = joins || h.inResult && isRemark(message)
		h.add(message)
	})
	if len(h.gaps) == known && h.cleared == cleared && !joins {
		return err
	}
	*h = *h.emptied()
	return cmp.Or(err, h.catchUp(ctx, turn))
}

func (h *history) add(message transcript.Message) {
	if message.Summary {
		*h = *h.emptied()
		h.summary, h.answered = message.N, message.N-1
	}
	if message.AfterStop && h.open {
		closing := decide.Closing("", "")
		closing.N = message.N - 1
		h.add(closing)
	}
	h.Append(message)
	h.told.add(message.Facts)
	h.inResult = isResult(message)
	if h.length = message.N; len(message.Blocks) == 0 {
		return
	}
	h.sights.Add(message)
	h.slashed = h.slashed.after(message)
	h.noteOutputs(message)
	size := 0
	for _, block := range message.Blocks {
		size += len(block.Text) + len(block.Input)
		h.memos = h.memos.with(block.Memos...)
	}
	h.messages, h.bytes, h.unanswered = h.messages+1, h.bytes+size, h.unanswered+size
	h.open = message.Role != transcript.Assistant && (!message.Summary || len(message.Blocks) > 1)
	switch {
	case message.Role == transcript.Assistant && message.Aside && len(message.Blocks) == 1:
		h.doubted, h.asked = h.unsent, 0
	case message.Role == transcript.Assistant:
		h.answered, h.unanswered, h.asked, h.unsent, h.doubted = message.N, 0, 0, 0, 0
	case h.gapAt(message.N) == nil:
		if h.unsent = message.N; message.Role == transcript.User && !message.Summary {
			h.asked += size
		}
	}
}

// historyCache keeps the histories of idle threads, so that turn 1,000 does not
// decode 999 turns. The longest unused goes first.
type historyCache struct {
	mu   sync.Mutex
	kept *simplelru.LRU[thread.ID, *cached]
	size int
}

// cached lets go of its history when it leaves the cache.
type cached struct{ *history }

func newHistoryCache() *historyCache {
	c := new(historyCache)
	c.kept, _ = simplelru.NewLRU(maxCachedHistories, func(_ thread.ID, gone *cached) { // It fails only for no room.
		c.size, gone.history = c.size-gone.Size(), nil
	})
	return c
}

// take hands a thread's history over to a run, which is then its only user. One
// that was made by another client is no use, even of the same origin: it would
// send the key and the limits from before a reload.
func (c *historyCache) take(id thread.ID, m model.Model) *history {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.kept.Remove(id)
	if entry, ok := c.kept.Peek(id); ok && entry.model == m {
		return entry.history
	}
	return &history{Conversation: m.NewConversation(), thread: id, model: m}
}

// put keeps a parked turn's history only briefly: most go on at once, but one may wait for days.
func (c *historyCache) put(h *history, parked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// One that is too large would push every other history out, and then go itself.
	if c.kept.Remove(h.thread); h.Size() > maxCachedBytes || parked && h.Size() < minWaitingBytes {
		return
	}
	entry := &cached{h}
	c.kept.Add(h.thread, entry)
	for c.size += h.Size(); c.size > maxCachedBytes; {
		c.kept.RemoveOldest()
	}
	if parked {
		time.AfterFunc(shortWait, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if entry.history != nil {
				c.kept.Remove(entry.thread)
			}
		})
	}
}

// gap is a run of messages that are left out, and the note that stands in for them.
type gap struct {
	first, last int
	note        string
}

func (h *history) gapAt(n int) *gap {
	if i := slices.IndexFunc(h.gaps, func(g gap) bool { return g.first <= n && n <= g.last }); i >= 0 {
		return &h.gaps[i]
	}
	return nil
}

// gap names some messages as the next one in the transcript would.
func (h *history) gap(first, last int) transcript.Gap {
	return transcript.Gap{First: h.length + 1 - first, Last: h.length + 1 - last}
}

func (h *history) leftOutSinceReply() bool {
	return slices.ContainsFunc(h.gaps, func(g gap) bool { return g.last > h.answered })
}

// each visits the messages that follow the first skip, as the model gets them.
func (h *history) each(ctx context.Context, turn agent.Turn, skip int, visit func(transcript.Message)) (failed error) {
	err := h.eachFolded(ctx, turn, skip, func(message transcript.Message) {
		if failed == nil {
			message, failed = agent.Unfold(ctx, turn, message)
		}
		if failed == nil {
			visit(message)
		}
	})
	return cmp.Or(failed, err)
}

// eachFolded is [history.each] without the content of files.
//
// A remark joins the result before it. As the user's message it would begin a new
// exchange, at which many models lose their reasoning.
func (h *history) eachFolded(ctx context.Context, turn agent.Turn, skip int, visit func(transcript.Message)) error {
	var last transcript.Message
	err := turn.Transcript(ctx, skip, func(message transcript.Message) {
		h.excerpt(message, turn.Redactor())
		message = h.fit(message)
		if isRemark(message) && isResult(last) {
			result := &last.Blocks[len(last.Blocks)-1]
			result.Text += "\n" + message.Blocks[0].Text
			result.Memos = append(result.Memos, message.Blocks[0].Memos...)
			message.Blocks = nil
		}
		if last.N > 0 {
			visit(last)
		}
		last = message
	})
	if err == nil && last.N > 0 {
		visit(last)
	}
	return err
}

func isRemark(m transcript.Message) bool {
	return m.Aside && m.Role == transcript.User && len(m.Blocks) > 0
}

func isResult(m transcript.Message) bool { return m.Role == transcript.Tool && len(m.Blocks) > 0 }

// fit applies what has been cleared or left out. A message that says what has is noted, and
// comes back with no blocks.
func (h *history) fit(message transcript.Message) transcript.Message {
	if message.Clears > 0 {
		h.cleared = max(h.cleared, message.N-message.Clears)
		return transcript.Message{N: message.N, Clears: message.Clears}
	}
	if back := message.LeavesOut; back != (transcript.Gap{}) && len(message.Blocks) > 0 {
		g := gap{message.N - back.First, message.N - back.Last, message.Blocks[0].Text}
		if !slices.Contains(h.gaps, g) {
			h.gaps = append([]gap{g}, h.gaps...) // the newest counts
		}
		return transcript.Message{N: message.N}
	}
	h.clearOutputs(message)
	spellMemos(message)
	if g := h.gapAt(message.N); g != nil && len(message.Blocks) > 0 {
		message.Blocks = g.cover(message)
	}
	return message
}

// cover keeps each call and result, though empty, and the runtime's own words: how a
// turn ended, and a summary, which is all that is left of the history, unless the gap
// begins before it.
func (g *gap) cover(message transcript.Message) (blocks []transcript.Block) {
	noted := false
	for i, b := range message.Blocks {
		switch {
		case message.Summary && i == 0 && g.first == message.N, message.Aside && i == len(message.Blocks)-1:
			blocks = append(blocks, transcript.Block{Type: b.Type, Text: b.Text, Memos: b.Memos})
		case b.Type == transcript.Result:
			blocks = append(blocks, transcript.Block{Type: b.Type, CallID: b.CallID, IsError: b.IsError, Text: g.note})
		case b.Type == transcript.Call:
			blocks = append(blocks, transcript.Block{Type: b.Type, CallID: b.CallID, Name: b.Name, Opaque: b.Opaque})
		case !noted:
			blocks, noted = append(blocks, transcript.Block{Type: transcript.Text, Text: g.note}), true
		}
	}
	return blocks
}

func userSays(words string) transcript.Message {
	return transcript.Message{Role: transcript.User, Blocks: []transcript.Block{{Type: transcript.Text, Text: words}}}
}
