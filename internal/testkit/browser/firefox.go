package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/process"
)

// preferences send all but loopback to a proxy that refuses it, and start nothing that a test does not need.
const preferences = `user_pref("network.proxy.type", 1);
user_pref("network.proxy.http", "127.0.0.1");
user_pref("network.proxy.http_port", %[1]s);
user_pref("network.proxy.ssl", "127.0.0.1");
user_pref("network.proxy.ssl_port", %[1]s);
user_pref("network.proxy.failover_direct", false);
user_pref("network.proxy.allow_bypass", false);
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("dom.push.connection.enabled", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
user_pref("fission.autostart", false);
user_pref("dom.ipc.processCount", 1);
user_pref("browser.tabs.remote.separatePrivilegedContentProcess", false);
user_pref("browser.newtabpage.enabled", false);
user_pref("browser.newtab.preload", false);
user_pref("browser.startup.homepage_override.mstone", "ignore");
user_pref("browser.preonboarding.enabled", false);
user_pref("browser.translations.enable", false);
user_pref("browser.ml.enable", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("datareporting.healthreport.uploadEnabled", false);
user_pref("extensions.formautofill.addresses.enabled", false);
user_pref("extensions.formautofill.creditCards.enabled", false);
user_pref("layout.spellcheckDefault", 0);
user_pref("layout.frame_rate", 10);
user_pref("ui.caretBlinkTime", 0);
user_pref("ui.prefersReducedMotion", 1);
`

// firefox is a page that is driven through WebDriver BiDi.
type firefox struct {
	conn    *websocket.Conn
	context string
	calls   int
	note    func(trouble string)
}

// object is a message of that protocol.
type object = map[string]any

// OpenFirefox starts a Firefox for this test. Its tab lacks what only Chromium can do, such as Inspect and Another.
func OpenFirefox(t testing.TB) *Tab {
	t.Helper()
	address := startFirefox(t)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, address+"/session", nil) //nolint:bodyclose // The connection owns it.
	harness.Check(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(64 << 20)
	tab := &Tab{t: t}
	f := &firefox{conn: conn, note: tab.note}
	var tree struct{ Contexts []struct{ Context string } }
	harness.Check(t, cmp.Or(
		f.call("session.new", object{"capabilities": object{}}, nil),
		f.call("session.subscribe", object{"events": []string{"log.entryAdded"}}, nil),
		f.call("browsingContext.getTree", object{}, &tree)))
	f.context = tree.Contexts[0].Context
	return tab.start(f)
}

func startFirefox(t testing.TB) (address string) {
	t.Helper()
	wall := httptest.NewUnstartedServer(http.NotFoundHandler())
	wall.Config.ErrorLog = log.New(io.Discard, "", 0)
	wall.Start()
	t.Cleanup(wall.Close)
	home := t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(home, "user.js"),
		fmt.Appendf(nil, preferences, must.Get(url.Parse(wall.URL)).Port()), 0o644))
	cmd := exec.Command(cmp.Or(os.Getenv("HOLDFAST_TEST_FIREFOX"), "firefox"),
		"--headless", "--no-remote", "--profile", home, "--remote-debugging-port", "0", "about:blank")
	cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p, err := process.Start(cmd)
	if err != nil {
		t.Fatalf("%v: install Firefox, or name it in HOLDFAST_TEST_FIREFOX", err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
		p.ExitsWithin(harness.Patience)
	})
	address, err = p.Await(`BiDi listening on (ws://\S+)\n`)
	harness.Check(t, err)
	return address
}

// call sends a command and reads up to its answer, noting the page's exceptions on the way.
func (f *firefox) call(method string, params object, result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	f.calls++
	if err := wsjson.Write(ctx, f.conn, object{"id": f.calls, "method": method, "params": params}); err != nil {
		return err
	}
	for {
		var message struct {
			ID             int
			Error, Message string
			Result         json.RawMessage
			Params         struct{ Type, Text string }
		}
		switch err := wsjson.Read(ctx, f.conn, &message); {
		case err != nil:
			return err
		case message.Params.Type == "javascript":
			f.note(message.Params.Text)
		case message.Error != "":
			return fmt.Errorf("%s: %s: %s", method, message.Error, message.Message)
		case message.ID == f.calls && result == nil:
			return nil
		case message.ID == f.calls:
			return json.Unmarshal(message.Result, result)
		}
	}
}

func (f *firefox) navigate(url string) error {
	return f.call("browsingContext.navigate", object{"context": f.context, "url": url, "wait": "complete"}, nil)
}

func (f *firefox) evaluate(script string) (string, error) {
	var outcome struct {
		Result           struct{ Value string }
		ExceptionDetails *struct{ Text string }
	}
	err := f.call("script.evaluate",
		object{"expression": script, "target": object{"context": f.context}, "awaitPromise": true}, &outcome)
	if outcome.ExceptionDetails != nil {
		return "", fmt.Errorf("threw %s", outcome.ExceptionDetails.Text)
	}
	return outcome.Result.Value, err
}

func (f *firefox) perform(source object, actions ...object) error {
	source["actions"] = actions
	return f.call("input.performActions", object{"context": f.context, "actions": []object{source}}, nil)
}

func (f *firefox) press(p press) error {
	kind := "mouse"
	if p.touch {
		kind = "touch"
	}
	return f.perform(object{"type": "pointer", "id": kind, "parameters": object{"pointerType": kind}},
		object{"type": "pointerMove", "x": int(p.x), "y": int(p.y)},
		object{"type": "pointerDown", "button": 0}, object{"type": "pointerUp", "button": 0})
}

var webDriverKeys = map[rune]rune{'\r': '\ue006', '\t': '\ue004', '\x1b': '\ue00c'}

func (f *firefox) key(key rune) error {
	value := string(cmp.Or(webDriverKeys[key], key))
	return f.perform(object{"type": "key", "id": "keyboard"},
		object{"type": "keyDown", "value": value}, object{"type": "keyUp", "value": value})
}

func (f *firefox) resize(s screen) error {
	return f.call("browsingContext.setViewport",
		object{"context": f.context, "viewport": object{"width": s.width, "height": s.height}}, nil)
}

func (f *firefox) screenshot() ([]byte, error) {
	var shot struct{ Data []byte }
	err := f.call("browsingContext.captureScreenshot", object{"context": f.context}, &shot)
	return shot.Data, err
}
