package rest

import (
	"context"
	"net/http"
	"reflect"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/api/agui"
	"github.com/holdfast-runtime/holdfast/internal/api/aisdk"
	"github.com/holdfast-runtime/holdfast/internal/api/walk"
	"github.com/holdfast-runtime/holdfast/internal/service"
)

const chatPath = "/v1/chat"

func (s *server) chatRoutes() []*route {
	const one = chatPath + "/{id}"
	chat, run := aisdk.New(s.Service), agui.Edge{Service: s.Service}
	return []*route{
		at("POST "+chatPath, "postChat", "Take a message or answers from the AI SDK's useChat", chat.Post),
		at("GET "+one+"/stream", "resumeChat", "Replay and follow the message under way", chat.Resume).inBulk(),
		at("GET "+one+"/messages", "listChatMessages", "Get a chat as the AI SDK's messages", chat.History).inBulk(),
		at("POST "+one+"/stop", "stopChat", "Stop a chat's active and queued turns", s.Service.StopChat),
		at("POST /v1/ag-ui", "runAgent", "Make an AG-UI run", run.Run),
	}
}

// relays reports whether the route answers with a turn in a browser's protocol.
func (r *route) relays() bool { return r.answer == reflect.TypeFor[*walk.Stream]() }

// streams reports whether the route's answers stay open.
func (r *route) streams() bool {
	return r.relays() || r.answer == reflect.TypeFor[*service.Subscription]()
}

// foreign is a body whose fields another protocol defines.
type foreign interface{ Foreign() }

// relay answers with a stream that has an end. If it is cut short, the connection breaks, so the page comes back.
func (x *exchange) relay(s *walk.Stream) error {
	if s == nil {
		x.status = http.StatusNoContent
		return nil
	}
	defer s.Close()
	x.leaveBody()
	ctx := x.request.Context()
	admit := (&stream{exchange: x}).takePlace
	if !x.placed {
		if err := admit(ctx); err != nil {
			return err
		}
	}
	frames, last, err := s.Next(ctx)
	if err != nil {
		return err
	}
	x.streamHeaders()
	for name, value := range s.Header {
		x.Header().Set(name, value)
	}
	if x.request.Method == http.MethodHead {
		return nil
	}
	if err = x.sendNow(frames); err == nil && !last {
		s.Events.Admit = admit
		err = x.relayRest(ctx, s)
	}
	if err == nil && s.Sent != nil {
		s.Sent()
	}
	if err != nil && x.begun {
		breakConnection(ctx)
	}
	return err
}

func (x *exchange) sendNow(frames []byte) error {
	if err := x.send(frames); err != nil {
		return err
	}
	return x.flush()
}

func (x *exchange) relayRest(ctx context.Context, s *walk.Stream) error {
	idle := time.NewTicker(keepAlive)
	defer idle.Stop()
	for {
		frames, last, err := s.Next(ctx)
		if x.leavePlace(); err == nil && len(frames) > 0 {
			err = x.sendNow(frames)
		}
		if err != nil || last {
			return err
		}
		select {
		case <-s.Events.Ready():
		case <-idle.C:
			if err := x.sendNow([]byte(keepAliveFrame)); err != nil {
				return err
			}
		case <-x.server.Closing:
			return http.ErrServerClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
