package store

import (
	"context"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// promptPrefix makes a message id of the id of a turn that was given none.
const promptPrefix = "prompt_"

// MessageID is what a chat calls a turn's prompt.
func MessageID(turn thread.Turn) string {
	if turn.MessageID != "" {
		return turn.MessageID
	}
	return promptPrefix + string(turn.ID)
}

// Chat is what must be known of a thread to take a chat's message.
type Chat struct {
	// Live are the thread's unsettled turns, oldest first.
	Live []*decide.Turn
	// Said has as Dropped the turn of the message, unless that is new or has been replaced.
	Said Branch
}

// Chat looks for a message by its id, if that is not empty.
func (s *Store) Chat(ctx context.Context, id thread.ID, message string) (Chat, error) {
	return Read(ctx, s, func(tx Tx) (chat Chat) {
		chat.Said.Source, chat.Live = tx.Thread(id), tx.ownLive(id)
		if message == "" {
			return chat
		}
		turn := tx.findMessage(tx.Spans(id), message)
		if turn == nil {
			return chat
		}
		if tx.drop(&chat.Said, turn); turn.Status == thread.Queued {
			chat.Said.Prompt, chat.Said.Images = tx.queuedPrompt(turn), turn.Images
		}
		chat.Said.Dropped = turn
		return chat
	})
}

func (tx Tx) ownLive(id thread.ID) []*decide.Turn {
	return all(tx.Turns(`live_root = $1 AND thread_id || '' = $1 ORDER BY seq + 0`, id))
}

// queuedPrompt is the item that a queued turn will begin with, but for its id.
func (tx Tx) queuedPrompt(turn *decide.Turn) thread.Item {
	text := db.Value[[]byte](tx.Tx, `SELECT prompt FROM turns WHERE thread_id = $1 AND seq = $2`,
		turn.ThreadID, turn.Seq)
	return thread.Item{
		TurnID: turn.ID, Kind: thread.KindUserMessage, Status: thread.Completed, Detail: string(text),
		Metadata: thread.ItemMetadata{Files: turn.Files},
	}
}

// findMessage lets the database rule out a new message, so that no turn is decoded for it.
func (tx Tx) findMessage(spans []decide.Span, message string) *decide.Turn {
	likely := func(span decide.Span) bool {
		return tx.Exists(`SELECT 1 FROM turns WHERE thread_id = $1 AND `+
			tx.Pick(`instr(record, $2)`, `position($2 IN record)`)+` > 0`, span.Thread, tx.Encode(message))
	}
	if !strings.HasPrefix(message, promptPrefix) && !slices.ContainsFunc(spans, likely) {
		return nil
	}
	var standing standing
	for turn := range tx.turnsBack(spans...) {
		if standing.has(turn) && MessageID(turn.Turn) == message {
			return turn
		}
	}
	return nil
}

// standing is told a history's turns, newest first, and knows which of them have not been replaced.
type standing struct{ until thread.TurnID }

func (s *standing) has(turn *decide.Turn) bool {
	stands := s.until == ""
	if stands || s.until == turn.ID {
		s.until = turn.Replaces
	}
	return stands
}

// ChatPage picks some of a chat's turns.
type ChatPage struct {
	Turns  int           `query:"turns" default:"100" minimum:"1" maximum:"1000" doc:"Only the newest so many turns."`
	Before thread.TurnID `query:"before" doc:"Only those before this one, which is the id of an assistant's message."`
	// Only, if set, picks that one turn.
	Only thread.TurnID
}

// A view ends with the turn that takes it past viewBytes. Of one turn it has the prompt and the newest viewItems.
const (
	viewBytes = 8 << 20
	viewItems = 2000
)

// View is a snapshot of the turns that a chat shows. A queued turn has its prompt as an item.
type View struct {
	thread.Snapshot
	// Calls has the item that each of the thread's own pending requests is about.
	Calls map[thread.RequestID]thread.ItemID
}

// View returns one consistent cut of a chat.
func (s *Store) View(ctx context.Context, id thread.ID, page ChatPage) (View, error) {
	return Read(ctx, s, func(tx Tx) (view View) {
		th, size := tx.Thread(id), 0
		view.Thread, view.LatestSeq = th.Thread, th.LastSeq
		var items [][]thread.Item
		for turn := range tx.chatTurns(id, page) {
			items = append(items, tx.viewItems(turn))
			for _, item := range items[len(items)-1] {
				size += len(item.Detail) + len(item.Metadata.Input)
			}
			turn.ThreadID = id
			if view.Turns = append(view.Turns, turn.Turn); len(view.Turns) >= page.Turns || size > viewBytes {
				break
			}
		}
		slices.Reverse(view.Turns)
		slices.Reverse(items)
		view.Items = slices.Concat(items...)
		if slices.ContainsFunc(view.Turns, func(turn thread.Turn) bool { return turn.Status == thread.InProgress }) {
			tx.addPending(&view.Snapshot, th.Root())
			view.Calls = tx.askingCalls(th)
		}
		return view
	})
}

// chatTurns yields the turns of a page, newest first.
func (tx Tx) chatTurns(id thread.ID, page ChatPage) func(yield func(*decide.Turn) bool) {
	return func(yield func(*decide.Turn) bool) {
		var standing standing
		spans := tx.Spans(id)
		if page.Only != "" {
			if turn, _ := tx.findTurn(spans, page.Only); tx.OK() {
				yield(turn)
			}
			return
		}
		if page.Before != "" {
			var next *decide.Turn
			next, spans = tx.findTurn(spans, page.Before)
			standing.has(next)
		}
		for turn := range tx.turnsBack(spans...) {
			if standing.has(turn) && !yield(turn) {
				return
			}
		}
	}
}

func (tx Tx) viewItems(turn *decide.Turn) []thread.Item {
	if turn.Status == thread.Queued {
		return []thread.Item{tx.queuedPrompt(turn)}
	}
	items := tx.newestItems([]*decide.Turn{turn}, viewItems)
	if len(turn.ItemIDs) > viewItems {
		items = append(tx.Items(turn.ThreadID, turn.Seq, turn.ItemIDs[:1]), items...)
	}
	return items
}

func (tx Tx) askingCalls(th *decide.Thread) map[thread.RequestID]thread.ItemID {
	calls := map[thread.RequestID]thread.ItemID{}
	for _, r := range all(rows(tx, decodeRequest, `SELECT thread_id, 0, record, NULL FROM requests
		WHERE live_root = $1 AND thread_id || '' = $2`, th.Root(), th.ID)) {
		if r.Asks() && r.Call != 0 {
			calls[r.ID] = tx.itemAt(itemKey{th.ID, r.Call}).ID
		}
	}
	return calls
}
