package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/sse"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

// steadyAfter tells a quiet stream from one that never worked.
const steadyAfter = 2 * time.Second

// Events yields a thread's events after a cursor, old ones and then live ones,
// each once and in order. It reconnects from the last event that it yielded.
// Unless the caller stops first, the last pair holds the error that ended it.
func (c *Client) Events(ctx context.Context, id thread.ID, after thread.Seq) iter.Seq2[thread.Event, error] {
	return func(yield func(thread.Event, error) bool) {
		for e, err := range c.follow(ctx, threadPath(id)+"/events?since_seq=", Cursor(after)) {
			if !yield(e.Event, err) {
				return
			}
		}
	}
}

// Cursor is a place in the events of all threads. Zero is their start.
type Cursor int64

// FeedEvent is an event of any thread, with the cursor from which to go on.
type FeedEvent struct {
	Cursor Cursor
	Event  thread.Event
}

// AllEvents is like [Client.Events] for all threads at once, without deltas. A
// program that stores its cursor misses nothing across its own restarts.
func (c *Client) AllEvents(ctx context.Context, after Cursor) iter.Seq2[FeedEvent, error] {
	return c.EventsOf(ctx, Selection{}, after)
}

// EventsOf is [Client.AllEvents] for some threads.
func (c *Client) EventsOf(ctx context.Context, of Selection, after Cursor) iter.Seq2[FeedEvent, error] {
	query := "?"
	if picks := encode(of); picks != "" {
		query = picks + "&"
	}
	return c.follow(ctx, "/v1/events"+query+"cursor=", after)
}

// follow reads a stream, whose path lacks only the cursor's value, over as many connections as it takes.
func (c *Client) follow(ctx context.Context, path string, after Cursor) iter.Seq2[FeedEvent, error] {
	return func(yield func(FeedEvent, error) bool) {
		cursor := after
		err := c.repeat(ctx, func() error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			// A connection that has gone silent is given up. The caller's time between reads does not count.
			silence := time.AfterFunc(callTimeout, cancel)
			defer silence.Stop()
			req := request{method: http.MethodGet, path: fmt.Sprint(path, int64(cursor))}
			return c.send(ctx, req, func(resp *http.Response) error {
				opened, from := time.Now(), cursor
				err := readEvents(text.ReadFunc(func(p []byte) (int, error) {
					silence.Reset(c.maxIdle)
					defer silence.Stop()
					return resp.Body.Read(p)
				}), path, &cursor, yield)
				if failure, ok := errors.AsType[*transient](err); ok {
					failure.worked = cursor > from || time.Since(opened) > steadyAfter
				}
				return err
			})
		})
		if err != nil {
			yield(FeedEvent{}, err)
		}
	}
}

// readEvents moves the cursor with each event. It returns nil if the caller has had enough.
func readEvents(from io.Reader, path string, cursor *Cursor, yield func(FeedEvent, error) bool) error {
	for frames := sse.NewReader(from); ; {
		frame, err := frames.Next()
		switch {
		case errors.Is(err, sse.ErrTooLong):
			return err
		case err != nil || frame.Unterminated:
			return lostConnection(cmp.Or(err, io.ErrUnexpectedEOF))
		}
		var event thread.Event
		id, err := strconv.ParseInt(frame.ID, 10, 64)
		if err := cmp.Or(json.Unmarshal(frame.Data, &event), err); err != nil {
			return fmt.Errorf("the first event of %s%d cannot be read: %w", path, *cursor, err)
		}
		if *cursor = Cursor(id); !yield(FeedEvent{*cursor, event}, nil) {
			return nil
		}
	}
}
