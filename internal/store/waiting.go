package store

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A parked turn's column waiting has the kind of its first wait.
const waitingSQL = `CREATE INDEX IF NOT EXISTS turns_waiting ON turns (waiting) WHERE waiting IS NOT NULL;`

// noteWaits says what each turn that format 1 left parked waits for, in its record and in the event that
// parked it. A damaged tree stays as it is.
func (tx Tx) noteWaits() {
	for _, root := range db.Column[thread.ID](tx.Tx,
		`SELECT DISTINCT live_root FROM turns WHERE live_root IS NOT NULL AND waiting IS NULL`) {
		var tree *decide.Tree
		if tx.Tolerate(func() { tree = tx.tree(tx.load(root), Target{Thread: root}) }) || !tx.OK() {
			continue
		}
		for _, turn := range tree.NoteWaits() {
			tx.Exec(`UPDATE turns SET record = $1, waiting = $2 WHERE thread_id = $3 AND seq = $4`,
				tx.Encode(turn.Stored()), firstWait(turn), turn.ThreadID, turn.Seq)
			tx.Exec(`UPDATE events SET data = $1 WHERE thread_id = $2 AND seq =
				(SELECT max(seq) FROM events WHERE thread_id = $2 AND turn_seq = $3 AND name = $4)`,
				tx.Encode(turn.Lifecycle()), turn.ThreadID, turn.Seq, thread.TurnLifecycle)
		}
	}
}

func firstWait(turn *decide.Turn) any {
	if len(turn.WaitingFor) == 0 {
		return nil
	}
	return string(turn.WaitingFor[0].Kind)
}

// WaitCounts reads only an index.
func (s *Store) WaitCounts(ctx context.Context) ([]thread.WaitCount, error) {
	return Read(ctx, s, Tx.waitCounts)
}

func (tx Tx) waitCounts() []thread.WaitCount {
	counts := []thread.WaitCount{}
	var count thread.WaitCount
	for range tx.Query(`SELECT waiting, count(*) FROM turns WHERE waiting IS NOT NULL
		GROUP BY waiting ORDER BY waiting`).Each(&count.Kind, &count.Turns) {
		counts = append(counts, count)
	}
	return counts
}

// Summary returns a thread as a list shows it.
func (s *Store) Summary(ctx context.Context, id thread.ID) (thread.Summary, error) {
	return Read(ctx, s, func(tx Tx) thread.Summary {
		th := tx.Thread(id)
		summary := th.Summary()
		tx.AddWaits(&summary, th.Root())
		return summary
	})
}

// AddWaits completes a summary. A turn that cannot be read does not keep its thread from being listed.
func (tx Tx) AddWaits(summary *thread.Summary, root thread.ID) {
	if summary.LatestTurnStatus != thread.InProgress {
		return
	}
	var record []byte
	// The concatenation keeps the planners on the index of live turns.
	if tx.Query(`SELECT record FROM turns WHERE live_root = $1 AND id || '' = $2`, root, summary.LatestTurnID).
		Scan(&record) {
		var turn struct {
			WaitingFor []thread.Waiting `json:"waiting_for"`
		}
		tx.Tolerate(func() { tx.Decode(record, &turn, "turn %s", summary.LatestTurnID) })
		summary.WaitingFor = turn.WaitingFor
	}
}
