package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
	"unique"
	"unsafe"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/service"
)

const (
	keepAlive      = 15 * time.Second
	keepAliveFrame = ": keep-alive\n\n"
	// maxFramesBytes ends a batch whose events all show one large item.
	maxFramesBytes = 2 << 20
	// An event of sharedBytes or more is held once for all the streams that are sending it.
	sharedBytes = 32 << 10
	roomPoll    = 100 * time.Millisecond
)

// stream answers with server-sent events.
func (x *exchange) stream(events *service.Subscription) error {
	defer events.Close()
	ctx, out := x.request.Context(), stream{exchange: x, events: events}
	events.Admit = out.takePlace
	// A record that cannot be read ends a stream. The client then comes back
	// at that very record, and learns the cause from this first read.
	if err := out.load(ctx); err != nil {
		return err
	}
	x.streamHeaders()
	// After a HEAD the client sends its next request on this connection.
	if x.request.Method == http.MethodHead {
		return nil
	}
	out.follow(ctx)
	// A stream has no end. Many clients take a proper one to mean that there is
	// nothing more, and come back only after a broken connection.
	breakConnection(ctx)
	return nil
}

func (x *exchange) streamHeaders() {
	x.Header().Set("Content-Type", "text/event-stream")
	x.Header().Set("X-Accel-Buffering", "no")
}

func breakConnection(ctx context.Context) {
	if ctx.Value(http.ServerContextKey) != nil {
		panic(http.ErrAbortHandler)
	}
}

// stream sends a subscription's events. While its client does not read, it holds only
// the bytes that it has been given room for.
type stream struct {
	*exchange
	events *service.Subscription
	// frames are what is to be sent next, and shared keeps their large parts where other streams find them.
	frames [][]byte
	shared []unique.Handle[string]
	// before is the cursor before the last frames, and large says that there was no room for them.
	before int64
	large  bool
}

func (s *stream) follow(ctx context.Context) {
	idle := time.NewTicker(keepAlive)
	defer idle.Stop()
	for closing := false; ; {
		caughtUp := len(s.frames) == 0
		if s.sendFrames() != nil || closing && caughtUp {
			return
		}
		if caughtUp {
			select {
			case <-s.events.Ready():
			case <-idle.C:
				s.frames = append(s.frames, []byte(keepAliveFrame))
			case <-s.server.Closing:
				closing = true
			case <-ctx.Done():
				return
			}
		}
		if s.load(ctx) != nil {
			return
		}
	}
}

// sendFrames drops those that there is no room for, to make them again when there is.
func (s *stream) sendFrames() (err error) {
	if len(s.frames) > 0 {
		err = s.send(s.frames...)
		if s.large = errors.Is(err, errNoRoom); s.large {
			s.events.Rewind(s.before)
			err = nil
		}
	}
	s.frames, s.shared = nil, nil
	return cmp.Or(err, s.flush())
}

// takePlace comes before a read of the store. The next write or flush gives the place back.
func (s *stream) takePlace(ctx context.Context) error {
	for {
		if err := s.route.building.Acquire(ctx, 1); err != nil {
			return err
		}
		if s.placed = true; !s.large || s.server.sending.hasRoom() {
			return nil
		}
		s.leavePlace()
		pause.For(ctx, roomPoll)
	}
}

// load adds the frames of the next events, if there are any.
func (s *stream) load(ctx context.Context) error {
	s.before = s.events.Position()
	batch, err := s.events.Poll(ctx)
	var small []byte
	for i, size := 0, 0; i < len(batch); i++ {
		if size >= maxFramesBytes {
			s.events.Rewind(s.events.Cursor(batch[i-1]))
			break
		}
		data, err := batch[i].MarshalJSON()
		if err != nil {
			return err
		}
		small = fmt.Appendf(small, "id: %d\nevent: %s\ndata: ", s.events.Cursor(batch[i]), batch[i].Name)
		if size += len(data); len(data) >= sharedBytes {
			s.frames, small, data = append(s.frames, small, s.share(data)), nil, nil
		}
		small = append(append(small, data...), "\n\n"...)
	}
	if small != nil {
		s.frames = append(s.frames, small)
	}
	return err
}

// share returns the process's one copy of some data. No writer may change what it is given.
func (s *stream) share(data []byte) []byte {
	one := unique.Make(unsafe.String(&data[0], len(data)))
	s.shared = append(s.shared, one)
	return unsafe.Slice(unsafe.StringData(one.Value()), len(data))
}
