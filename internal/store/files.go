package store

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	changesOf = ` FROM file_changes WHERE thread_id = $1 AND turn_seq = $2`
	// maxListedChanges bounds the changes of one diff or undo. Those up to inlineBytes are read with the list.
	maxListedChanges, inlineBytes = 300_000, 256
)

// ChangedFile is a path that some turns changed.
type ChangedFile struct {
	Path string
	// Reversals load the changes, oldest first. Each may be as large as the file.
	Reversals []func() (json.RawMessage, error)
}

// DroppedFiles lists, in order of path, what a branch's dropped turns and their children changed.
func (s *Store) DroppedFiles(ctx context.Context, b Branch) ([]ChangedFile, error) {
	return Read(ctx, s, func(tx Tx) []ChangedFile { return s.changedBy(ctx, tx, b.dropped) })
}

// ChangedFiles is DroppedFiles for one of a root thread's turns, or else all.
func (s *Store) ChangedFiles(ctx context.Context, id thread.ID, only thread.TurnID) ([]ChangedFile, error) {
	return Read(ctx, s, func(tx Tx) []ChangedFile {
		if only != "" {
			turn, _ := tx.findTurn(tx.Spans(id), only)
			return s.changedBy(ctx, tx, []itemKey{{turn.ThreadID, turn.Seq}})
		}
		var turns []itemKey
		for _, span := range tx.Spans(id) {
			for _, seq := range db.Column[thread.Seq](tx.Tx, `SELECT DISTINCT turn_seq FROM file_changes
				WHERE thread_id = $1 AND turn_seq <= $2 ORDER BY turn_seq DESC`, span.Thread, span.LastTurn) {
				turns = append(turns, itemKey{span.Thread, seq})
			}
		}
		return s.changedBy(ctx, tx, turns)
	})
}

// changedBy takes the newest turn first.
func (s *Store) changedBy(ctx context.Context, tx Tx, turns []itemKey) []ChangedFile {
	byPath, count := map[string]ChangedFile{}, 0
	var n int64
	var path, inline []byte
	for _, turn := range slices.Backward(turns) {
		for range tx.Query(`SELECT n, path, CASE WHEN length(reversal) <= $3 THEN reversal END`+changesOf+
			` ORDER BY n`, turn.thread, turn.seq, inlineBytes).Each(&n, &path, &inline) {
			if count++; count > maxListedChanges {
				break
			}
			name := string(path)
			byPath[name] = ChangedFile{name, append(byPath[name].Reversals, s.reversal(ctx, turn, n, inline))}
		}
	}
	if count > maxListedChanges {
		tx.Fail(thread.Errorf(thread.CodeConflict,
			"these turns made more than %d changes to files: take fewer turns at a time", maxListedChanges))
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b ChangedFile) int { return cmp.Compare(a.Path, b.Path) })
}

func (s *Store) reversal(ctx context.Context, turn itemKey, n int64, inline []byte) func() (json.RawMessage, error) {
	if len(inline) > 0 {
		inline = slices.Clone(inline)
		return func() (json.RawMessage, error) { return inline, nil }
	}
	return func() (json.RawMessage, error) {
		return Read(ctx, s, func(tx Tx) (reversal []byte) {
			if !tx.Query(`SELECT reversal`+changesOf+` AND n = $3`, turn.thread, turn.seq, n).Scan(&reversal) {
				tx.Fail(decide.NotFound("thread", turn.thread))
			}
			return reversal
		})
	}
}

// ChangedPaths lists, in order, up to limit of the files that a root thread's turns have changed.
func (s *Store) ChangedPaths(ctx context.Context, id thread.ID, limit int) ([]string, error) {
	return Read(ctx, s, func(tx Tx) (paths []string) {
		for _, span := range tx.Spans(id) {
			for _, path := range db.Column[[]byte](tx.Tx, `SELECT DISTINCT path FROM file_changes
				WHERE thread_id = $1 AND turn_seq <= $2 LIMIT $3`, span.Thread, span.LastTurn, limit) {
				if len(paths) < limit && !strings.HasSuffix(string(path), "/") {
					paths = append(paths, string(path))
				}
			}
		}
		slices.Sort(paths)
		return slices.Compact(paths)
	})
}

// Noted is what is known of a [decide.FileChange] that can be withdrawn.
type Noted struct {
	Stands bool
	// Environment is that of its turn.
	Environment *decide.Environment
}

// Noted looks for what a root turn has recorded under a name.
func (s *Store) Noted(ctx context.Context, root thread.ID, turn thread.Seq, call thread.ItemID) (Noted, error) {
	return Read(ctx, s, func(tx Tx) (noted Noted) {
		if noted.Stands = tx.Exists(`SELECT 1`+changesOf+` AND item_id = $3`, root, turn, call); noted.Stands {
			noted.Environment = tx.Thread(root).Environment
			for turn := range tx.Turns(`thread_id = $1 AND seq = $2`, root, turn) {
				noted.Environment = cmp.Or(turn.Environment, noted.Environment)
			}
		}
		return noted
	})
}

// Deleted picks the threads that do not exist.
func (s *Store) Deleted(ctx context.Context, ids []thread.ID) ([]thread.ID, error) {
	return db.Read(ctx, s.db, func(tx *db.Tx) []thread.ID {
		return db.Column[thread.ID](tx, `SELECT value FROM `+
			tx.Pick(`json_each($1)`, `json_array_elements_text(CAST(CAST($1 AS TEXT) AS json))`)+
			` AS asked WHERE NOT EXISTS (SELECT 1 FROM threads t WHERE t.id = asked.value)`,
			string(rawjson.Of(append([]thread.ID{}, ids...))))
	})
}
