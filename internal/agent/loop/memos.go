package loop

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
)

const (
	// maxMemoBytes is the most that follows a summary. A small window allows less.
	maxMemoBytes    = 192 << 10
	maxMemoTitle    = 300
	maxChangedFiles = 200
	memoLeftOut     = "\n[The rest was left out when the history was compacted. Get it again if you need it.]"
)

// memos are the newest under each key that a history holds, oldest first.
type memos []transcript.Memo

// Has reports whether the model has a memo in view.
func (m memos) Has(key string) bool {
	return slices.ContainsFunc(m, func(memo transcript.Memo) bool { return memo.Key == key })
}

// with returns a new list, in which more replace those of their keys.
func (m memos) with(more ...transcript.Memo) memos {
	for _, memo := range more {
		m = slices.DeleteFunc(slices.Clone(m), func(old transcript.Memo) bool { return old.Key == memo.Key })
		if memo.Key != "" && memo.Text != "" {
			m = append(m, memo)
		}
	}
	return m
}

// within returns them as they follow a summary. If they do not all fit, the longest are down to their
// first lines, and lose their keys, so that they count as unknown from then on.
func (m memos) within(limit int) memos {
	m = slices.Clone(m)
	bySize := make([]*transcript.Memo, len(m))
	for i := range m {
		m[i].Quiet, bySize[i] = false, &m[i]
	}
	slices.SortStableFunc(bySize, func(a, b *transcript.Memo) int { return cmp.Compare(len(a.Text), len(b.Text)) })
	for _, memo := range bySize {
		if len(memo.Text) > limit {
			title, _, _ := strings.Cut(memo.Text, "\n")
			*memo = transcript.Memo{Text: text.Cut(title, maxMemoTitle) + memoLeftOut}
		}
		if limit -= len(memo.Text); limit < 0 {
			memo.Text = ""
		}
	}
	return slices.DeleteFunc(m, func(memo transcript.Memo) bool { return memo.Text == "" })
}

// spellMemos puts each block's memos after its text.
func spellMemos(message transcript.Message) {
	for i := range message.Blocks {
		block := &message.Blocks[i]
		for _, memo := range block.Memos {
			if !memo.Quiet && memo.Text != "" {
				block.Text = strings.TrimPrefix(block.Text+"\n\n", "\n\n") + memo.Text
			}
		}
	}
}

// withoutMemos undoes [spellMemos], as far as the length of the text goes.
func withoutMemos(block transcript.Block) transcript.Block {
	for _, memo := range block.Memos {
		if !memo.Quiet {
			block.Text = block.Text[:max(len(block.Text)-len(memo.Text), 0)]
		}
	}
	return block
}

// memosToCarry takes at most a quarter of the room that a summary makes.
func (r *run) memosToCarry(ctx context.Context) (memos, error) {
	paths, err := r.turn.ChangedFiles(ctx, maxChangedFiles+1)
	changed := transcript.Memo{Key: "changed files"}
	for i, path := range paths {
		switch name := strings.TrimPrefix(path, r.workspace+"/"); i {
		case 0:
			changed.Text = "Files that have been changed in this conversation:\n" + strconv.Quote(name)
		case maxChangedFiles:
			changed.Text += "\nand more"
		default:
			changed.Text += "\n" + strconv.Quote(name)
		}
	}
	return slices.DeleteFunc(r.history.memos.with(changed), r.isOutdated).within(min(r.room()/4, maxMemoBytes)), err
}

// room is how many bytes of history the model can take before a compaction is due.
func (r *run) room() int {
	const unknown = 1 << 30
	window, reserve := r.limits()
	if window == 0 {
		return unknown
	}
	return int(compactionThreshold(window, reserve)) * bytesPerToken
}
