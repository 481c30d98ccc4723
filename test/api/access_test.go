package api_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

var (
	publicRoutes = []string{"GET /health", "GET /health/live", "GET /v1/runtime/info", "GET /openapi.json"}
	dataRoutes   = []string{
		"GET /v1/owners/{id}", "POST /v1/owners/{id}/keys", "GET /v1/owners/{id}/keys",
		"DELETE /v1/owners/{id}/keys/{provider}", "GET /v1/owners", "DELETE /v1/owners/{id}",
		"POST /v1/tokens", "GET /v1/tokens", "DELETE /v1/tokens/{id}",
		"GET /v1/me",
		"GET /v1/push/key", "POST /v1/push/subscriptions", "GET /v1/push/subscriptions",
		"DELETE /v1/push/subscriptions", "POST /v1/push/subscriptions/test",
		"POST /v1/login-links", "GET /v1/logins", "DELETE /v1/logins", "DELETE /v1/logins/{id}",
		"GET /v1/threads/{id}/summary", "GET /v1/requests/{id}", "GET /v1/threads/{id}/rules",
		"GET /v1/audit", "GET /v1/threads/{id}/turns/{turn}/tool-calls/{call}/result",
		"GET /v1/usage", "GET /v1/workspace/status", "GET /v1/workspace/setup",
		"GET /v1/trust", "POST /v1/trust", "DELETE /v1/trust", "GET /v1/trust/review",
		"POST /v1/threads", "GET /v1/threads", "GET /v1/threads/summary",
		"GET /v1/threads/{id}", "PATCH /v1/threads/{id}", "DELETE /v1/threads/{id}",
		"POST /v1/threads/{id}/fork", "POST /v1/threads/{id}/undo", "POST /v1/threads/{id}/retry",
		"POST /v1/threads/{id}/compact", "POST /v1/threads/{id}/resume", "GET /v1/threads/{id}/events",
		"POST /v1/threads/{id}/turns", "GET /v1/threads/{id}/turns/{turn}", "POST /v1/threads/{id}/turns/{turn}/steer",
		"POST /v1/threads/{id}/turns/{turn}/wake", "POST /v1/threads/{id}/signals",
		"POST /v1/threads/{id}/turns/{turn}/interrupt", "POST /v1/threads/{id}/turns/{turn}/cancel",
		"POST /v1/threads/{id}/turns/{turn}/tool-calls/{call}/result", "POST /v1/approvals/{id}",
		"POST /v1/user-input/{thread}/{id}", "GET /v1/inbox", "GET /v1/events", "GET /v1/operations",
		"GET /metrics", "GET /v1/waiting", "GET /v1/providers", "POST /v1/config/reload",
		"GET /v1/threads/{id}/diff",
		"GET /v1/threads/{id}/files", "GET /v1/threads/{id}/files/content",
		"POST /v1/uploads", "DELETE /v1/uploads/{file}", "GET /v1/threads/{id}/uploads/{file}",
		"POST /v1/chat", "GET /v1/chat/{id}/stream", "GET /v1/chat/{id}/messages", "POST /v1/chat/{id}/stop",
		"POST /v1/ag-ui",
		"GET /v1/threads/{id}/jobs", "GET /v1/threads/{id}/jobs/{job}", "DELETE /v1/threads/{id}/jobs/{job}",
		"GET /v1/threads/{id}/worktree", "POST /v1/threads/{id}/worktree/merge", "DELETE /v1/threads/{id}/worktree",
		"GET /v1/threads/{id}/todos", "POST /v1/threads/{id}/side-questions",
		"GET /v1/threads/{id}/export", "POST /v1/import", "GET /v1/backup",
		"POST /v1/schedules", "GET /v1/schedules", "GET /v1/schedules/{id}", "PATCH /v1/schedules/{id}",
		"DELETE /v1/schedules/{id}", "POST /v1/schedules/{id}/run",
	}
	placeholder = regexp.MustCompile(`\{\w+\}`)
)

// call calls a route with one value for all its path's parameters.
func (r *rig) call(route, value, body string, headers ...string) harness.Response {
	method, path, _ := strings.Cut(placeholder.ReplaceAllLiteralString(route, value), " ")
	return r.Do(method, path, body, headers...)
}

func TestNoDataRouteAnswersWithoutTheToken(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		id := r.NewThread("")
		for _, authorization := range []string{"", "Bearer", "Bearer wrong", "Bearer " + harness.Token[:20],
			"Basic " + harness.Token, harness.Token} {
			for _, route := range append([]string{"GET /v1/nothing", "GET /v1/threads?token=" + harness.Token},
				dataRoutes...) {
				answer := r.call(route, string(id), `{"prompt":"hi","title":"changed"}`, "Authorization", authorization)
				r.is(answer, http.StatusUnauthorized,
					`{"error":{"status":401,"code":"unauthorized","message":"~Bearer"}}`)
				equal(t, answer.Header.Get("WWW-Authenticate"), "Bearer")
			}
		}
		for _, route := range publicRoutes {
			r.is(r.call(route, "", "", "Authorization", ""), http.StatusOK, `{}`)
		}
		r.is(r.Do(http.MethodGet, "/v1/threads", "", "Authorization", "bearer "+harness.Token), http.StatusOK,
			`[{"title":null,"latest_turn_id":null}]`)
	})
}

func TestForeignHostIsRefused(t *testing.T) {
	once(t, func(_ *testing.T, r *rig) {
		for _, host := range []string{"other.example", "localhost.other.example:7878", "127.0.0.1.other.example",
			"sub.tunnel.example"} {
			r.Post("/v1/threads", "", "Host", host).Refused(http.StatusForbidden, "allowed_hosts")
			r.Do(http.MethodGet, "/v1/runtime/info", "", "Host", host).Refused(http.StatusForbidden, "allowed_hosts")
		}
		for _, host := range []string{"localhost", "LOCALHOST:1", "127.0.0.1:7878", "[::1]:7878", "tunnel.example",
			"Tunnel.example:443"} {
			r.is(r.Do(http.MethodGet, "/v1/threads", "", "Host", host), http.StatusOK, `[]`)
		}
	}, `allowed_hosts = ["tunnel.example"]`)
}

func TestForeignOriginGetsNoGrantAndChangesNothing(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		const allowed, grant = "https://app.example", "Access-Control-Allow-Origin"
		for _, origin := range []string{"https://other.example", "null", "http://app.example",
			allowed + ".other.example", "http://127.0.0.1:1"} {
			for _, method := range []string{http.MethodOptions, http.MethodPost} {
				answer := r.Do(method, "/v1/threads", "", "Origin", origin)
				answer.Refused(http.StatusForbidden, "cors_origins")
				equal(t, answer.Header.Get(grant), "")
			}
		}
		r.is(r.Do(http.MethodGet, "/v1/threads", "", "Origin", r.URL), http.StatusOK, `[]`)

		preflight := r.Do(http.MethodOptions, "/v1/threads", "", "Origin", allowed, "Authorization", "")
		equal(t, []any{preflight.Status, preflight.Header.Get(grant)}, []any{http.StatusNoContent, allowed})
		contains(t, preflight.Header.Get("Access-Control-Allow-Headers"), "Authorization", "Idempotency-Key",
			"Last-Event-ID",
			"traceparent", "tracestate")
		r.Post("/v1/threads", "", "Origin", allowed, "Authorization", "").Refused(http.StatusUnauthorized, "token")
		created := r.Post("/v1/threads", "", "Origin", allowed)
		equal(t, []any{created.Status, created.Header.Get(grant)}, []any{http.StatusCreated, allowed})
	}, `cors_origins = ["https://app.example"]`)
}
