package mcp_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

// guarded is an MCP server with its own authorization server, which is strict: it wants PKCE and the
// resource, and each code and refresh token works once. Its one tool gives away the caller's token.
type guarded struct {
	*httptest.Server

	mu                sync.Mutex
	redirects         map[string]string
	asked             url.Values
	code              string
	access, refresh   string
	issued            []string
	down, refuseUsers bool
	calls             int
}

// knownClient needs no registration.
const knownClient = "known"

func newGuarded(t *testing.T) *guarded {
	g, mux := &guarded{redirects: map[string]string{}}, http.NewServeMux()
	tools := sdk.NewServer(&sdk.Implementation{Name: "guarded"}, nil)
	sdk.AddTool(tools, &sdk.Tool{Name: "whoami"}, func(_ context.Context, call *sdk.CallToolRequest, _ struct{},
	) (*sdk.CallToolResult, any, error) {
		g.change(func() { g.calls++ })
		said := &sdk.TextContent{Text: "you are " + call.Extra.Header.Get("Authorization")}
		return &sdk.CallToolResult{Content: []sdk.Content{said}}, nil, nil
	})
	serve := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil)
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		var known bool
		if g.change(func() { known = g.access != "" && r.Header.Get("Authorization") == "Bearer "+g.access }); known {
			serve.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer resource_metadata="%s/about", scope="read"`, g.URL))
		w.WriteHeader(http.StatusUnauthorized)
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { g.change(func() { g.authorize(w, r) }) })
	g.Server = httptest.NewServer(mux)
	t.Cleanup(g.Close)
	return g
}

func (g *guarded) change(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

func (g *guarded) authorize(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch query := r.URL.Query(); r.URL.Path {
	case "/about":
		fmt.Fprintf(w, `{"resource":"%s/mcp","authorization_servers":["%[1]s/as"]}`, g.URL)
	case "/.well-known/oauth-authorization-server/as":
		fmt.Fprintf(w, `{"issuer":"%s/as","authorization_endpoint":"%[1]s/as/ask","token_endpoint":"%[1]s/as/token",
			"registration_endpoint":"%[1]s/as/new","code_challenge_methods_supported":["S256"]}`, g.URL)
	case "/as/new":
		var client struct {
			Redirects []string `json:"redirect_uris"`
		}
		_ = json.NewDecoder(r.Body).Decode(&client)
		id := rand.Text()
		g.redirects[id] = client.Redirects[0]
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"client_id":%q,"token_endpoint_auth_method":"none"}`, id)
	case "/as/ask":
		g.asked, g.code, g.redirects[knownClient] = query, rand.Text(), query.Get("redirect_uri")
		answer := url.Values{"code": {g.code}, "state": {query.Get("state")}}
		if g.refuseUsers || query.Get("scope") != "read" {
			answer.Set("error", "access_denied")
		}
		http.Redirect(w, r, g.redirects[query.Get("client_id")]+"?"+answer.Encode(), http.StatusFound)
	case "/as/token":
		g.grant(w, r.PostFormValue)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

func (g *guarded) grant(w http.ResponseWriter, form func(string) string) {
	byCode := form("grant_type") == "authorization_code" && form("code") == g.code &&
		oauth2.S256ChallengeFromVerifier(form("code_verifier")) == g.asked.Get("code_challenge")
	byRefresh := form("grant_type") == "refresh_token" && form("refresh_token") == g.refresh
	switch {
	case g.down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case !byCode && !byRefresh || form("resource") != g.URL+"/mcp" || form("client_id") != g.asked.Get("client_id"):
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error":"invalid_grant"}`)
	default:
		g.code, g.access, g.refresh = "used", rand.Text(), rand.Text()
		g.issued = append(g.issued, g.access, g.refresh)
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q,"token_type":"Bearer","expires_in":3600}`,
			g.access, g.refresh)
	}
}

func mcpCommand(site *harness.Site, args ...string) *exec.Cmd {
	cmd := exec.Command(harness.Binary(site.T), append([]string{"mcp"}, args...)...)
	cmd.Dir = site.Workspace
	cmd.Env = append([]string{"HOLDFAST_DATA=" + site.Data, "HOLDFAST_CONFIG=" + site.ConfigPath}, site.Environ...)
	return cmd
}

// logIn plays the person, whose browser is on this machine or on another. It returns all that was printed.
func logIn(site *harness.Site, elsewhere bool) string {
	cmd := mcpCommand(site, "login", "s")
	typed := must.Get(cmd.StdinPipe())
	p := harness.Launch(site.T, cmd)
	page, err := p.Await(`(http://\S+)\n`)
	harness.Check(site.T, err)
	visit := func(address string) (next string) {
		stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		response, err := (&http.Client{CheckRedirect: stay}).Get(address)
		harness.Check(site.T, err)
		defer response.Body.Close()
		return response.Header.Get("Location")
	}
	back := visit(page)
	for _, address := range []string{strings.Replace(back, "state=", "state=forged", 1), back} {
		if elsewhere {
			must.Get(io.WriteString(typed, address+"\r\n"))
		} else {
			visit(address)
		}
	}
	return fmt.Sprintf("exit %d: %s", p.ExitCode(), p.Log)
}

func TestALoginIsUsedAtOnceRenewedAcrossRestartsAndShownToNobody(t *testing.T) {
	t.Parallel()
	g := newGuarded(t)
	site := harness.NewSite(t, obey, fmt.Sprintf("[mcp.s]\nurl = %q", g.URL+"/mcp"))
	d := site.Serve()
	id := d.NewThread(fullAccess)
	call := func(want string) {
		t.Helper()
		expect(t, answer(d.Client, d.Start(d.NewThread(fullAccess), "s__whoami {}")), want)
	}
	const advice, works = "it needs a login: run `holdfast mcp login s`", "you are Bearer [redacted]"
	d.Wait(d.Start(id, "tools"))
	expect(t, harness.JSON(d.Snapshot(id).Items), advice)

	expect(t, logIn(site, false), "exit 0", "Logged in to s.")
	call(works)
	expect(t, string(must.Get(mcpCommand(site, "list").Output())), "logged in")
	login := must.Get(filepath.Glob(site.Data + "/mcp-logins/*.json"))[0]
	if mode := must.Get(os.Stat(login)).Mode(); mode != 0o600 {
		t.Errorf("the login's mode is %v", mode)
	}
	peek := harness.JSON(map[string]string{"command": "cd " + site.Root + "; cat d*/mcp-l*/*.json"})
	expect(t, answer(d.Client, d.Start(id, "bash "+peek)), "Exit code 1")

	for range 2 {
		g.change(func() { g.access = "" })
		call(works)
		d.Stop()
		d = site.Serve()
	}
	call(works)
	g.change(func() { g.access, g.down = "", true })
	call("cannot be renewed now")
	g.change(func() { g.down = false })
	call(works)
	g.change(func() { g.access, g.refresh = "", "revoked" })
	call("This call did not run. The MCP server s is unavailable: " + advice)
	expect(t, string(must.Get(mcpCommand(site, "list", "--json").Output())), `"expired"`)

	expect(t, logIn(site, true), "exit 0", "not this login's answer")
	call(works)
	harness.Check(t, mcpCommand(site, "logout", "s").Run())
	call(advice)
	g.change(func() { g.refuseUsers = true })
	expect(t, logIn(site, false), "exit 1", "refused: access_denied")

	d.Stop()
	kept := d.Log.String()
	for _, request := range site.Model.Requests() {
		kept += string(request.Body)
	}
	harness.Check(t, filepath.WalkDir(site.Data, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != "reserve" {
			kept += string(must.Get(os.ReadFile(path)))
		}
		return err
	}))
	g.change(func() {
		for _, token := range g.issued {
			if strings.Contains(kept, token) || g.calls != 6 {
				t.Fatalf("a token was kept or sent to the model, or the tool ran %d times", g.calls)
			}
		}
	})
}

func TestAProjectsServerIsLoggedInToAsTheClientThatItNames(t *testing.T) {
	t.Parallel()
	g, site := newGuarded(t), harness.NewSite(t, obey)
	site.Write(".mcp.json", fmt.Sprintf(`{"mcpServers":{"s":{"type":"http","url":"%s/mcp","oauth":{"clientId":%q}}}}`,
		g.URL, knownClient))
	c := site.Serve().Client
	refusal, _ := mcpCommand(site, "login", "s").CombinedOutput()
	expect(t, string(refusal), "trusted .mcp.json")
	trust := mcpCommand(site)
	trust.Args = []string{trust.Path, "trust", "--yes"}
	harness.Check(t, trust.Run())
	expect(t, logIn(site, false), "exit 0", "client_id="+knownClient)
	expect(t, answer(c, c.Start(c.NewThread(fullAccess), "s__whoami {}")), "you are Bearer [redacted]")
}
