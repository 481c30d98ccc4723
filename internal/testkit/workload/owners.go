package workload

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Profile is the config's part for a night's owners. The first release would refuse it.
const Profile = `[profiles.night]
self_approve = true
limits = { max_requests_per_minute = 1000000, max_open_requests = 1000 }`

var ownerIDs = []thread.OwnerID{"ann", "bo", "cy"}

// textMarks name the session in each prompt, reply, summary, title, steer and signal. No cut can make one another's.
// They are two because a pattern with a fixed start is much faster.
var textMarks = []*regexp.Regexp{regexp.MustCompile(`job (s\d+)\.\d`), regexp.MustCompile(`\{(s\d+)(?:\.\d|\})`)}

// owner is a customer with a token. Every byte that it is sent is searched for the text of others.
type owner struct {
	run *Run
	id  thread.OwnerID
	api *client.Client
}

func (r *Run) admitOwners() {
	for _, id := range ownerIDs {
		access := thread.Access{Owner: id, Profile: "night"}
		token := must.Get(r.api.MintToken(r.ctx, thread.TokenDraft{Access: access, ExpiresIn: new(int64(24 * 3600))}))
		o := &owner{run: r, id: id}
		o.api = newClient(token.Secret, o)
		r.owners = append(r.owners, o)
	}
	r.feedReader.Go(func() {
		r.check("an owner's feed", func() {
			for _, err := range r.owners[0].api.AllEvents(r.ctx, 0) {
				must.OK(err)
			}
		})
	})
}

func newClient(token string, transport http.RoundTripper) *client.Client {
	return client.New("http://127.0.0.1", token, client.WithTransport(transport), client.WithPatience(harness.Patience))
}

// assign gives a new session to the next owner, or keeps it for the operator.
func (s *session) assign() {
	if s.api = s.Run.api; s.opts.Night == nil || s.inherited {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	scheduled := s.claimed == 0
	if next := s.assigned[scheduled] % (len(s.owners) + 1); next < len(s.owners) {
		s.owner, s.api = s.owners[next], s.owners[next].api
		s.ownerOf[s.name] = s.owner
	}
	s.assigned[scheduled]++
}

func (s *session) mark() string { return "{" + s.name + "}" }

func (o *owner) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := balancer{o.run}.RoundTrip(req)
	if err == nil {
		resp.Body = &searched{ReadCloser: resp.Body, owner: o, request: req}
	}
	return resp, err
}

// searched is a body on its way to an owner.
type searched struct {
	io.ReadCloser
	*owner
	request *http.Request
	// tail is the end of what was read, where a mark may have begun.
	tail []byte
}

func (b *searched) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	text := slices.Concat(b.tail, p[:n])
	b.tail = bytes.Clone(text[max(0, len(text)-16):])
	b.run.check(b.id, func() {
		names := sessionsIn(text)
		b.run.mu.Lock()
		defer b.run.mu.Unlock()
		for name := range names {
			must.Hold(b.run.ownerOf[name] == b.owner, "private: %s %s showed the text of %s: %.2000s",
				b.request.Method, b.request.URL.RequestURI(), name, text)
			b.run.counts["owner's own text in:"+surface(b.request)]++
		}
	})
	return n, err
}

func sessionsIn(text []byte) map[string]bool {
	names := map[string]bool{}
	for _, pattern := range textMarks {
		for _, mark := range pattern.FindAllSubmatch(text, -1) {
			names[string(mark[1])] = true
		}
	}
	return names
}

func surface(req *http.Request) string {
	switch path := req.URL.Path; {
	case path == "/v1/events":
		return "feed"
	case path == "/v1/inbox":
		return "inbox"
	case strings.HasSuffix(path, "/events"):
		return "stream"
	case req.URL.Query().Has("search"):
		return "search"
	case path == "/v1/threads" || path == "/v1/threads/summary":
		return "list"
	}
	return "other answers"
}

// pry has an owner, whose question is in the inbox, read all that it can, and try the thread of another.
func (s *session) pry() {
	if s.owner == nil {
		return
	}
	must.Get(s.api.Inbox(s.ctx))
	for _, filter := range []client.ThreadFilter{{IncludeChildren: true}, {Search: "job"}} {
		for _, err := range s.api.Summaries(s.ctx, filter) {
			must.OK(err)
		}
	}
	s.mu.Lock()
	asked := maps.Clone(s.asked)
	s.mu.Unlock()
	delete(asked, s.owner)
	for _, request := range asked {
		hidden := func(_ any, err error) {
			must.Hold(thread.CodeOf(err) == thread.CodeNotFound, "private: another's thread %s gave %s the error %w",
				request.ThreadID, s.owner.id, err)
		}
		hidden(s.api.Snapshot(s.ctx, request.ThreadID, client.Window{}))
		hidden(s.api.StartTurn(s.ctx, request.ThreadID, thread.Prompt{Prompt: s.mark()}))
		hidden(s.api.Decide(s.ctx, request.ID, thread.ApprovalAnswer{Decision: thread.Deny}))
		for e, err := range s.api.Events(s.ctx, request.ThreadID, 0) {
			hidden(e, err)
		}
		s.Note("owner:refused another's thread")
		return
	}
}

// noteAsked offers an approval to those who pry.
func (s *session) noteAsked(request thread.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked[s.owner] = request
}

// checkSent requires that a request to the model has the text of one tree only.
func (r *Run) checkSent(body []byte) {
	r.check("the model", func() {
		names := sessionsIn(body)
		must.Hold(len(names) <= 1, "private: one request had the text of %v", names)
	})
}
