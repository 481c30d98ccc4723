package owners_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// rule is what an owner's token gets of a route.
type rule int

const (
	// open needs no token, and has no data.
	open rule = iota + 1
	// operators refuses it, whatever it names.
	operators
	// own answers for another's thread or request as for one that does not exist.
	own
	// scoped answers with the owner's share, and stream does so without end.
	scoped
	stream
)

var rules = map[string]rule{
	"health": open, "live": open, "getOpenAPI": open, "getInfo": open, "logIn": open,

	"getMetrics": operators, "getWorkspaceStatus": operators, "listProviders": operators, "reloadConfig": operators,
	"wakeTurn": operators, "postSignal": operators, "importThreads": operators, "backUp": operators,
	"createSchedule": operators, "listSchedules": operators, "getSchedule": operators, "updateSchedule": operators,
	"deleteSchedule": operators, "runSchedule": operators, "countWaiting": operators, "listOperations": operators,
	"mintToken": operators, "listTokens": operators, "revokeToken": operators, "getSetup": operators,
	"mergeWorktree": operators, "removeWorktree": operators, "askAside": operators,
	"listOwners": operators, "eraseOwner": operators,
	"reviewTrust": operators, "trust": operators, "listTrust": operators, "revokeTrust": operators,
	"listAudit": operators, "getToolResult": operators, "listRules": operators,

	"getSnapshot": own, "getSummary": own, "updateThread": own, "deleteThread": own, "resumeThread": own,
	"forkThread": own, "undoTurns": own, "retryTurn": own, "streamThread": own, "startTurn": own,
	"compactThread": own, "getTurn": own, "steerTurn": own, "interruptTurn": own, "cancelTurn": own,
	"listJobs": own, "getJob": own, "stopJob": own, "exportThread": own, "getWork": own, "listTodos": own,
	"getStanding": own, "setOwnerKey": own, "listOwnerKeys": own, "removeOwnerKey": own,
	"getRequest":     own,
	"decideApproval": own, "answerQuestions": own, "resolveToolCall": own, "getDiff": own,

	"createThread": scoped, "listThreads": scoped, "listSummaries": scoped, "listInbox": scoped, "getUsage": scoped,
	"streamAll": stream,

	"getIdentity": scoped, "createLoginLink": scoped, "listLogins": scoped, "revokeLogins": scoped,
	"revokeLogin": scoped, "getPushKey": scoped, "listPushSubscriptions": scoped,
	// Only a browser has a subscription.
	"subscribePush": operators, "unsubscribePush": operators, "testPush": operators,

	"uploadFile": scoped, "deleteUpload": own, "getUpload": own, "listFiles": own, "getFile": own,

	// A chat that is not the caller's is one that has yet to begin.
	"postChat": scoped, "resumeChat": scoped, "listChatMessages": scoped, "runAgent": scoped, "stopChat": own,
}

// bodies are those of the routes that refuse an empty one before they look at an id.
var bodies = map[string]string{"decideApproval": `{"decision":"allow"}`}

var wildcard = regexp.MustCompile(`\{\w+\}`)

// target names what a path can name.
type target struct{ thread, turn, request string }

func (at target) fill(path string) string {
	for _, route := range []string{"/v1/approvals/", "/v1/logins/", "/v1/requests/", "/v1/user-input/{thread}/"} {
		path = strings.Replace(path, route+"{id}", route+at.request, 1)
	}
	path = strings.NewReplacer("{id}", at.thread, "{thread}", at.thread, "{turn}", at.turn).Replace(path)
	return wildcard.ReplaceAllString(path, "other")
}

func (at target) masked(text string) string {
	return strings.NewReplacer(at.thread, "THREAD", at.turn, "TURN", at.request, "REQUEST").Replace(text)
}

func TestEveryRouteHasARuleThatKeepsOwnersApart(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		bob := r.user("bob")
		turn := bob.Start(bob.NewThread(`{"title":"SECRET"}`), `use refund {"order":"SECRET"}`)
		bobs := target{string(turn.ThreadID), string(turn.ID), string(bob.Approval(turn).ID)}
		nobodys := target{"thr_absent", "turn_absent", "req_absent"}
		before := r.Get(harness.ThreadPath(turn.ThreadID)).Body

		document := harness.As[struct {
			Paths map[string]map[string]struct{ OperationID string }
		}](r.Get("/openapi.json"), http.StatusOK)
		others := []*harness.Client{
			r.user("alice"), r.as(`{"owner":"alice","role":"approver"}`), r.as(`{"owner":"alice","role":"viewer"}`),
			r.as(`{"owner":"bob","profile":"shop","thread_id":"another"}`),
		}
		for path, methods := range document.Paths {
			for method, operation := range methods {
				for i, other := range others {
					id, method := operation.OperationID, strings.ToUpper(method)
					call := func(at target) harness.Response { return other.Do(method, at.fill(path), bodies[id]) }
					switch rules[id] {
					case open, stream:
					case operators:
						call(bobs).Refused(http.StatusForbidden, "")
					case own:
						theirs, absent := call(bobs), call(nobodys)
						if theirs.Status != http.StatusNotFound && (i == 0 || theirs.Status != http.StatusForbidden) ||
							bobs.masked(theirs.Body) != nobodys.masked(absent.Body) {
							t.Errorf("%s: another's gives %s, and nobody's %s", id, theirs.Body, absent.Body)
						}
					case scoped:
						has(t, call(bobs).Body, false, "SECRET", bobs.thread, `"model_calls":1`)
					default:
						t.Fatalf("%s (%s %s) has no rule for an owner's token", id, method, path)
					}
				}
			}
		}
		equal(t, r.Get(harness.ThreadPath(turn.ThreadID)).Body, before)
	}, shop)
}

func TestFiltersAndTheFeedKeepToOneOwner(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		alice, bob := r.user("alice"), r.user("bob")
		feeds := []*harness.Stream{alice.Open("/v1/events"), r.Open("/v1/events?owner=alice")}
		bob.Approval(bob.Start(bob.NewThread(`{"title":"common"}`), `use refund {"order":"SECRET"}`))
		r.Ends(r.Start(r.NewThread(""), "common SECRET"), thread.Completed)
		id := alice.NewThread("")
		alice.Ends(alice.Start(id, `use spawn_agent {"prompt":"common words"}`), thread.Completed)
		alice.Approval(alice.Start(id, `use refund {"order":"mine"}`))

		for _, c := range []struct {
			*harness.Client
			query string
		}{{alice, "?"}, {r.Client, "?owner=alice&"}} {
			equal(t, len(list[thread.Thread](c.Client, "/v1/threads"+c.query+"include_children=true")), 2)
			equal(t, len(list[thread.Summary](c.Client, "/v1/threads/summary"+c.query+"search=comm")), 1)
			equal(t, len(list[thread.Summary](c.Client, "/v1/threads/summary"+c.query+"search=secret")), 0)
			equal(t, len(list[json.RawMessage](c.Client, "/v1/inbox"+c.query)), 1)
			usage := harness.As[thread.UsageReport](c.Get("/v1/usage"+c.query), http.StatusOK)
			equal(t, usage.Totals.ModelCalls, 4)
		}
		has(t, r.Get("/v1/usage?group_by=owner").Body, true, `"key":"alice"`, `"key":"bob"`, `"key":""`)
		has(t, alice.Get("/v1/usage?group_by=owner&since=2020-01-01T00:00:01Z").Body, false, "bob")
		alice.Get("/v1/threads?owner=bob").Refused(http.StatusForbidden, "own owner")
		r.Get("/v1/threads?owner=").Refused(http.StatusBadRequest, "empty")
		equal(t, len(list[json.RawMessage](r.as(`{"role":"viewer","all_owners":true}`), "/v1/inbox")), 2)

		gone := alice.NewThread("")
		equal(t, alice.Do(http.MethodDelete, harness.ThreadPath(gone), "").Status, http.StatusNoContent)
		for _, feed := range feeds {
			equal(t, feed.Until(thread.ThreadDeleted).ThreadID, gone)
			has(t, harness.JSON(feed.Seen), false, "SECRET", "bob")
			has(t, harness.JSON(feed.Seen), true, "common words")
		}
	}, shop)
}

func TestEachOwnerHasItsOwnIDsAndKeys(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		alice, bob := r.user("alice"), r.user("bob")
		equal(t, r.NewThread(`{"id":"chat","title":"the operator's"}`), "chat")
		for name, c := range map[string]*harness.Client{"alice": alice, "bob": bob} {
			for range 2 {
				made := c.Post("/v1/threads", `{"id":"chat"}`, "Idempotency-Key", "same")
				equal(t, harness.As[thread.Thread](made, http.StatusCreated).ID, "chat")
			}
			equal(t, c.Ends(c.Start("chat", name), thread.Completed).ThreadID, "chat")
			equal(t, c.Snapshot("chat").Thread.Owner, thread.OwnerID(name))
			equal(t, c.Events("chat")[0].ThreadID, "chat")
			c.Post("/v1/threads", `{"id":"chat"}`).Refused(http.StatusConflict, "already a thread chat")
		}
		equal(t, r.Snapshot("chat").Thread.Title, "the operator's")
		equal(t, r.Snapshot(list[thread.Thread](r.Client, "/v1/threads?owner=bob")[0].ID).Thread.Owner, "bob")

		// What the operator names for an owner has that name for both.
		equal(t, r.NewThread(`{"id":"order-1","owner":"alice"}`), "order-1")
		equal(t, alice.Snapshot("order-1").Thread.ID, "order-1")
		alice.Post("/v1/threads", `{"id":"order-1"}`).Refused(http.StatusConflict, "already")
		r.Post("/v1/threads", `{"id":"order-1"}`).Refused(http.StatusConflict, "already")
		bob.Get("/v1/threads/order-1").Refused(http.StatusNotFound, "not found")
		equal(t, bob.NewThread(`{"id":"order-1"}`), "order-1")
		alice.Post("/v1/threads", `{"id":"a/b"}`).Refused(http.StatusBadRequest, "not an id")

		// A deleted id can be used again, and its fork keeps the old history.
		fork := harness.As[thread.Thread](alice.Post("/v1/threads/chat/fork", ""), http.StatusCreated).ID
		equal(t, alice.Do(http.MethodDelete, "/v1/threads/chat", "").Status, http.StatusNoContent)
		alice.Ends(alice.Start(alice.NewThread(`{"id":"chat"}`), "anew"), thread.Completed)
		has(t, harness.JSON(alice.Events("chat")), false, "heard: alice", "thread.deleted")
		has(t, harness.JSON(alice.Snapshot(fork)), true, "heard: alice")
		equal(t, alice.Open("/v1/events").Until(thread.ThreadDeleted).ThreadID, "chat")
	}, shop)
}
