package store

import (
	"context"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Branch is a point to fork at, and what a fork from there leaves behind.
type Branch struct {
	decide.Origin
	// Prompts counts the prompts that are dropped, and Prompt is the earliest.
	Prompts int
	Prompt  thread.Item
	Images  []string
	// Steers are the later messages of Prompt's turn.
	Steers []string
	// Busy says that a turn which has not ended is dropped.
	Busy bool
	// dropped holds the turns that are.
	dropped []itemKey
}

// Branch finds the point before a thread's last prompts, or before as many as it
// has. Turns that have not ended are always dropped. The cost grows with what is
// dropped, not with what is kept.
func (s *Store) Branch(ctx context.Context, id thread.ID, prompts int) (Branch, error) {
	return Read(ctx, s, func(tx Tx) (b Branch) {
		b.Source = tx.Thread(id)
		firstLive := db.Value[thread.Seq](tx.Tx,
			`SELECT coalesce(min(seq + 0), 0) FROM turns WHERE live_root = $1 AND thread_id || '' = $1`, id)
		b.Busy = firstLive > 0
		for turn := range tx.turnsBack(tx.Spans(id)...) {
			if b.Prompts < prompts || b.Busy && turn.ThreadID == id && turn.Seq >= firstLive {
				tx.drop(&b, turn)
				continue
			}
			if b.Shared.Thread == "" {
				b.Shared = decide.Span{Thread: turn.ThreadID, LastTurn: turn.Seq, Entries: db.Value[int](tx.Tx,
					`SELECT n FROM transcript WHERE thread_id = $1 AND turn_seq <= $2 ORDER BY n DESC LIMIT 1`,
					turn.ThreadID, turn.Seq)}
			}
			if !turn.StartedAt.IsZero() {
				b.Latest = turn
				break
			}
		}
		return b
	})
}

func (tx Tx) drop(b *Branch, turn *decide.Turn) {
	b.dropped = append(b.dropped, itemKey{turn.ThreadID, turn.Seq})
	ids := turn.ItemIDs
	if turn.SteerCount == 0 {
		ids = ids[:min(len(ids), 1)]
	}
	items := tx.Items(turn.ThreadID, turn.Seq, ids)
	if len(items) == 0 || items[0].Kind != thread.KindUserMessage {
		return
	}
	b.Prompts, b.Prompt, b.Dropped, b.Images, b.Steers = b.Prompts+1, items[0], turn, nil, nil
	for _, item := range items[1:] {
		if item.Kind == thread.KindUserMessage {
			b.Steers = append(b.Steers, item.Detail)
		}
	}
	if b.Prompt.Metadata.ImageCount > 0 {
		first := all(rows(tx, decodeEntry, entriesOf+` AND turn_seq = $2 ORDER BY n LIMIT 1`, turn.ThreadID, turn.Seq))
		if len(first) > 0 && len(first[0].Blocks) > 0 {
			b.Images = first[0].Blocks[0].Images
		}
	}
}

var errSpanMoved = thread.Errorf(thread.CodeBusy,
	"an import moved the history that this fork would share. Nothing was changed, so it is safe to retry")

// holdSource checks that a branch is still as it was read. An import that takes a
// deleted thread's id renames what is shared of it: see [Tx.vacate].
func (tx Tx) holdSource(fork Target) {
	if tx.Thread(fork.Source); fork.Shared == "" || fork.Shared == fork.Source {
		return
	}
	spans := tx.Spans(fork.Source)
	at := slices.IndexFunc(spans, func(span decide.Span) bool { return span.Thread == fork.Shared })
	if at < 0 || !tx.Exists(`UPDATE forks SET entries = entries WHERE thread_id = $1 AND source_id = $2 RETURNING 1`,
		spans[at-1].Thread, fork.Shared) {
		tx.Fail(errSpanMoved)
	}
}
