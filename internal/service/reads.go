package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/notify/feed"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/search"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Thread returns a thread's settings.
func (s *Service) Thread(ctx context.Context, who Caller, id thread.ID) (thread.Thread, error) {
	return serve(ctx, s, who, toRead, id, func() (none thread.Thread, _ error) {
		th, err := s.store.Thread(ctx, id)
		if err != nil {
			return none, err
		}
		return th.Thread, nil
	})
}

// Summary returns a thread as a list shows it.
func (s *Service) Summary(ctx context.Context, who Caller, id thread.ID) (thread.Summary, error) {
	return serve(ctx, s, who, toRead, id, func() (thread.Summary, error) { return s.store.Summary(ctx, id) })
}

// Snapshot returns a thread as of one event.
func (s *Service) Snapshot(ctx context.Context, who Caller, id thread.ID, part store.Window) (thread.Snapshot, error) {
	return serve(ctx, s, who, toRead, id, func() (thread.Snapshot, error) { return s.store.Snapshot(ctx, id, part) })
}

// ThreadPage is a [store.Page] that is short by default.
type ThreadPage struct {
	Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"1000" doc:"The most that one page has."`
	Cursor string `query:"cursor" doc:"From the Link header of the page before."`
}

// Threads lists and searches threads, latest first.
func (s *Service) Threads(ctx context.Context, who Caller, page ThreadPage, filter search.Filter,
) (store.Listed[thread.Thread], error) {
	return survey(ctx, s, who, filter.Selection, func(seen store.Selection) (store.Listed[thread.Thread], error) {
		return search.Threads(ctx, s.store, who.within(seen, filter), store.Page(page))
	})
}

// Summaries is like [Service.Threads], and gives what a list shows of each.
func (s *Service) Summaries(ctx context.Context, who Caller, page ThreadPage, filter search.Filter, with search.Extras,
) (store.Listed[thread.Summary], error) {
	return survey(ctx, s, who, filter.Selection, func(seen store.Selection) (store.Listed[thread.Summary], error) {
		return search.Summaries(ctx, s.store, who.within(seen, filter), store.Page(page), with)
	})
}

// within is a caller's filter in the store's terms.
func (p Principal) within(seen store.Selection, filter search.Filter) search.Filter {
	filter.Selection, filter.IDs, filter.RootID = seen, p.alsoMarked(filter.IDs), p.alsoMarked(filter.RootID)
	return filter
}

// alsoMarked adds to a list of ids those under which the threads are stored if its owner chose them.
func (p Principal) alsoMarked(ids string) string {
	if ids == "" || p.mark == "" {
		return ids
	}
	return ids + "," + strings.ReplaceAll(ids, ",", p.mark+",") + p.mark
}

// InboxKinds narrows the inbox.
type InboxKinds struct {
	Kind string `query:"kind" doc:"Only these, with commas between: approval, user_input, tool_call or limit."`
}

var inboxKinds = []thread.RequestKind{
	thread.RequestApproval, thread.RequestUserInput, thread.RequestToolCall, thread.RequestLimit,
}

// Inbox lists the pending requests, oldest first.
func (s *Service) Inbox(ctx context.Context, who Caller, page store.Page, of store.Selection, only InboxKinds,
) (store.Listed[thread.InboxEntry], error) {
	return survey(ctx, s, who, of, func(seen store.Selection) (none store.Listed[thread.InboxEntry], _ error) {
		var kinds []thread.RequestKind
		for name := range strings.FieldsSeq(strings.ReplaceAll(only.Kind, ",", " ")) {
			if kinds = append(kinds, thread.RequestKind(name)); !slices.Contains(inboxKinds, thread.RequestKind(name)) {
				return none, invalid("kind %.80q is not one of %s", name, inboxKinds)
			}
		}
		return s.store.Inbox(ctx, seen, page, kinds...)
	})
}

// Operations lists the ledger, oldest first.
func (s *Service) Operations(ctx context.Context, who Caller, page store.Page, filter store.OperationFilter,
) (store.Listed[thread.Operation], error) {
	return serve(ctx, s, who, toAdminister, filter.Thread, func() (store.Listed[thread.Operation], error) {
		return s.store.Operations(ctx, filter, page)
	})
}

// Usage sums the tokens and cost of model calls.
func (s *Service) Usage(ctx context.Context, who Caller, query thread.UsageQuery) (thread.UsageReport, error) {
	query.Thread = cmp.Or(query.Thread, who.Thread)
	of := store.Selection{Owner: query.Owner}
	return survey(ctx, s, who, of, func(seen store.Selection) (thread.UsageReport, error) {
		if err := s.sees(ctx, who, query.Thread); err != nil {
			return thread.UsageReport{}, err
		}
		return s.store.Usage(ctx, seen, query)
	})
}

// Subscription gives events once and in order. Its reader must close it.
type Subscription = feed.Subscription

// Resumption is where a subscriber that comes back has got to. It wins over the cursor that it first asked for.
type Resumption struct {
	LastEventID *int64 `header:"Last-Event-ID" minimum:"0" maximum:"9007199254740991" doc:"Wins over the query."`
}

// Replay says which of a thread's stored events come first.
type Replay struct {
	Resumption
	Since int64 `query:"since_seq" minimum:"0" maximum:"9007199254740991" doc:"Replay the events after this one."`
	Limit *int  `query:"replay_limit" minimum:"0" maximum:"4096" doc:"Replay only the newest so many."`
}

// Events subscribes to a thread's events.
func (s *Service) Events(ctx context.Context, who Caller, id thread.ID, from Replay) (*Subscription, error) {
	return serve(ctx, s, who, toRead, id, func() (*Subscription, error) {
		after, err := s.store.ReplayFrom(ctx, id, thread.Seq(*cmp.Or(from.LastEventID, &from.Since)), from.Limit)
		if err != nil {
			return nil, err
		}
		return s.worker.Feed.Subscribe(s.store, id, int64(after)), nil
	})
}

// FeedStart says where in the events of all threads to begin.
type FeedStart struct {
	Resumption
	Cursor int64 `query:"cursor" minimum:"0" maximum:"9007199254740991" doc:"The id of the last frame seen."`
	Live   bool  `query:"live" doc:"Begin at the end of the feed, in place of the cursor."`
}

// AllEvents subscribes to many threads' events but deltas.
func (s *Service) AllEvents(ctx context.Context, who Caller, from FeedStart, of store.Selection,
) (*Subscription, error) {
	return survey(ctx, s, who, of, func(seen store.Selection) (_ *Subscription, err error) {
		var last store.Position
		// To find the end, PostgreSQL must first number all that it has not.
		if from.Live || *cmp.Or(from.LastEventID, &from.Cursor) > 0 {
			if last, err = s.store.LastPosition(ctx); err != nil {
				return nil, err
			}
		}
		if from.Live {
			from.Cursor = int64(last)
		}
		cursor := *cmp.Or(from.LastEventID, &from.Cursor)
		if cursor > int64(last) {
			return nil, invalid("cursor %d is past the end of the feed, which is at %d", cursor, last)
		}
		return s.worker.Feed.SubscribeAll(s.store, seen, cursor), nil
	})
}
