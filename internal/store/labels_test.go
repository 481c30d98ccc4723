package store_test

import (
	"encoding/json"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/search"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A thousand copies make one label too common to be looked up, and the migration more than one batch.
func TestThreadsFromBeforeLabelsAreFound(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		label := func(task, metadata string) thread.ID {
			id := f.newThread("/w")
			check(t, f.try(id, func(tx *decide.Tx) error {
				return errOf(tx.UpdateThread(id, thread.Patch{TaskID: &task, Metadata: json.RawMessage(metadata)}))
			}))
			return id
		}
		common, rare, db := label("common", `{"k":"v"}`), label("rare", `{"k":"v","nul":"\u0000"}`), f.db()
		db.Run(`WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 1000)
			INSERT INTO threads (id, archived, updated_at, record)
			SELECT 'a' || n, 0, 0, record FROM copies, threads WHERE id = $1`, common)
		db.Run(`INSERT INTO threads (id, archived, updated_at, record) VALUES ('damaged', 1, 0, $1)`, []byte("{"))
		db.Run(`DROP TABLE labels`)
		db.Run(`DELETE FROM format_versions WHERE version_id > 1`)
		check(t, f.reopen())

		all := thread.Matching(map[string]string{"k": "v"})
		for of, want := range map[store.Selection]thread.ID{
			{TaskID: "common"}: common, {TaskID: "rare", Metadata: all}: rare,
			{Metadata: thread.Matching(map[string]string{"nul": "\x00"})}: rare,
		} {
			for _, prefix := range []string{"", "thr"} {
				filter := search.Filter{Selection: of, IDPrefix: prefix}
				listed := must(search.Threads(t.Context(), f.Store, filter, store.Page{Limit: 1}))
				if len(listed.Values) != 1 || listed.Values[0].ID != want || prefix != "" && listed.Next != "" {
					t.Errorf("%v lists %v", filter, listed)
				}
			}
		}
	})
}
