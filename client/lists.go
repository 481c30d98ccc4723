package client

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Selection picks the threads that match all its fields, with their children. Its zero value picks all.
type Selection struct {
	Owner    thread.OwnerID `query:"owner"`
	TaskID   string         `query:"task_id"`
	Metadata thread.Match   `query:"metadata"`
}

// ThreadFilter picks threads. Its zero value picks all but the archived ones and
// those of child agents.
type ThreadFilter struct {
	// Owner, TaskID and Metadata are as in a [Selection].
	Owner    thread.OwnerID `query:"owner"`
	TaskID   string         `query:"task_id"`
	Metadata thread.Match   `query:"metadata"`
	// Search is words that one turn, or the title, must all have.
	Search string `query:"search"`
	// IDPrefix is the start of the id.
	IDPrefix        string `query:"id_prefix"`
	IncludeArchived bool   `query:"include_archived"`
	ArchivedOnly    bool   `query:"archived_only"`
	IncludeChildren bool   `query:"include_children"`
	// IDs names the only threads to list, with commas between.
	IDs string `query:"ids"`
	// RootThreadID picks the child agents, at any depth, of that root thread.
	RootThreadID thread.ID `query:"root_thread_id"`
	// Status is that of a thread's latest turn.
	Status thread.Status `query:"latest_turn_status"`
	// EndedSince picks the idle threads in which a turn has ended since then.
	EndedSince time.Time `query:"ended_since"`
	// WithTurn has [Client.Summaries] fill in each LatestTurn. [Client.Threads] ignores it.
	WithTurn bool `query:"with_turn"`
	// PageSize is how many threads one request fetches: 50 if it is zero.
	PageSize int `query:"limit"`
}

// Threads yields threads, latest first, and fetches each page when it is
// reached. An error ends the sequence.
func (c *Client) Threads(ctx context.Context, filter ThreadFilter) iter.Seq2[thread.Thread, error] {
	filter.WithTurn = false
	return list[thread.Thread](ctx, c, "/v1/threads", encode(filter))
}

// Summaries is like [Client.Threads], and yields what a list of threads shows.
func (c *Client) Summaries(ctx context.Context, filter ThreadFilter) iter.Seq2[thread.Summary, error] {
	return list[thread.Summary](ctx, c, "/v1/threads/summary", encode(filter))
}

// Inbox returns every pending request, oldest first.
func (c *Client) Inbox(ctx context.Context) ([]thread.InboxEntry, error) {
	return c.InboxOf(ctx, Selection{})
}

// InboxOf is [Client.Inbox] for some threads and, if any are given, some kinds of request.
func (c *Client) InboxOf(ctx context.Context, of Selection, kinds ...thread.RequestKind) ([]thread.InboxEntry, error) {
	all, query := []thread.InboxEntry{}, encode(of)
	if len(kinds) > 0 {
		query = cmp.Or(query, "?") + "&kind="
		for _, kind := range kinds {
			query += url.QueryEscape(string(kind)) + ","
		}
	}
	for entry, err := range list[thread.InboxEntry](ctx, c, "/v1/inbox", query) {
		if err != nil {
			return nil, err
		}
		all = append(all, entry)
	}
	return all, nil
}

// OperationFilter picks operations. A field that is zero picks all.
type OperationFilter struct {
	Workspace string                 `query:"workspace"`
	ThreadID  thread.ID              `query:"thread_id"`
	Status    thread.OperationStatus `query:"status"`
	// Claimable picks those that could be leased now.
	Claimable bool `query:"claimable"`
}

// Operations yields the operation ledger, oldest first. An error ends the sequence.
func (c *Client) Operations(ctx context.Context, filter OperationFilter) iter.Seq2[thread.Operation, error] {
	return list[thread.Operation](ctx, c, "/v1/operations", encode(filter))
}

var nextPage = text.Lazy(`<[^>?]*(\?[^>]*)>; rel="next"`)

// list follows a route's pages. It takes only the query from a link, since a
// proxy may have changed the path.
func list[T any](ctx context.Context, c *Client, path, first string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		for query := first; ; {
			var page []T
			header, err := c.call(ctx, request{method: http.MethodGet, path: path + query}, &page)
			if err != nil {
				yield(none, err)
				return
			}
			for _, value := range page {
				if !yield(value, nil) {
					return
				}
			}
			next := nextPage().FindStringSubmatch(header.Get("Link"))
			if next == nil {
				return
			}
			if next[1] == query {
				yield(none, fmt.Errorf("a page of %s links to itself: a proxy may be dropping the query", path))
				return
			}
			query = next[1]
		}
	}
}

// encode makes a query of a struct's fields, by their tags. It leaves zero values out.
func encode(filter any) string {
	query := url.Values{}
	for field, value := range reflect.ValueOf(filter).Fields() {
		name := field.Tag.Get("query")
		switch given := value.Interface().(type) {
		case time.Time:
			if !given.IsZero() {
				query.Set(name, given.UTC().Format(time.RFC3339Nano))
			}
		case thread.Match:
			for key, text := range given.Pairs() {
				query.Set(name+"."+key, text)
			}
		default:
			if !value.IsZero() {
				query.Set(name, fmt.Sprint(given))
			}
		}
	}
	return strings.TrimSuffix("?"+query.Encode(), "?")
}
