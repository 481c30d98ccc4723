package cli_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

const loginLink = `http\S+/#/login/\w{26}`

// visit does with a link what the console does, and returns a function that reads the API.
func visit(t *testing.T, link string) (get func(path string) harness.Response) {
	t.Helper()
	base, code, _ := strings.Cut(link, "/#/login/")
	c := harness.NewClient(t, base)
	answer := c.Post("/v1/logins", `{"code":"`+code+`"}`, "User-Agent", "Netscape")
	key := harness.As[struct{ Key string }](answer, http.StatusCreated).Key
	cookie, _, _ := strings.Cut(answer.Header.Get("Set-Cookie"), ";")
	return func(path string) harness.Response {
		c.HTTP.CloseIdleConnections()
		return c.Do(http.MethodGet, path, "", "Holdfast-Login", key, "Cookie", cookie)
	}
}

func TestWebOpensListsAndRevokes(t *testing.T) {
	u := newUser(t, say("unused"))
	opener, opened := filepath.Join(u.Root, "opener"), filepath.Join(u.Root, "opened")
	harness.Check(t, syscall.Mkfifo(opened, 0o600))
	harness.Check(t, os.WriteFile(opener, []byte("#!/bin/sh\nprintf %s \"$1\" > "+opened+"\n"), 0o700))
	p := u.with("BROWSER=" + opener).run("web").exits(0).notes("Opening the console").never("█")
	link, err := os.ReadFile(opened)
	harness.Check(t, err)
	p.prints(string(link) + "\n")
	get := visit(t, string(link))
	harness.As[[]thread.Thread](get("/v1/threads"), http.StatusOK)

	id := string(decode[[]thread.Login](t, u.run("web", "logins", "--json").exits(0).stdout.String())[0].ID)
	u.run("web", "logins").exits(0).shows(id, "Netscape")
	u.run("web", "revoke").exits(2).notes("--all")
	u.run("web", "revoke", id).exits(0)
	get("/v1/threads").Refused(http.StatusUnauthorized, "revoked")

	get = visit(t, decode[struct{ URL string }](t, u.run("web", "--json").exits(0).stdout.String()).URL)
	u.run("web", "revoke", "--all").exits(0)
	get("/v1/threads").Refused(http.StatusUnauthorized, "revoked")

	u.run("web", "--role", "approver").exits(2).notes("--owner or --all-owners")
	u.run("web", "--role", "user", "--owner", "acme").exits(2).notes("approver or viewer")
	u.run("web", "--owner", "acme").exits(2).notes("need --role")
	p = u.run("web", "--role", "viewer", "--owner", "acme", "--name", "ana").exits(0).never("Opening").never("█").
		notes("only on this machine")
	get = visit(t, strings.TrimSpace(p.stdout.String()))
	get("/v1/tokens").Refused(http.StatusForbidden, "may not")
	u.run("web", "logins").exits(0).shows("ana viewer of acme")
	u.run("web", "--role", "viewer", "--all-owners", "--url", "https://agents.example").exits(0).notes("█▀").
		never("only on this machine")

	u.run("web", "--url", "agents.example").exits(2).notes("--url must be")
	u.run("web", "--url", "https://agents.example/team/").exits(0).notes("go to", "scan this", "█▀").
		shows("https://agents.example/team/#/login/")
}

func TestDemoInTheConsole(t *testing.T) {
	u := newViewer(t)
	p := u.terminal("demo", "--web")
	get := visit(t, p.await(p.stdout, loginLink))
	waiting := map[thread.RequestKind]int{}
	ended := map[thread.Status]int{}
	for _, summary := range harness.As[[]thread.Summary](get("/v1/threads/summary"), http.StatusOK) {
		// One waits for a signal, and the schedule's takes its time.
		if !strings.HasPrefix(summary.Title, "Tag") && !strings.HasPrefix(summary.Title, "Keep") {
			path := harness.TurnPath(thread.Turn{ThreadID: summary.ID, ID: summary.LatestTurnID})
			ended[harness.As[thread.Turn](get(path+"?wait=60"), http.StatusOK).Status]++
		}
	}
	if ended[thread.Completed] != 1 || ended[thread.Failed] != 1 {
		t.Errorf("the demo's turns are %v", ended)
	}
	p.shows("Ctrl-C ends").types("\n").shows("kill -9", "is up")
	diffs := ""
	for _, request := range harness.As[[]thread.InboxEntry](get("/v1/inbox"), http.StatusOK) {
		if waiting[request.Kind]++; request.ApprovalAsk != nil {
			diffs += request.Diff
		}
	}
	threads := harness.As[[]thread.Thread](get("/v1/threads?include_children=true"), http.StatusOK)
	usage := harness.As[thread.UsageReport](get("/v1/usage"), http.StatusOK).Totals
	if waiting[thread.RequestApproval] != 2 || waiting[thread.RequestUserInput] != 1 ||
		!strings.Contains(diffs, "total + n") ||
		len(threads) != 10 || usage.CostUSD == 0 || usage.CostComplete {
		t.Errorf("the demo has the requests %v, the diffs %q, %d threads and the usage %+v", waiting, diffs,
			len(threads), usage)
	}
	leavesNothing(u, p.types(ctrlC).exits(0), 2)
}
