package loop

import (
	"context"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/tool"
)

// Every request repeats the whole history, most of which is output that the model has finished with. Clearing
// puts the name of a file in its place. That costs the provider's cache, so it is done seldom and in bulk, and
// committed, so that every node sends the same from then on.

const (
	// The newest output stays: so many bytes of it, and all that so many replies called for.
	recentBytes, recentReplies = 48 << 10, 3
	// So does that of workingReplies, up to workingBytes.
	workingBytes, workingReplies = 96 << 10, 10
	// What stays must be cached anew, so older output is worth clearing once it is twice that, within these bounds.
	// So is a quarter of the model's room, if that spares a compaction.
	leastFreedBytes, mostFreedBytes = 96 << 10, 160 << 10
	// minClearBytes is the least that one result must hold, and imageBytes about the text that an image costs.
	minClearBytes = 512
	imageBytes    = 1600 * bytesPerToken
)

// output is a result that is in view, and could be cleared.
type output struct {
	// message is its place in the transcript, and reply counts the replies before it.
	message, reply int
	bytes          int
}

// clearable is how many bytes clearing a block would free. It is zero for one that stays.
func clearable(block transcript.Block) int {
	linked := slices.ContainsFunc(block.Images, func(url string) bool { return !strings.HasPrefix(url, "data:") })
	size := len(block.Text) + len(block.Images)*imageBytes
	if block.Type != transcript.Result || block.Lasting || linked || size < minClearBytes {
		return 0
	}
	return size
}

// noteOutputs takes a message as the model gets it.
func (h *history) noteOutputs(message transcript.Message) {
	if message.Role == transcript.Assistant {
		h.replies++
	}
	for _, block := range message.Blocks {
		if size := clearable(withoutMemos(block)); size > 0 && message.N > h.cleared {
			h.outputs = append(h.outputs, output{message.N, h.replies, size})
		}
	}
}

// clearOutputs replaces a message's results, if they are old enough. The model then no longer knows the files that
// they showed, so it must read one again before it overwrites it.
func (h *history) clearOutputs(message transcript.Message) {
	if message.N > h.cleared || !h.files {
		return
	}
	for i, block := range message.Blocks {
		if clearable(block) == 0 {
			continue
		}
		note := "[Cleared to save room. It is in " + outputName(message.N, i)
		for j, url := range block.Images {
			note += ", and an image in " + imageName(message.N, i, j, url)
		}
		// What the model copied from it may still hold one.
		if masks := tool.MasksIn(block); len(masks) > 0 {
			note += ", and showed " + strings.Join(masks, " and ")
		}
		block.Text, block.Images, block.Saw = note+"]", nil, transcript.FileVersion{}
		message.Blocks[i] = block
	}
}

// oldOutputs returns those before the recent ones. They end with a whole message. Beyond those of the last
// few replies, no more than room stays.
func (h *history) oldOutputs(room int) []output {
	old, kept := h.outputs, 0
	for len(old) > 0 {
		last, recent := old[len(old)-1], recentBytes
		if last.reply > h.replies-workingReplies {
			recent = workingBytes
		}
		if kept += last.bytes; kept > min(recent, room) && last.reply <= h.replies-recentReplies &&
			(len(old) == len(h.outputs) || h.outputs[len(old)].message != last.message) {
			break
		}
		old = old[:len(old)-1]
	}
	return old
}

// clearing returns the step that clears old output, if it is time to.
func (r *run) clearing() func(context.Context) error {
	h, view := r.history, r.turn.View()
	// A reply that is being continued has reasoning that is bound to the history as it is.
	if !h.files || len(h.outputs) == 0 || view.Compact != nil || view.Compacting || r.tooLong || r.begun.Text != "" {
		return nil
	}
	quarter := r.room() / 4
	old := h.oldOutputs(quarter)
	size := func(o output) int { return o.bytes }
	freed, kept := lists.Sum(old, size), lists.Sum(h.outputs[len(old):], size)
	worth := min(max(2*kept, leastFreedBytes), mostFreedBytes)
	if len(old) == 0 || freed < worth && (freed < quarter || !r.mustCompact()) {
		return nil
	}
	back := h.length + 1 - old[len(old)-1].message
	return func(context.Context) error {
		return r.turn.Commit(func(step *decide.Step) { step.Clear(back, freed) })
	}
}
