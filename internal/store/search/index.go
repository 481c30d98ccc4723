package search

import (
	"context"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// One transaction indexes about this much, so that turns wait little for the writer.
const (
	batchDocuments = 256
	batchBytes     = 512 << 10
)

// document is what the index holds of a finished turn or, at turn 0, of a thread's labels.
type document struct {
	thread thread.ID
	turn   thread.Seq
	words  string
}

// backlog is what the index lacks of one thread, as of its search_mark.
type backlog struct {
	thread    thread.ID
	mark      int64
	documents []document
	whole     bool
	owner     thread.OwnerID
}

// Index brings the index up to date. It works behind the turns and not in their transactions: saving a thread only
// marks it.
func Index(ctx context.Context, s *store.Store) (err error) {
	for more := true; more && err == nil; {
		more = false
		err = s.Upkeep(ctx, func() error {
			backlogs, err := store.Read(ctx, s, gatherBatch)
			if len(backlogs) == 0 {
				return err
			}
			more, err = db.Commit(ctx, s.DB(), func(tx *db.Tx) bool { return save(tx, backlogs) })
			return err
		})
	}
	return err
}

// batch gathers documents until a transaction's worth is there.
type batch struct {
	store.Tx
	documents, bytes int
}

func (g *batch) full() bool { return g.documents >= batchDocuments || g.bytes >= batchBytes }

func (g *batch) add(to *backlog, d document) {
	if g.OK() {
		d.words += ownersWords(to.owner, d.words)
		to.documents = append(to.documents, d)
		g.documents, g.bytes = g.documents+1, g.bytes+len(d.words)
	}
}

func gatherBatch(tx store.Tx) (backlogs []*backlog) {
	var b backlog
	for range tx.Query(`SELECT id, search_mark FROM threads WHERE search_mark > 0 ORDER BY updated_at LIMIT $1`,
		batchDocuments).Each(&b.thread, &b.mark) {
		backlogs = append(backlogs, new(b))
	}
	g := &batch{Tx: tx}
	for i, b := range backlogs {
		if g.full() {
			return backlogs[:i]
		}
		// Reading such a thread reports its damage. It must not keep all others from being found.
		if tx.Tolerate(func() { g.gather(b) }) {
			b.whole = true
		}
	}
	return backlogs
}

func (g *batch) gather(b *backlog) {
	th := g.Thread(b.thread)
	b.owner = th.Owner
	// A source may have been deleted before its turn came, so a fork sees to all that it shares.
	g.Tolerate(func() {
		for _, span := range slices.Backward(g.Spans(b.thread)) {
			g.gatherTurns(b, span)
		}
	})
	if b.whole = !g.full(); b.whole {
		g.add(b, document{th.ID, 0, distinct(true, th.Title, th.Topic, th.Preview, distinct(false, string(th.ID)))})
	}
}

// gatherTurns goes on from the last turn that is indexed.
func (g *batch) gatherTurns(b *backlog, span decide.Span) {
	const next = `thread_id = $1 AND seq <= $2
		AND seq > (SELECT coalesce(max(turn_seq), 0) FROM search_documents WHERE thread_id = $1) ORDER BY seq LIMIT $3`
	for _, turn := range endedTurns(g.Tx, next, span.Thread, span.LastTurn, max(batchDocuments-g.documents, 0)) {
		if g.full() {
			return
		}
		g.add(b, document{span.Thread, turn.Seq, distinct(false, said(g.Tx, turn)...)})
	}
}

// endedTurns returns the turns that meet a condition, up to the first that has not ended.
func endedTurns(tx store.Tx, condition string, args ...any) (turns []*decide.Turn) {
	for turn := range tx.Turns(condition, args...) {
		if !turn.Status.Settled() {
			break
		}
		turns = append(turns, turn)
	}
	return turns
}

// said returns what the user and the agent said in a turn.
func said(tx store.Tx, turn *decide.Turn) (texts []string) {
	for _, item := range messages(tx, turn) {
		texts = append(texts, item.Detail)
	}
	return texts
}

func messages(tx store.Tx, turn *decide.Turn) []thread.Item {
	return slices.DeleteFunc(tx.Items(turn.ThreadID, turn.Seq, turn.ItemIDs), func(item thread.Item) bool {
		return item.Kind != thread.KindUserMessage && item.Kind != thread.KindAgentMessage
	})
}

// save passes over the threads that are gone, or are being changed or indexed elsewhere. It reports whether any has
// advanced. Their turns wait for it, so it takes two round trips however many they are.
func save(tx *db.Tx, backlogs []*backlog) (advanced bool) {
	marks := make([]int64, len(backlogs))
	for i, b := range backlogs {
		tx.Send(db.Statement{
			SQL:  `SELECT search_mark FROM threads WHERE id = $1` + tx.UnlessLocked(),
			Args: []any{b.thread}, Columns: []any{&marks[i]}, Row: func() bool { return false },
		})
	}
	tx.Flush()
	var documents []document
	for i, b := range backlogs {
		if marks[i] <= 0 {
			continue
		}
		if b.whole {
			tx.Exec(`DELETE FROM search_documents WHERE thread_id = $1 AND turn_seq = 0`, b.thread)
		}
		// A thread that has changed since it was read stays marked, for the next time.
		if b.whole && marks[i] == b.mark {
			tx.Exec(`UPDATE threads SET search_mark = -search_mark WHERE id = $1`, b.thread)
		}
		documents, advanced = append(documents, b.documents...), advanced || !b.whole || marks[i] == b.mark
	}
	saveDocuments(tx, documents)
	return advanced
}

func saveDocuments(tx *db.Tx, documents []document) {
	numbers := make([]int64, len(documents))
	for i, d := range documents {
		if tx.Postgres {
			tx.Exec(`INSERT INTO search_documents (thread_id, turn_seq, words)
				VALUES ($1, $2, array_to_tsvector(string_to_array($3, ' '))) ON CONFLICT DO NOTHING`,
				d.thread, d.turn, d.words)
		} else {
			numbers[i] = db.Value[int64](tx, `INSERT INTO search_documents (thread_id, turn_seq) VALUES ($1, $2)
				ON CONFLICT DO NOTHING RETURNING n`, d.thread, d.turn)
		}
	}
	// SQLite's words come last, since it writes out all that it has gathered of them at each other statement.
	for i, n := range numbers {
		if n > 0 {
			tx.Exec(`INSERT INTO search_words (rowid, words) VALUES ($1, $2)`, n, documents[i].words)
		}
	}
}
