package owners_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// In these calls MARK is the caller's marker, and each id is one that any owner has been given.
var randomCalls = []string{
	`POST /v1/threads {"title":"MARK"}`, `POST /v1/threads {"id":"NAME","metadata":{"m":"MARK"}}`,
	`POST /v1/threads {"id":"THREAD","title":"MARK"}`, `PATCH /v1/threads/THREAD {"title":"MARK"}`,
	`POST /v1/threads/THREAD/turns {"prompt":"word MARK","queue":true}`,
	`POST /v1/threads/NAME/turns {"prompt":"use refund {\"order\":\"MARK\"}"}`,
	`POST /v1/threads/THREAD/turns {"prompt":"use spawn_agent {\"prompt\":\"word MARK\"}"}`,
	`POST /v1/threads/THREAD/turns/TURN/steer {"prompt":"MARK"}`, `POST /v1/threads/THREAD/turns/TURN/cancel`,
	`POST /v1/approvals/REQUEST {"decision":"deny","message":"MARK"}`, `GET /v1/threads/THREAD/turns/TURN`,
	`POST /v1/threads/THREAD/fork`, `POST /v1/threads/THREAD/undo`, `POST /v1/threads/NAME/retry`,
	`GET /v1/threads/THREAD`, `GET /v1/threads/NAME`, `GET /v1/threads/THREAD/export`, `DELETE /v1/threads/THREAD`,
	`GET /v1/threads?include_children=true`, `GET /v1/threads/summary?search=word`, `GET /v1/inbox`,
	`GET /v1/chat/THREAD/messages`, `GET /v1/chat/NAME/messages`, `POST /v1/chat/THREAD/stop`,
	`POST /v1/uploads?name=MARK MARK`, `POST /v1/threads/THREAD/turns {"files":[{"id":"FILE"}],"queue":true}`,
	`GET /v1/threads/THREAD/uploads/FILE`, `DELETE /v1/uploads/FILE`,
	`GET /v1/owners/me`, `GET /v1/owners/MARK/keys`,
	`GET /v1/threads?id_prefix=THREAD`, `GET /v1/usage?group_by=owner`, `GET /v1/usage?thread_id=THREAD`,
}

func TestNoOwnerEverSeesAnothersMarker(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		const seed, calls = 1, 300
		random := rand.New(rand.NewPCG(seed, 0))
		markers := []string{"markzero", "markone", "marktwo"}
		var clients []*harness.Client
		for _, marker := range markers {
			clients = append(clients, r.user(marker))
		}
		known := map[string][]string{"thr": {"thr_none"}, "turn": {"turn_none"}, "req": {"req_none"}}
		known["file"] = []string{"file_none"}
		// Half of the time it is one of the latest, which are likely to be live.
		pick := func(from []string) string {
			return from[len(from)-1-random.IntN(min(len(from), 3+random.IntN(2)*len(from)))]
		}
		ids, sawOwn := regexp.MustCompile(`"(?:id|turn_id)":"((thr|turn|req|appr|file)\w*)"`), 0
		for range calls {
			me := random.IntN(len(clients))
			call := strings.NewReplacer("MARK", markers[me], "NAME", fmt.Sprint("chat", random.IntN(2)),
				"THREAD", pick(known["thr"]), "TURN", pick(known["turn"]), "REQUEST", pick(known["req"]),
				"FILE", pick(known["file"]),
			).Replace(randomCalls[random.IntN(len(randomCalls))])
			method, rest, _ := strings.Cut(call, " ")
			path, body, _ := strings.Cut(rest, " ")
			answer := clients[me].Do(method, path, body, "Idempotency-Key", fmt.Sprint(random.IntN(calls)))
			if answer.Status == 0 || answer.Status >= http.StatusInternalServerError {
				t.Fatalf("%s: %d %s", call, answer.Status, answer.Body)
			}
			for other, marker := range markers {
				if sees := strings.Contains(answer.Body, marker); sees && other != me {
					t.Fatalf("%s of %s gave %s", call, markers[me], answer.Body)
				} else if sees {
					sawOwn++
				}
			}
			for _, id := range ids.FindAllStringSubmatch(answer.Body, -1) {
				kind := strings.Replace(id[2], "appr", "req", 1)
				known[kind] = append(known[kind], id[1])
			}
		}
		if sawOwn < calls/5 {
			t.Errorf("only %d calls showed anything", sawOwn)
		}
		for me, c := range clients {
			last, feed := c.NewThread(""), c.Open("/v1/events")
			feed.UntilFunc(func(e thread.Event) bool { return e.ThreadID == last })
			has(t, harness.JSON(feed.Seen), false, markers[(me+1)%3], markers[(me+2)%3])
		}
	}, shop)
}
