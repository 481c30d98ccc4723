package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// leavesNothing requires that calls add no event to any thread, and make no thread.
func (r *rig) leavesNothing(calls func()) {
	r.t.Helper()
	feed, before := r.Open("/v1/events"), r.NewThread("")
	feed.UntilFunc(func(e thread.Event) bool { return e.ThreadID == before })
	calls()
	after := r.NewThread("")
	next := feed.UntilFunc(func(thread.Event) bool { return true })
	equal(r.t, []any{next.Name, next.ThreadID}, []any{thread.ThreadStarted, after})
}

func nested(depth int) string {
	return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth)
}

func clientTools(count int) string {
	tools := make([]string, count)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"tool%d"}`, i)
	}
	return `"dynamic_tools":[` + strings.Join(tools, ",") + "]"
}

func TestMalformedBodiesAreRefused(t *testing.T) {
	once(t, func(_ *testing.T, r *rig) {
		id := r.NewThread("")
		r.leavesNothing(func() {
			for body, cause := range map[string]string{
				`{"prompt":`:       "not valid JSON",
				`{} {}`:            "not valid JSON",
				`prompt=hi`:        "at byte 1",
				`[]`:               "the body must be an object",
				`"hi"`:             "the body must be an object",
				nested(129):        "limit of 128 levels",
				`{"model":7}`:      "model must be a string, not number",
				`{"mode":["a"]}`:   "mode must be a string",
				`{"trust_mode":1}`: "trust_mode must be true or false",
				`{"prompt":"hi","permission_posture":"loose"}`: `permission_posture "loose"`,
			} {
				r.Post("/v1/threads", body).Refused(http.StatusBadRequest, cause)
				r.patch(id, body).Refused(http.StatusBadRequest, cause)
				r.Post(turnsPath(id), body).Refused(http.StatusBadRequest, cause)
			}
			for _, body := range []string{"", `{"prompt":" \n"}`, `{"prompt":null}`, `{"prompt":["hi"]}`} {
				r.Post(turnsPath(id), body).Refused(http.StatusBadRequest, "prompt must")
			}
		})
	})
}

func TestBadSettingsAreRefused(t *testing.T) {
	once(t, func(_ *testing.T, r *rig) {
		id := r.NewThread("")
		r.leavesNothing(func() {
			for field, cause := range map[string]string{
				`"workspace":"a\u0000b"`:       "workspace",
				`"model_provider":"nonesuch"`:  `no provider "nonesuch"`,
				`"model_provider_id":" "`:      "model_provider_id",
				`"on_restart":"sometimes"`:     "on_restart",
				`"metadata":[1]`:               "metadata must be a JSON object",
				`"tools":["teleport"]`:         `"teleport" is not one of`,
				`"tools":"read"`:               "tools must be an array",
				`"rules":[{"effect":"allow"}]`: "rules[0]",
				`"rules":[{"effect":true}]`:    "rules.effect must be a string",
			} {
				r.Post("/v1/threads", `{"title":"x",`+field+"}").Refused(http.StatusBadRequest, cause)
				r.patch(id, `{"title":"x",`+field+"}").Refused(http.StatusBadRequest, cause)
			}
			for message, cause := range map[string]string{
				`{"role":"system","content":[]}`:                                       `messages[1]: role "system"`,
				`{"role":"user","content":[{"type":"video"}]}`:                         `"video"`,
				`{"role":"user","content":[{"type":"tool_result","tool_use_id":"x"}]}`: "answers no tool_use",
				`{"role":"assistant","content":[{"type":"tool_use","name":"read"}]}`:   "needs a name and an id",

				`{"role":"user","content":"hi"}`: "messages.content must be an array",
			} {
				r.Post("/v1/threads", `{"messages":[{"role":"user","content":[{"type":"text","text":"hi"}]},`+message+
					"]}").Refused(http.StatusBadRequest, cause)
			}
		})
	})
}

func TestBadClientToolsAreRefused(t *testing.T) {
	once(t, func(_ *testing.T, r *rig) {
		id := r.NewThread(`{` + clientTools(256) + `}`)
		schema := func(text string) string { return `"dynamic_tools":[{"name":"a","input_schema":` + text + `}]` }
		r.leavesNothing(func() {
			for field, cause := range map[string]string{
				clientTools(257):                                               "the limit is 256",
				`"dynamic_tools":[{"namespace":"a"}]`:                          "dynamic_tools[0]: the name",
				`"dynamic_tools":[{"name":"two words"}]`:                       "letters, digits",
				`"dynamic_tools":[{"name":"bash"}]`:                            "collides with a built-in",
				`"dynamic_tools":[{"name":"` + strings.Repeat("a", 65) + `"}]`: "1 to 64",
				schema(`"object"`):                                             "must be a JSON object",
				schema(`{"type":"string"}`):                                    `must be an "object"`,
				schema(`{"type":["string","null"]}`):                           `must be an "object"`,
				schema(`{"properties":{"a":{"type":"text"}}}`):                 `"text" is not a JSON Schema type`,
				schema(`{"properties":{"a":{"items":[{"type":"text"}]}}}`):     `"text" is not a JSON Schema type`,
				schema(`{"required":"a"}`):                                     "required cannot be a JSON string",

				`"dynamic_tools":[{"name":"a__b"},{"namespace":"a","name":"b"}]`: `dynamic_tools[1]: the name ` +
					`"a__b" collides`,
			} {
				r.Post("/v1/threads", "{"+field+"}").Refused(http.StatusBadRequest, cause)
				r.patch(id, "{"+field+"}").Refused(http.StatusBadRequest, cause)
				r.Post(turnsPath(id), `{"prompt":"hi",`+field+"}").Refused(http.StatusBadRequest, cause)
			}
		})
	})
}

func TestInputPastALimitIsRefused(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		turn, _ := r.begin(`{"metadata":`+nested(127)+`,"title":"`+strings.Repeat(`[\"{`, 200)+`"}`,
			write("a.txt", "x"))
		id := r.Approval(turn).ThreadID
		for range 64 {
			r.startWith(id, r.task(), `"queue":true`)
		}
		r.leavesNothing(func() {
			r.Post(turnsPath(id), `{"prompt":"hi","queue":true}`).Refused(http.StatusConflict, "the limit is 64 turns")
			r.Post(turnsPath(id), `{"prompt":"`+strings.Repeat("x", 4<<20+1)+`"}`).
				Refused(http.StatusRequestEntityTooLarge, "the limit is 4 MiB")
			r.patch(id, `{"title":"`+strings.Repeat("x", 4<<10+1)+`"}`).
				Refused(http.StatusRequestEntityTooLarge, "title")
			r.patch(id, `{"metadata":{"a":"`+strings.Repeat("x", 64<<10)+`"}}`).
				Refused(http.StatusRequestEntityTooLarge, "metadata")
			r.Post("/v1/threads", "", "Idempotency-Key", strings.Repeat("k", 256)).Refused(http.StatusBadRequest,
				"the limit is 255")
			// Announcing too much is enough.
			equal(t, r.hangUp("/v1/threads", "{}", 32<<20), http.StatusRequestEntityTooLarge)

			unannounced := r.Request(http.MethodPost, "/v1/threads", strings.Repeat(" ", 32<<20+1))
			unannounced.ContentLength = -1
			response, err := r.HTTP.Do(unannounced)
			harness.Check(t, err)
			defer response.Body.Close()
			equal(t, response.StatusCode, http.StatusRequestEntityTooLarge)
		})
	})
}

func TestBadQueriesAreRefused(t *testing.T) {
	each(t, func(_ *testing.T, r *rig) {
		turn, _ := r.begin("")
		th := harness.ThreadPath(r.Ends(turn, thread.Completed).ThreadID)
		for path, cause := range map[string]string{
			"/v1/threads?limit=0": "limit", "/v1/threads?limit=1001": "1 to 1000", "/v1/threads?limit=1.5": "limit",
			"/v1/threads?cursor=x": "cursor", "/v1/threads?cursor=1-%00": "cursor", "/v1/inbox?cursor=1-%ff": "cursor",
			"/v1/threads?include_archived=maybe": "include_archived", "/v1/threads?limit=%zz": "malformed",
			"/v1/operations?status=lost": "status", "/v1/operations?workspace=%00": "workspace",
			"/v1/events?cursor=-1": "cursor", "/v1/events?cursor=9999": "past the end",
			th + "?turns=0": "turns", th + "/events?since_seq=x": "since_seq",
			th + "/events?since_seq=9999":    "outside the log",
			th + "/events?replay_limit=4097": "0 to 4096", th + "/events?replay_limit=-1": "replay_limit",
			harness.TurnPath(turn) + "?wait=NaN": "wait", harness.TurnPath(turn) + "?wait=86401": "0 to 86400",
		} {
			r.Get(path).Refused(http.StatusBadRequest, cause)
		}
		r.Do(http.MethodGet, th+"/events", "", "Last-Event-ID", "x").Refused(http.StatusBadRequest, "Last-Event-ID")
		r.Get("/v1/nothing").Refused(http.StatusNotFound, "/v1/nothing")
		wrong := r.Do(http.MethodPut, "/v1/threads", "")
		wrong.Refused(http.StatusMethodNotAllowed, "PUT")
		equal(r.t, wrong.Header.Values("Allow"), []string{"GET", "POST"})
	})
}

func TestMalformedAndUnknownIDsAreRefused(t *testing.T) {
	each(t, func(_ *testing.T, r *rig) {
		const body = `{"prompt":"hi","question":"why","decision":"allow","content":[]}`
		turn, _ := r.begin("", write("a.txt", "x"))
		elsewhere := turn
		elsewhere.ThreadID = r.NewThread("")
		r.Approval(turn)
		r.leavesNothing(func() {
			for _, route := range dataRoutes {
				// An owner's id is any text.
				if !placeholder.MatchString(route) || strings.Contains(route, "/v1/owners/") {
					continue
				}
				for _, id := range []string{"a%2Fb", "a%5Cb", "a.b", "%2E%2E", "..", ".", "a%20b", "a%0A", "a%00",
					"%C3%A9", strings.Repeat("a", 129)} {
					r.call(route, id, body).Refused(http.StatusBadRequest, "id")
				}
				if strings.Contains(route, "/v1/chat/") {
					continue // A page asks after its chat before the first message makes it.
				}
				r.is(r.call(route, "nonesuch", body), http.StatusNotFound,
					`{"error":{"code":"not_found","message":"~nonesuch"}}`)
			}
			// This is what an unset shell variable leaves of a path.
			r.Post("/v1/threads//turns", body).Refused(http.StatusBadRequest, "id")
			r.Get(harness.TurnPath(elsewhere)).Refused(http.StatusNotFound, string(turn.ID))
			for _, action := range []string{"steer", "interrupt", "cancel"} {
				r.control(elsewhere, action, body).Refused(http.StatusNotFound, string(turn.ID))
			}
		})
	})
}

func TestBadModelNameIsRefused(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		id := r.NewThread("")
		r.leavesNothing(func() {
			for _, name := range []string{"two\nlines", harness.ModelKey} {
				body := fmt.Sprintf(`{"prompt":"hi","model":%q}`, name)
				for _, answer := range []harness.Response{r.patch(id, body), r.Post(turnsPath(id), body),
					r.Post("/v1/threads", body)} {
					lacks(t, answer.Refused(http.StatusBadRequest, "model's name").Message, harness.ModelKey)
				}
			}
		})
	})
}

// This is for SQLite alone. On PostgreSQL another node may have the workspace.
func TestMissingWorkspaceIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve()
	r.site.Write("sub/a.txt", "")
	turn, _ := r.begin(`{"workspace":"sub"}`, write("b.txt", "x"))
	id, approval, sub := turn.ThreadID, r.Approval(turn), filepath.Join(r.site.Workspace, "sub")
	harness.Check(t, os.RemoveAll(sub))
	r.Allow(approval.ID)
	equal(t, r.Ends(turn, thread.Failed).ErrorCode, "no_workspace")
	r.site.Write("file.txt", "")
	r.leavesNothing(func() {
		r.Post(turnsPath(id), `{"prompt":"hi"}`).Refused(http.StatusBadRequest, sub)
		for body, cause := range map[string]string{`{"workspace":"missing"}`: "does not exist",
			`{"workspace":"file.txt"}`: "not a directory"} {
			r.Post("/v1/threads", body).Refused(http.StatusBadRequest, cause)
			r.patch(id, body).Refused(http.StatusBadRequest, cause)
		}
	})
	r.Events(id)
}
