package walk

import (
	"context"
	"encoding/json"

	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Stream is an answer of server-sent events that follows a turn. Its reader must close it.
type Stream struct {
	// Header has what the protocol adds to the answer's.
	Header map[string]string
	// Translate writes the frames for some changes, and those of the end if the walk is over.
	Translate func(context.Context, []Change) error
	// Sent, if set, is called once the last frame has been written.
	Sent func()

	// Walk and Events are nil if there is no turn.
	*Walk
	Events *service.Subscription
	begun  bool
	frames []byte
}

// Follow begins to follow a turn, of which the page has some parts already.
func (s *Stream) Follow(ctx context.Context, c Chat, turn thread.TurnID, shown Shown) error {
	view, err := c.Service.View(ctx, c.Who, c.ID, service.ChatPage{Only: turn})
	if err != nil {
		return err
	}
	return s.watch(ctx, c.of(view, view.Turns[0], shown))
}

// Continue goes on from where an exchange of a history ends.
func (s *Stream) Continue(ctx context.Context, from Exchange) error { return s.watch(ctx, from.Walk) }

func (s *Stream) watch(ctx context.Context, w *Walk) (err error) {
	if s.Walk = w; s.Events != nil {
		s.Events.Rewind(int64(w.view.LatestSeq))
		return nil
	}
	s.Events, err = w.chat.Service.Events(ctx, w.chat.Who, w.chat.ID, service.Replay{Since: int64(w.view.LatestSeq)})
	return err
}

// Close ends the stream.
func (s *Stream) Close() {
	if s.Events != nil {
		s.Events.Close()
	}
}

// Next returns the frames that can be sent now, and whether they are the last. If there are none, there
// may be some once the events are ready.
func (s *Stream) Next(ctx context.Context) (frames []byte, last bool, err error) {
	var changes []Change
	if s.Walk != nil {
		if s.begun {
			err = s.catchUp(ctx)
		}
		if err == nil && s.stuck && s.chat.spoke && s.Turn().Status == thread.Queued {
			err = s.chat.Service.MakeWay(ctx, s.chat.Who, s.chat.ID)
		}
		if s.begun, s.stuck = true, false; err == nil {
			changes, err = s.advance(ctx)
		}
	}
	if err == nil {
		err = s.Translate(ctx, changes)
	}
	frames, s.frames = s.frames, nil
	return frames, s.Walk == nil || s.Over(), err
}

func (s *Stream) catchUp(ctx context.Context) error {
	events, err := s.Events.Poll(ctx)
	for i := 0; i < len(events) && err == nil && !s.Turn().Status.Settled(); i++ {
		err = s.apply(events[i].Event)
	}
	return err
}

// Send adds a frame of plain data.
func (s *Stream) Send(value any) {
	data, _ := json.Marshal(value) // Its raw parts have been read as JSON before.
	s.SendRaw(data)
}

// SendRaw adds a frame of one line.
func (s *Stream) SendRaw(line []byte) {
	s.frames = append(append(append(s.frames, "data: "...), line...), "\n\n"...)
}

// Plain returns the text that a JSON string holds, and any other value as it is written.
func Plain(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// Quoted is a text as JSON.
func Quoted(text string) json.RawMessage {
	data, _ := json.Marshal(text) // A string cannot fail.
	return data
}
