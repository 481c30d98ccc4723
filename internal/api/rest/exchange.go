package rest

import (
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/service"
)

// exchange is one request to a route, and the way to its client. It holds the request's
// shares of the server, and keeps the status back until the answer is admitted too.
type exchange struct {
	http.ResponseWriter
	server  *server
	route   *route
	request *http.Request
	control *http.ResponseController
	who     service.Caller
	arrived time.Time

	// releases give back its shares, and placed says that it holds one of its route's places for making an answer.
	releases []func()
	placed   bool
	// leavePortion, if set, gives back what that place took of its owner's portion.
	leavePortion func()
	// leaveBody gives back the share of the body, which a stream needs no longer.
	leaveBody func()
	// unread says that the body was refused before its end.
	body   hurried
	unread bool
	status int
	begun  bool
	// verbatim says that the answer is a file, whose bytes are not ours to change.
	verbatim bool
}

func (s *server) handler(r *route) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		x := &exchange{
			ResponseWriter: w, server: s, route: r, request: req, control: http.NewResponseController(w),
			arrived: time.Now(), leaveBody: func() {},
		}
		defer x.end()
		if err := x.serve(); err != nil && !x.begun {
			s.fail(x, req, err)
		}
	}
}

func (x *exchange) serve() error {
	if !x.route.public {
		if err := x.admit(); err != nil {
			return err
		}
	}
	arguments, err := x.bind()
	if err != nil {
		return err
	}
	results := x.route.use.Call(arguments)
	if err, failed := results[len(results)-1].Interface().(error); failed {
		if x.route.upload {
			x.body.until = time.Now().Add(lingerTime)
			return x.refuseUnread(err)
		}
		return err
	}
	x.status = x.route.status
	return x.answer(results[0].Interface())
}

func (x *exchange) onEnd(release func()) { x.releases = append(x.releases, release) }

func (x *exchange) end() {
	x.begin()
	for _, release := range x.releases {
		release()
	}
	if x.unread && x.flush() == nil {
		_, _ = io.Copy(io.Discard, &x.body)
	}
}

// begin comes before each write, and gives it its time. The first sends the status.
// A request is counted then, so a stream counts while it is open.
func (x *exchange) begin() {
	_ = x.control.SetWriteDeadline(time.Now().Add(writeTime))
	if !x.begun && x.status != 0 {
		x.begun = true
		x.server.Metrics.Answered(x.request.Pattern, x.status, time.Since(x.arrived))
		x.ResponseWriter.WriteHeader(x.status)
	}
	x.leavePlace()
}

func (x *exchange) leavePlace() {
	if x.placed {
		x.placed = false
		x.route.building.Release(1)
	}
	if x.leavePortion != nil {
		x.leavePortion()
		x.leavePortion = nil
	}
}

func (x *exchange) WriteHeader(status int) { x.status = status }

func (x *exchange) Write(data []byte) (int, error) {
	if x.unread {
		// A refusal is one write, and must be whole before the handler ends.
		x.Header().Set("Content-Length", strconv.Itoa(len(x.who.Shown(data))))
	}
	if err := x.send(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// send refuses only a large answer to a read, with errNoRoom.
func (x *exchange) send(parts ...[]byte) error {
	size := lists.Sum(parts, func(part []byte) int { return len(part) })
	write := x.server.sending.enter(x.control, size, size > leastShare && x.request.Method == http.MethodGet)
	if write == nil {
		return errNoRoom
	}
	defer x.server.sending.leave(write)
	x.begin()
	for _, part := range parts {
		if !x.verbatim {
			part = x.who.Shown(part)
		}
		if _, err := x.ResponseWriter.Write(part); err != nil {
			return err
		}
	}
	return nil
}

func (x *exchange) flush() error {
	defer x.server.sending.leave(x.server.sending.enter(x.control, 0, false))
	x.begin()
	return x.control.Flush()
}
