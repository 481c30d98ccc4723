// Package search finds threads, by what they are and by their words. Its index is written behind the turns, and can
// be rebuilt from the rest of the store.
package search

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// maxHits is how many of the newest matching documents a search looks at.
	maxHits = "5000"
	// indexWait bounds a search's wait for the index to catch up.
	indexWait = 2 * time.Second
	// snippetItems is how far into a turn a snippet is looked for.
	snippetItems = 64
)

// Filter picks threads. The zero value picks roots that are not archived.
type Filter struct {
	store.Selection
	IncludeArchived bool   `query:"include_archived" doc:"List the archived threads too."`
	ArchivedOnly    bool   `query:"archived_only" doc:"List only the archived threads."`
	IncludeChildren bool   `query:"include_children" doc:"List the threads of child agents too."`
	IDPrefix        string `query:"id_prefix" doc:"The start of the id."`
	Search          string `query:"search" doc:"Words that the title or one turn must all have, or begin with."`
	IDs             string `query:"ids" doc:"Only these threads, with commas between their ids."`
	RootID          string `query:"root_thread_id" doc:"Only the child agents, at any depth, of this root thread."`

	// Status picks the threads whose latest turn has it.
	Status thread.Status `query:"latest_turn_status" enum:"in_progress,completed,failed,interrupted,canceled"`
	// EndedSince leaves out a thread that is at work again.
	EndedSince time.Time `query:"ended_since" doc:"Only idle threads in which a turn has ended since this time."`
}

// Extras asks for the parts of a summary that take more reading.
type Extras struct {
	Turn bool `query:"with_turn" doc:"Give each summary its latest_turn."`
}

// Threads lists threads, latest first.
func Threads(ctx context.Context, s *store.Store, f Filter, page store.Page) (store.Listed[thread.Thread], error) {
	return find(ctx, s, f, page, func(_ store.Tx, h hit) thread.Thread { return h.Thread.Thread })
}

// Summaries is [Threads] in short. Each has the part of a message that matched, unless only its labels did.
func Summaries(ctx context.Context, s *store.Store, f Filter, page store.Page, with Extras,
) (store.Listed[thread.Summary], error) {
	return find(ctx, s, f, page, func(tx store.Tx, h hit) thread.Summary {
		summary := h.Summary()
		summary.Match, summary.MatchItemID = match(tx, h.document, h.terms)
		if tx.AddWaits(&summary, h.Root()); with.Turn {
			tx.AddTurn(&summary)
		}
		return summary
	})
}

// hit is a thread that a filter has picked, and the document in which it has the terms.
type hit struct {
	*decide.Thread
	document int64
	terms    []term
}

func find[T any](ctx context.Context, s *store.Store, f Filter, page store.Page, show func(store.Tx, hit) T,
) (store.Listed[T], error) {
	terms := catchUp(ctx, s, f.Search)
	return store.Read(ctx, s, func(tx store.Tx) store.Listed[T] {
		var document int64
		found := store.List(tx, f.listing(tx, terms, &document), page, func(id string, record []byte) hit {
			return hit{tx.DecodeThread(thread.ID(id), record), document, terms}
		})
		listed := store.Listed[T]{Values: make([]T, 0, len(found.Values)), Next: found.Next}
		for _, h := range found.Values {
			// The database tells a status only roughly.
			if tx.OK() && (f.Status == "" || f.Status == h.LatestStatus) {
				listed.Values = append(listed.Values, show(tx, h))
			}
		}
		return listed
	})
}

// catchUp returns a search's terms, and lets it find what has just been said. If that fails or takes long, the search
// goes on with the index as it is.
func catchUp(ctx context.Context, s *store.Store, search string) []term {
	terms := parseQuery(search)
	if len(terms) > 0 {
		ctx, cancel := context.WithTimeout(ctx, indexWait)
		defer cancel()
		_ = Index(ctx, s)
	}
	return terms
}

// listing scans into document the newest turn of each thread that matches, or zero.
func (f Filter) listing(tx store.Tx, terms []term, document *int64) store.Listing {
	l := store.Listing{SQL: `SELECT updated_at, id, record, 0 FROM threads WHERE`, Start: math.MaxInt64}
	if l.More = []any{document}; len(terms) > 0 {
		l.SQL = hits(tx) + ` SELECT updated_at, id, record, document FROM best CROSS JOIN threads WHERE id = found AND`
		l.Args = []any{indexQuery(tx, ownersPrefix(f.Owner), terms)}
	}
	bind := func(value any) string {
		l.Args = append(l.Args, value)
		return fmt.Sprintf("$%d", len(l.Args)+2)
	}
	updated := `updated_at`
	if byID := f.byID(tx, bind); byID != "" {
		// "+ 0" keeps both planners on the primary key.
		l.SQL, updated = l.SQL+byID, `updated_at + 0`
	}
	l.SQL += ` (` + updated + `, id) < ($1, $2)` + f.Plan(tx).Where("threads.id", 3, &l.Args)
	if f.Status.Settled() && f.Status != "" {
		l.SQL += ` AND ` + tx.RecordHolds(bind(fmt.Appendf(nil, `"latest_status":%q`, f.Status)))
	}
	if !f.EndedSince.IsZero() {
		// A change of settings also updates a thread, and a fork has turns that did not end in it.
		since := bind(f.EndedSince.UnixMilli())
		l.SQL += ` AND ` + updated + ` >= ` + since + `
			AND (SELECT 1 FROM turns WHERE live_root = threads.id` + tx.Pick(``, ` COLLATE "default"`) + `
				LIMIT 1) IS NULL
			AND (SELECT at FROM events WHERE thread_id = threads.id AND name = ` + bind(thread.TurnCompleted) + `
				ORDER BY seq DESC LIMIT 1) >= ` + since
	}
	if f.ArchivedOnly {
		l.SQL += ` AND archived = 1`
	} else if !f.IncludeArchived {
		l.SQL += ` AND archived = 0`
	}
	if !f.IncludeChildren && f.RootID == "" {
		l.SQL += ` AND parent_id IS NULL`
	}
	l.SQL += ` ORDER BY ` + updated + ` DESC, id DESC`
	return l
}

// byID returns the conditions that name a few threads, each before AND.
func (f Filter) byID(tx store.Tx, bind func(any) string) (sql string) {
	if f.IDPrefix != "" {
		sql += ` id >= ` + bind(f.IDPrefix) + ` AND id < ` + bind(f.IDPrefix+string(unicode.MaxRune)) + ` AND`
	}
	if f.IDs != "" {
		sql += ` id` + tx.IsMember(bind(string(rawjson.Of(strings.Split(f.IDs, ","))))) + ` AND`
	}
	if f.RootID != "" {
		sql += ` root_id` + tx.IsMember(bind(string(rawjson.Of(strings.Split(f.RootID, ","))))) + ` AND`
	}
	if f.Status == thread.InProgress {
		const live = `SELECT thread_id FROM turns WHERE live_root > ''`
		sql += ` id` + tx.Pick(` IN (`+live+`)`, ` = ANY (ARRAY(`+live+`))`) + ` AND`
	}
	return sql
}

// hits names each thread with a document that matches $3, and that document. A turn also counts for the forks that
// share it.
func hits(tx store.Tx) string {
	newest := tx.Pick(`SELECT rowid FROM search_words WHERE search_words MATCH $3 ORDER BY rowid DESC`,
		`SELECT n FROM search_documents WHERE words @@ $3::text::tsquery ORDER BY n + 0 DESC`)
	return `WITH RECURSIVE hits (found, own_turn, document) AS (
			SELECT thread_id, turn_seq, n FROM search_documents WHERE n IN (` + newest + ` LIMIT ` + maxHits + `)
			UNION ALL SELECT f.thread_id, CAST(1 AS BIGINT), document FROM hits
			JOIN forks f ON f.source_id = found AND own_turn BETWEEN 1 AND f.last_turn),
		best AS (SELECT found, max(CASE own_turn WHEN 0 THEN 0 ELSE document END) AS document FROM hits GROUP BY found)`
}

// indexQuery asks the database's full-text index for all the terms.
func indexQuery(tx store.Tx, prefix string, terms []term) string {
	parts := make([]string, len(terms))
	for i, term := range terms {
		if parts[i] = fmt.Sprintf(tx.Pick(`"%s"`, `'%s'`), prefix+string(term)); term.isPrefix() {
			parts[i] += tx.Pick(`*`, `:*`)
		}
	}
	return strings.Join(parts, tx.Pick(" ", " & "))
}

func match(tx store.Tx, document int64, terms []term) (string, thread.ItemID) {
	if document == 0 {
		return "", ""
	}
	const its = `(thread_id, seq) = (SELECT thread_id, turn_seq FROM search_documents WHERE n = $1)`
	for _, turn := range endedTurns(tx, its, document) {
		turn.ItemIDs = turn.ItemIDs[:min(len(turn.ItemIDs), snippetItems)]
		for _, item := range messages(tx, turn) {
			if found := snippet(item.Detail, terms); found != "" {
				return found, item.ID
			}
		}
	}
	return "", ""
}
