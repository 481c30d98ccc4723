package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// maxPageBytes ends a page early: a thousand threads may hold gigabytes of prompts.
const maxPageBytes = 8 << 20

// Page asks for part of a list.
type Page struct {
	Limit int `query:"limit" default:"1000" minimum:"1" maximum:"1000" doc:"The most that one page has."`
	// Cursor is the Next of the part before, or empty for the first.
	Cursor string `query:"cursor" doc:"From the Link header of the page before."`
}

// Listed is part of a list. Next is empty if it is the last.
type Listed[T any] struct {
	Values []T
	Next   string
}

// Parts is for those who do not know T.
func (l Listed[T]) Parts() (values any, next string) { return l.Values, l.Next }

// Listing is a query that can be read a page at a time. Its first columns are a sort key, which is a number and an
// id to break ties, and then a record. $1 and $2 are the key to go on from.
type Listing struct {
	SQL  string
	Args []any
	// Start is the number to begin from.
	Start int64
	// More takes any further columns.
	More []any
	// Skip, if set, leaves out records by what no column says.
	Skip func(record []byte) bool
}

// List reads a page, and makes a value of each row.
func List[T any](tx Tx, l Listing, page Page, value func(id string, record []byte) T) Listed[T] {
	number, id := l.Start, ""
	if page.Cursor != "" {
		digits, rest, found := strings.Cut(page.Cursor, "-")
		n, err := strconv.ParseInt(digits, 10, 64)
		if number, id = n, rest; err != nil || !found {
			tx.Refuse(thread.CodeInvalid, "cursor %.80q is not one that this list gave", page.Cursor)
		}
	}
	// PostgreSQL sends all that a query finds, so one that skips rows asks for some at a time.
	const skippingRows = 256
	most := page.Limit + 1
	if l.Skip != nil {
		most = max(most, skippingRows)
	}
	sql := fmt.Sprintf("%s LIMIT $%d", l.SQL, len(l.Args)+3)
	listed, size, lastNumber, lastID := Listed[T]{Values: []T{}}, 0, number, id
	var record []byte
	for found := most; found == most && listed.Next == ""; {
		found = 0
		query := tx.Query(sql, slices.Concat([]any{number, id}, l.Args, []any{most})...)
		for range query.Each(append([]any{&number, &id, &record}, l.More...)...) {
			if found++; l.Skip != nil && l.Skip(record) {
				continue
			}
			if len(listed.Values) == page.Limit || size >= maxPageBytes {
				listed.Next = fmt.Sprintf("%d-%s", lastNumber, lastID)
				break
			}
			listed.Values, size = append(listed.Values, value(id, record)), size+len(record)
			lastNumber, lastID = number, id
		}
	}
	return listed
}

// Inbox lists the pending requests of some threads, oldest first. With kinds, it lists only those.
func (s *Store) Inbox(ctx context.Context, of Selection, page Page, kinds ...thread.RequestKind,
) (Listed[thread.InboxEntry], error) {
	return Read(ctx, s, func(tx Tx) Listed[thread.InboxEntry] {
		var owner thread.OwnerID
		pending := Listing{More: []any{&owner}}
		if len(kinds) > 0 {
			pending.Skip = func(record []byte) bool {
				var r decide.Request
				tx.Decode(record, &r, "a request")
				return !slices.Contains(kinds, r.Entry().Kind)
			}
		}
		pending.SQL = `SELECT pending_at, id, record, COALESCE(owner_id, '') FROM requests
			WHERE pending_at IS NOT NULL AND (pending_at, id) > ($1, $2)` +
			of.Plan(tx).Where("requests.thread_id", 3, &pending.Args) + ` ORDER BY pending_at, id`
		return List(tx, pending, page, func(id string, record []byte) thread.InboxEntry {
			var r decide.Request
			tx.Decode(record, &r, "request %s", id)
			r.Owner = owner
			return r.Entry()
		})
	})
}

// OperationFilter picks operations. An empty field picks all.
type OperationFilter struct {
	Workspace string                 `query:"workspace" doc:"Only those of this workspace."`
	Thread    thread.ID              `query:"thread_id" doc:"Only those of this thread."`
	Status    thread.OperationStatus `query:"status" enum:"prepared,leased,completed,failed" doc:"Only these."`
	Claimable bool                   `query:"claimable" doc:"Only those that could be leased now."`
}

// Operations lists the ledger, oldest first.
func (s *Store) Operations(ctx context.Context, filter OperationFilter, page Page) (Listed[thread.Operation], error) {
	return Read(ctx, s, func(tx Tx) Listed[thread.Operation] {
		l := Listing{
			SQL: `SELECT n, '', record FROM operations WHERE n > $1 AND $2 = ''
				AND $3 IN ('', workspace) AND $4 IN ('', thread_id) AND $5 IN ('', status)`,
			Args: []any{filter.Workspace, filter.Thread, filter.Status},
		}
		if filter.Claimable {
			l.SQL += ` AND claimable_at IS NOT NULL AND claimable_at <= $6`
			l.Args = append(l.Args, tx.Now().UnixMilli())
		}
		l.SQL += ` ORDER BY n`
		return List(tx, l, page, func(_ string, record []byte) (op thread.Operation) {
			tx.Decode(record, &op, "an operation")
			return op
		})
	})
}
