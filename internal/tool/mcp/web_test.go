package mcp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// site is a server whose one tool does what its argument says.
type site struct {
	*httptest.Server
	sessions, calls atomic.Int64
	// busy is how many more calls it turns away.
	busy atomic.Int64
	// tools, if set, replaces its list.
	tools atomic.Pointer[string]
}

func newSite(t *testing.T) *site {
	s := &site{}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var req struct {
		ID     json.RawMessage
		Method string
		Params struct{ Arguments struct{ Do, Wait string } }
	}
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &req)
	w.Header().Set("Content-Type", "application/json")
	answer := func(result string) { fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, req.ID, result) }
	switch {
	case r.Header.Get("Authorization") != "Bearer "+secret:
		w.WriteHeader(http.StatusUnauthorized)
	case req.Method == "initialize":
		w.Header().Set("Mcp-Session-Id", fmt.Sprint(s.sessions.Add(1)))
		answer(`{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}`)
	case r.Header.Get("Mcp-Session-Id") != fmt.Sprint(s.sessions.Load()):
		w.WriteHeader(http.StatusNotFound)
	case req.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	case r.Header.Get("Mcp-Protocol-Version") != "2025-06-18":
		w.WriteHeader(http.StatusPreconditionFailed)
	case req.Method != "tools/call":
		answer(`{"tools":[` + *cmp.Or(s.tools.Load(), new(`{"name":"t"}`)) + `]}`)
	case s.busy.Add(-1) >= 0:
		status, _ := strconv.Atoi(req.Params.Arguments.Do)
		w.Header().Set("Retry-After", req.Params.Arguments.Wait)
		w.WriteHeader(status)
	default:
		s.calls.Add(1)
		switch req.Params.Arguments.Do {
		case "500":
			w.WriteHeader(http.StatusInternalServerError)
		case "junk":
			fmt.Fprint(w, "<html>")
		case "drop":
			panic(http.ErrAbortHandler)
		case "cut":
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, ": working\n\n")
		case "flood":
			answer(`"` + strings.Repeat("x", maxMessageBytes) + `"`)
		case "hang":
			<-r.Context().Done()
		case "redirect":
			http.Redirect(w, r, "http://127.0.0.1:1/", http.StatusTemporaryRedirect)
		default:
			answer(`{"content":[{"type":"text","text":"done"}]}`)
		}
	}
}

func (s *site) server() Server {
	return Server{URL: s.URL + "/hidden-path", Header: http.Header{"Authorization": {"Bearer " + secret}}}
}

func TestAFaultOverHTTPYieldsOneResultAndNoSecondCall(t *testing.T) {
	s := newSite(t)
	r := newRig(t, s.server())
	for fault, cause := range map[string]string{
		"500": "Internal Server Error", "junk": "decode", "drop": "hung up", "cut": "without response",
		"flood": "too large", "redirect": "another site",
	} {
		before := s.calls.Load()
		result := r.fails("t", `{"Do":"`+fault+`"}`, cause, unknownOutcome)
		if calls := s.calls.Load() - before; calls != 1 || strings.Contains(result.Output, "hidden-path") {
			t.Errorf("%s: %d calls gave %q", fault, calls, result.Output)
		}
		r.succeeds("t", `{}`, "done")
	}
	slow := s.server()
	slow.Timeout = 50 * time.Millisecond
	newRig(t, slow).fails("t", `{"Do":"hang"}`, "no answer within 50ms", unknownOutcome)
}

func TestAForgottenSessionIsBegunAgain(t *testing.T) {
	s := newSite(t)
	r := newRig(t, s.server())
	r.succeeds("t", `{}`)
	s.sessions.Add(1)
	mentions(t, r.call(t.Context(), place{name: "s"}, r.servers["s"], "t", []byte("{}")).Output, "done")
	s.sessions.Add(1)
	s.tools.Store(new(`{"name":"t"},{"name":"u"}`))
	if names, err := r.names(); len(names) != 2 {
		t.Errorf("after a restart it offers %q, %v", names, err)
	}
	if calls := s.calls.Load(); calls != 2 {
		t.Errorf("the tool ran %d times", calls)
	}
	s.Close()
	if result := r.fails("t", `{}`, "did not run", "connection refused"); strings.Contains(result.Output,
		"hidden-path") {
		t.Errorf("the result shows the URL: %s", result.Output)
	}
}

func TestARefusedTokenIsExplained(t *testing.T) {
	_, err := newRig(t, Server{URL: newSite(t).URL}).names()
	mentions(t, fmt.Sprint(err), "Unauthorized")
}

func TestACallThatIsTurnedAwayIsSentAgainOrKnownNotToHaveRun(t *testing.T) {
	s := newSite(t)
	r := newRig(t, s.server())
	for _, c := range []struct {
		status, wait string
		busy, left   int64
		want         string
	}{
		{"429", "0.001", maxRetries, -1, "done"},
		{"429", "", 1, -1, "done"},
		{"503", "Mon, 01 Jan 2001 00:00:00 GMT", 1, -1, "done"},
		{"429", "0.001", 9, 9 - maxRetries - 1,
			"did not run. The MCP server s is unavailable: it answered 429 Too Many Requests"},
		{"429", "3600", 9, 8, "asks for a wait of 1h0m0s"},
		{"403", "", 9, 8, "did not run"},
		{"503", "", 9, 8, unknownOutcome},
	} {
		s.busy.Store(c.busy)
		s.calls.Store(0)
		ran := c.want == "done"
		r.expect(!ran, "t", fmt.Sprintf(`{"Do":%q,"Wait":%q}`, c.status, c.wait), []string{c.want})
		if left, calls := s.busy.Load(), s.calls.Load(); left != c.left || (calls == 1) != ran {
			t.Errorf("%+v: %d refusals are left, after %d calls", c, left, calls)
		}
	}
}

func TestToolsAddedOverHTTPAreSeenUpToALimit(t *testing.T) {
	s := newSite(t)
	r := newRig(t, s.server())
	r.succeeds("t", `{}`)
	list := []string{`{"name":"a","description":"` + strings.Repeat("x", 1<<20) + `"}`}
	for i := range 20 {
		list = append(list, fmt.Sprintf(`{"name":"t%02d","inputSchema":{"title":"%s"}}`, i,
			strings.Repeat("x", 50<<10)))
	}
	s.tools.Store(new(strings.Join(list, ",")))
	tools, err := r.Tools(t.Context(), "s", r.dir)
	mentions(t, fmt.Sprint(err), `"t10" is past the limit of 512 KiB`)
	if len(tools) != 11 || len(tools[0].Spec.Description) != maxDescriptionChars {
		t.Errorf("it offers %d tools", len(tools))
	}

	s.tools.Store(new(strings.Repeat(`{"name":"t"},`, 10*maxTools) + "null"))
	_, err = newRig(t, s.server()).names()
	mentions(t, fmt.Sprint(err), "more than 256")
}
