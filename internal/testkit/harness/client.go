package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Client calls a daemon's API with raw JSON, so that tests see the wire.
type Client struct {
	T    testing.TB
	URL  string
	HTTP *http.Client
	// token is empty for the operator's.
	token string
}

// NewClient returns a client with connections of its own.
func NewClient(t testing.TB, url string) *Client {
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	t.Cleanup(transport.CloseIdleConnections)
	return &Client{T: t, URL: url, HTTP: &http.Client{Transport: transport}}
}

// With returns a client of the same daemon that has another token.
func (c *Client) With(token string) *Client {
	return &Client{T: c.T, URL: c.URL, HTTP: c.HTTP, token: token}
}

// Response is an answer, read whole. Status is 0 if there was none, and Body
// then says why.
type Response struct {
	t      testing.TB
	Status int
	Header http.Header
	Body   string
}

// Request makes a request with the token. Headers come as name and value, and
// an empty value removes one.
func (c *Client) Request(method, path, body string, headers ...string) *http.Request {
	req := must.Get(http.NewRequestWithContext(c.T.Context(), method, c.URL+path, strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer "+cmp.Or(c.token, Token))
	for i := 0; i < len(headers); i += 2 {
		switch name, value := headers[i], headers[i+1]; {
		case name == "Host":
			req.Host = value
		case value == "":
			req.Header.Del(name)
		default:
			req.Header.Set(name, value)
		}
	}
	return req
}

// Do makes a call. It never ends the test, so any goroutine may use it.
func (c *Client) Do(method, path, body string, headers ...string) Response {
	bounded := *c.HTTP
	bounded.Timeout = cmp.Or(bounded.Timeout, Patience)
	resp, err := bounded.Do(c.Request(method, path, body, headers...))
	if err != nil {
		return Response{t: c.T, Body: err.Error()}
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return Response{t: c.T, Body: err.Error()}
	}
	return Response{t: c.T, Status: resp.StatusCode, Header: resp.Header, Body: string(data)}
}

// Get makes a GET call.
func (c *Client) Get(path string) Response { return c.Do(http.MethodGet, path, "") }

// Post makes a POST call.
func (c *Client) Post(path, body string, headers ...string) Response {
	return c.Do(http.MethodPost, path, body, headers...)
}

// As decodes a response that must have the given status.
func As[T any](r Response, status int) (value T) {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("got status %d, want %d: %.2000s", r.Status, status, r.Body)
	}
	Check(r.t, json.Unmarshal([]byte(r.Body), &value))
	return value
}

// Refused requires an error with this status, whose message holds cause.
func (r Response) Refused(status int, cause string) thread.Error {
	r.t.Helper()
	failure := As[struct{ Error thread.Error }](r, status).Error
	if failure.Status != status || failure.Code == "" || !strings.Contains(failure.Message, cause) {
		r.t.Fatalf("got the error %.2000s, want one that mentions %q", r.Body, cause)
	}
	return failure
}

// JSON encodes a value for a body.
func JSON(value any) string { return string(must.Get(json.Marshal(value))) }

// ThreadPath is a thread's route.
func ThreadPath(id thread.ID) string { return "/v1/threads/" + string(id) }

// TurnPath is a turn's route.
func TurnPath(turn thread.Turn) string {
	return fmt.Sprintf("%s/turns/%s", ThreadPath(turn.ThreadID), turn.ID)
}

// NewThread creates a thread from JSON settings.
func (c *Client) NewThread(settings string) thread.ID {
	c.T.Helper()
	return As[thread.Thread](c.Post("/v1/threads", settings), http.StatusCreated).ID
}

// Start starts a turn.
func (c *Client) Start(id thread.ID, prompt string) thread.Turn {
	c.T.Helper()
	return As[thread.Started](c.Post(ThreadPath(id)+"/turns", JSON(thread.Prompt{Prompt: prompt})),
		http.StatusCreated).Turn
}

// Wait returns a turn once it has settled or needs someone.
func (c *Client) Wait(turn thread.Turn) thread.Turn {
	c.T.Helper()
	return As[thread.Turn](c.Get(fmt.Sprintf("%s?wait=%g", TurnPath(turn), Patience.Seconds()-5)), http.StatusOK)
}

// Ends waits for a turn, and requires that it has ended with this status.
func (c *Client) Ends(turn thread.Turn, status thread.Status) thread.Turn {
	c.T.Helper()
	if turn = c.Wait(turn); turn.Status != status {
		c.T.Fatalf("the turn is %s (%s) %q, want %s", turn.Status, turn.Phase, turn.Error, status)
	}
	return turn
}

// Snapshot returns a whole thread.
func (c *Client) Snapshot(id thread.ID) thread.Snapshot {
	c.T.Helper()
	return As[thread.Snapshot](c.Get(ThreadPath(id)), http.StatusOK)
}

// Approval waits until a turn asks, and returns its one pending approval.
func (c *Client) Approval(turn thread.Turn) thread.Approval {
	c.T.Helper()
	turn = c.Wait(turn)
	pending := c.Snapshot(turn.ThreadID).PendingApprovals
	if len(pending) != 1 {
		c.T.Fatalf("%d approvals are pending, want 1; the turn is %s %q", len(pending), turn.Status, turn.Error)
	}
	return pending[0]
}

// Allow allows an approval.
func (c *Client) Allow(id thread.RequestID) {
	c.T.Helper()
	As[thread.ApprovalReceipt](c.Post("/v1/approvals/"+string(id), `{"decision":"allow"}`), http.StatusOK)
}
