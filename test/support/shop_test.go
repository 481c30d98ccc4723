// Package support_test runs examples/support as its README says, and uses it in a real browser.
package support_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/npm"
	"github.com/holdfast-runtime/holdfast/internal/testkit/process"
)

const example = "../../examples/support"

func TestMain(m *testing.M) {
	defer browser.Stop()
	harness.Main(m)
}

// sources returns all that the example runs, by name, without what a run leaves there.
func sources() map[string]string {
	found := map[string]string{}
	for _, entry := range must.Get(os.ReadDir(example)) {
		name := entry.Name()
		if !entry.IsDir() && name != "holdfast" && name != "README.md" && name[0] != '.' {
			found[name] = string(must.Get(os.ReadFile(filepath.Join(example, name))))
		}
	}
	return found
}

// shop is a running copy of the example, on ports of its own.
type shop struct {
	*harness.Process
	t           *testing.T
	page, api   string
	daemonsSeen int
}

func start(t *testing.T) *shop {
	page, model, api := process.FreePort(), process.FreePort(), process.FreePort()
	dir := t.TempDir()
	moved := strings.NewReplacer("3800", page, "3801", model, "3802", api, `provider = "scripted"`,
		fmt.Sprintf("provider = 'other'\nproviders.other = { base_url = %q, model = 'm' }", stallOnce(t, model)))
	for name, text := range sources() {
		harness.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(moved.Replace(text)), 0o700))
	}
	harness.Check(t, os.Symlink(npm.ModulesOf(t, example+"/package.json"), filepath.Join(dir, "node_modules")))
	cmd := exec.Command(filepath.Join(dir, "run"))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "HOLDFAST_BIN=" + harness.Binary(t)}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s := &shop{Process: harness.Launch(t, cmd), t: t, page: "http://127.0.0.1:" + page, api: "http://127.0.0.1:" + api}
	t.Cleanup(func() {
		s.Signal(syscall.SIGTERM)
		s.ExitsWithin(harness.Patience)
	})
	s.daemon()
	return s
}

// stallOnce is a provider that relays the example's model. Its first reply stops after three words, for good.
func stallOnce(t *testing.T, port string) string {
	first := make(chan bool, 1)
	first <- true
	close(first)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /chat/completions", func(w http.ResponseWriter, r *http.Request) {
		reply, err := http.Post("http://127.0.0.1:"+port+"/v1/chat/completions", "application/json", r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer reply.Body.Close()
		w.Header().Set("Content-Type", reply.Header.Get("Content-Type"))
		const threeEvents = 6
		for n, stalls, lines := 1, <-first, bufio.NewScanner(reply.Body); lines.Scan(); n++ {
			fmt.Fprintln(w, lines.Text())
			if _ = http.NewResponseController(w).Flush(); stalls && n == threeEvents {
				<-r.Context().Done()
				return
			}
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// daemon waits until the latest daemon serves, and returns its process id.
func (s *shop) daemon() int {
	s.t.Helper()
	pid, err := s.Await(fmt.Sprintf(`(?s)(?:kill -9 (\d+)\n.*?serving.*?){%d}`, s.daemonsSeen+1))
	harness.Check(s.t, err)
	return must.Get(strconv.Atoi(pid))
}

// kill ends the daemon with kill -9, and waits for the next.
func (s *shop) kill() {
	s.t.Helper()
	harness.Check(s.t, syscall.Kill(s.daemon(), syscall.SIGKILL))
	s.daemonsSeen++
	s.daemon()
}

// interrupt is Ctrl-C, which a terminal sends to the whole group.
func (s *shop) interrupt() {
	s.t.Helper()
	daemon := s.daemon()
	harness.Check(s.t, syscall.Kill(-s.PID(), syscall.SIGINT))
	if code, alive := s.ExitCode(), syscall.Kill(daemon, 0) == nil; code != 0 || alive {
		s.t.Fatalf("after Ctrl-C the exit code is %d, and whether the daemon lives is %v", code, alive)
	}
}

func (s *shop) open(name string) *browser.Tab {
	tab := browser.Open(s.t)
	tab.Load(s.page + "/" + name)
	return tab
}

// as calls holdfast with the token that a person's page gets.
func (s *shop) as(name string) *harness.Client {
	s.t.Helper()
	minted := harness.As[struct{ Token string }](harness.NewClient(s.t, s.page).Post("/token/"+name, ""),
		http.StatusCreated)
	return harness.NewClient(s.t, s.api).With(minted.Token)
}

func (s *shop) payments() string {
	return strings.Join(regexp.MustCompile(`Paid .*`).FindAllString(s.Log.String(), -1), "; ")
}
