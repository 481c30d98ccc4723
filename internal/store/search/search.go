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
}

// Threads lists threads, latest first.
func Threads(ctx context.Context, s *store.Store, f Filter, page store.Page) (store.Listed[thread.Thread], error) {
	terms := catchUp(ctx, s, f.Search)
	return store.Read(ctx, s, func(tx store.Tx) store.Listed[thread.Thread] {
		return store.List(tx, f.listing(tx, terms, new(int64)), page, func(id string, record []byte) thread.Thread {
			return tx.DecodeThread(thread.ID(id), record).Thread
		})
	})
}

// Summaries is [Threads] in short. Each has the part of a message that matched, unless only its labels did.
func Summaries(ctx context.Context, s *store.Store, f Filter, page store.Page) (store.Listed[thread.Summary], error) {
	terms := catchUp(ctx, s, f.Search)
	return store.Read(ctx, s, func(tx store.Tx) store.Listed[thread.Summary] {
		var document int64
		var documents []int64
		var roots []thread.ID
		listed := store.List(tx, f.listing(tx, terms, &document), page, func(id string, record []byte) thread.Summary {
			th := tx.DecodeThread(thread.ID(id), record)
			documents, roots = append(documents, document), append(roots, th.Root())
			return th.Summary()
		})
		for i, document := range documents {
			listed.Values[i].Match = match(tx, document, terms)
			tx.AddWaits(&listed.Values[i], roots[i])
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
	updated := `updated_at`
	if f.IDPrefix != "" {
		// "+ 0" keeps both planners on the primary key.
		l.SQL += fmt.Sprintf(` id >= $%d AND id < $%d AND`, len(l.Args)+3, len(l.Args)+4)
		updated, l.Args = `updated_at + 0`, append(l.Args, f.IDPrefix, f.IDPrefix+string(unicode.MaxRune))
	}
	l.SQL += ` (` + updated + `, id) < ($1, $2)` + f.Plan(tx).Where("threads.id", 3, &l.Args)
	if f.ArchivedOnly {
		l.SQL += ` AND archived = 1`
	} else if !f.IncludeArchived {
		l.SQL += ` AND archived = 0`
	}
	if !f.IncludeChildren {
		l.SQL += ` AND parent_id IS NULL`
	}
	l.SQL += ` ORDER BY ` + updated + ` DESC, id DESC`
	return l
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

func match(tx store.Tx, document int64, terms []term) string {
	if document == 0 {
		return ""
	}
	const its = `(thread_id, seq) = (SELECT thread_id, turn_seq FROM search_documents WHERE n = $1)`
	for _, turn := range endedTurns(tx, its, document) {
		turn.ItemIDs = turn.ItemIDs[:min(len(turn.ItemIDs), snippetItems)]
		for _, text := range said(tx, turn) {
			if found := snippet(text, terms); found != "" {
				return found
			}
		}
	}
	return ""
}
