package store

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A label is what a root thread can be found by: its task_id, or a key of its metadata with one value. It is
// a hash, so any text of any length fits an index.
type label int64

// fewThreads is how many a read would rather look up by id than come across in its own order.
const fewThreads = 1000

func labelOf(name, value string) label {
	hash := sha256.Sum256(fmt.Appendf(nil, "%q%s", name, value))
	return label(binary.BigEndian.Uint64(hash[:]))
}

func taskLabel(id string) label { return labelOf("task_id", id) }

func metadataLabel(key, value string) label { return labelOf("metadata."+key, value) }

// labelsOf has a label for each value in the metadata that a query can spell, and for each such member of a list.
func labelsOf(taskID string, metadata json.RawMessage) (labels []label) {
	if taskID != "" {
		labels = append(labels, taskLabel(taskID))
	}
	for _, field := range rawjson.Read(metadata) {
		key, value := field.Name, field.Value
		members := []json.RawMessage{value}
		if value[0] == '[' {
			members = rawjson.As[[]json.RawMessage](value)
		}
		for _, member := range members {
			switch member[0] {
			case '{', '[', 'n':
			case '"':
				labels = append(labels, metadataLabel(key, rawjson.As[string](member)))
			default:
				labels = append(labels, metadataLabel(key, string(member)))
			}
		}
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

// members is a query for those of the JSON array in a placeholder, as the column value.
func (tx Tx) members(placeholder string) string {
	return fmt.Sprintf(tx.Pick(`SELECT value FROM json_each(%s)`,
		`SELECT value FROM json_array_elements_text(%s::text::json)`), placeholder)
}

// IsMember follows a column, to test that it is in the JSON array in a placeholder.
func (tx Tx) IsMember(placeholder string) string {
	return fmt.Sprintf(tx.Pick(` IN (%s)`, ` = ANY (ARRAY(%s))`), tx.members(placeholder))
}

func (tx Tx) addLabels(th thread.Thread) {
	if labels := labelsOf(th.TaskID, th.Metadata); len(labels) > 0 && th.ParentThreadID == "" {
		tx.Exec(`INSERT INTO labels (label, thread_id) SELECT CAST(value AS BIGINT), $1 FROM (`+tx.members(`$2`)+
			`) AS given WHERE TRUE ON CONFLICT DO NOTHING`, th.ID, string(rawjson.Of(labels)))
	}
}

// saveLabels goes by the events, so a step that changes no label pays nothing.
func (tx Tx) saveLabels(changes *decide.Changes) {
	for _, e := range changes.Events {
		p, ok := e.Payload.(*thread.ThreadPayload)
		switch {
		case !ok || e.ThreadID != changes.Root:
		case p.Changes == nil:
			tx.addLabels(p.Thread)
		case p.Changes.TaskID != nil || p.Changes.Metadata != nil:
			tx.Exec(`DELETE FROM labels WHERE thread_id = $1`, e.ThreadID)
			tx.addLabels(p.Thread)
		}
	}
}

// addLabelsTable also labels the threads that are there. One whose record is unreadable gets none.
func (tx Tx) addLabelsTable() {
	order := tx.Pick(``, ` COLLATE "C"`)
	tx.Script(`CREATE TABLE IF NOT EXISTS labels (
			label BIGINT NOT NULL, thread_id TEXT` + order + ` NOT NULL, PRIMARY KEY (label, thread_id))` +
		tx.Pick(` WITHOUT ROWID`, ``) + `;
		CREATE INDEX IF NOT EXISTS labels_by_thread ON labels (thread_id);
		CREATE INDEX IF NOT EXISTS threads_by_root ON threads (root_id` + order + `) WHERE root_id IS NOT NULL;
		CREATE INDEX IF NOT EXISTS usage_by_thread ON usage_thread_hours (part, hour)`)
	for last, more := thread.ID(""), true; more && tx.OK(); {
		var record []byte
		var found []thread.Thread
		for range tx.Query(`SELECT id, record FROM threads WHERE id > $1 AND parent_id IS NULL ORDER BY id LIMIT 256`,
			last).Each(&last, &record) {
			th := rawjson.As[struct {
				TaskID   string          `json:"task_id"`
				Metadata json.RawMessage `json:"metadata"`
			}](record)
			found = append(found, thread.Thread{ID: last, TaskID: th.TaskID, Metadata: th.Metadata})
		}
		for _, th := range found {
			tx.addLabels(th)
		}
		more = len(found) > 0
	}
}

// labels are in order, so that one selection always makes the same statement and arguments.
func (s Selection) labels() (labels []label) {
	if s.TaskID != "" {
		labels = append(labels, taskLabel(s.TaskID))
	}
	for key, value := range s.Metadata.Pairs() {
		labels = append(labels, metadataLabel(key, value))
	}
	slices.Sort(labels)
	return labels
}

// Labelled reports whether it picks by task_id or metadata.
func (s Selection) Labelled() bool { return s.TaskID != "" || s.Metadata != thread.Match{} }

// Plan returns the same selection, which names its threads outright if one of its labels is on few. Where each is
// on many, a read in its own order soon has enough. Neither database could tell the two cases apart.
func (s Selection) Plan(tx Tx) Selection {
	for _, label := range s.labels() {
		ids := db.Column[thread.ID](tx.Tx, `SELECT thread_id FROM labels WHERE label = $1
			UNION ALL SELECT id FROM labels CROSS JOIN threads WHERE label = $1 AND root_id = thread_id LIMIT $2`,
			int64(label), fewThreads+1)
		if len(ids) <= fewThreads {
			s.among.ids = string(rawjson.Of(append([]thread.ID{}, ids...)))
			s.among.test = tx.IsMember(`%s`)
			break
		}
	}
	return s
}

// candidates are all the threads that a selection may pick, as JSON, and the format of a test for one of them.
type candidates struct{ ids, test string }

// whereLabelled is the part of [Selection.Where] that is about labels.
func (s Selection) whereLabelled(column string, bind func(any) string) (sql string) {
	if s.among.ids != "" {
		sql = ` AND ` + column + fmt.Sprintf(s.among.test, bind(s.among.ids))
	}
	for _, label := range s.labels() {
		// Unlike EXISTS, this is not made into a join, which would give up the read's own order.
		sql += ` AND (SELECT 1 FROM labels WHERE label = ` + bind(int64(label)) + ` AND labels.thread_id =
			(SELECT coalesce(picked.root_id, picked.id) FROM threads picked
				WHERE picked.id = ` + column + `)) IS NOT NULL`
	}
	return sql
}
