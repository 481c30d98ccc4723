package browser

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

// A process's tests share each of these. The shell is Chromium without its windows, and costs far less.
var shell, whole = shared("chromium-headless-shell"), shared("chromium")

var (
	stopping sync.Mutex
	stops    []func()
)

// shared starts a program when it is first needed. If it is missing, any Chromium will do.
func shared(program string) func() (context.Context, error) {
	return sync.OnceValues(func() (context.Context, error) {
		path, _ := exec.LookPath(program)
		return startChromium(cmp.Or(os.Getenv("HOLDFAST_TEST_CHROMIUM"), path))
	})
}

func startChromium(path string) (context.Context, error) {
	home := must.Get(os.MkdirTemp("", "holdfast-browser-"))
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.UserDataDir(home), chromedp.DisableGPU,
		chromedp.NoInheritEnv, chromedp.Env("HOME="+home, "PATH="+os.Getenv("PATH")),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		// These start processes for each window that no test sees.
		chromedp.Flag("disable-features", "Translate,BackForwardCache,SpareRendererForSitePerProcess,"+
			"PreloadTopChromeWebUI,InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup"),
		// Chromium does not start as root with its sandbox.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	})
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ := chromedp.NewContext(allocator)
	stopping.Lock()
	defer stopping.Unlock()
	stops = append(stops, func() {
		_ = chromedp.Cancel(ctx)
		release()
		os.RemoveAll(home)
	})
	return ctx, chromedp.Do(ctx)
}

// Stop ends each Chromium that was started. It is for a TestMain.
func Stop() {
	for _, stop := range stops {
		stop()
	}
}

// Open opens a tab in a profile of its own, with no cookies or storage.
func Open(t testing.TB) *Tab {
	t.Helper()
	return openProfile(t, shell)
}

// OpenWhole is Open in a Chromium that can also install a page and show notices.
func OpenWhole(t testing.TB) *Tab {
	t.Helper()
	return openProfile(t, whole)
}

func openProfile(t testing.TB, start func() (context.Context, error)) *Tab {
	t.Helper()
	root, err := start()
	if err != nil {
		t.Fatalf("%v: install chromium, or name it in HOLDFAST_TEST_CHROMIUM", err)
	}
	return openChromium(t, root, chromedp.WithNewBrowserContext())
}

// chromium is a page that is driven through the DevTools protocol.
type chromium struct {
	ctx context.Context
	// still asks for reduced motion. Without a GPU, a spinner keeps a core busy.
	still bool
}

func openChromium(t testing.TB, parent context.Context, options ...chromedp.ContextOption) *Tab {
	t.Helper()
	tab := &Tab{t: t}
	ctx, closeTab := chromedp.NewContext(parent, append(options, chromedp.WithListener(func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			tab.note(harness.JSON(e.ExceptionDetails))
		case *log.EventEntryAdded:
			if e.Entry.Source == "security" {
				tab.note(e.Entry.Text)
			}
		}
	}))...)
	t.Cleanup(closeTab)
	harness.Check(t, chromedp.Do(ctx))
	_, measuring := t.(*testing.B)
	c := &chromium{ctx, !measuring}
	harness.Check(t, c.darken(false))
	return tab.start(c)
}

func (tab *Tab) chromium() *chromium {
	c, ok := tab.engine.(*chromium)
	must.Hold(ok, "only Chromium can do this")
	return c
}

// Context is for calls of the DevTools protocol.
func (tab *Tab) Context() context.Context { return tab.chromium().ctx }

// Another opens a second tab of the same profile.
func (tab *Tab) Another() *Tab {
	ctx := tab.Context()
	return openChromium(tab.t, ctx, chromedp.WithExistingBrowserContext(chromedp.FromContext(ctx).BrowserContextID))
}

// WithoutPolicy makes later loads ignore their Content-Security-Policy.
func (tab *Tab) WithoutPolicy() {
	tab.t.Helper()
	_, err := chromedp.Call(tab.Context(), page.SetBypassCSP, page.SetBypassCSPParams{Enabled: true})
	harness.Check(tab.t, err)
}

func run[T any](c *chromium, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(c.ctx, harness.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (c *chromium) navigate(url string) error {
	_, err := run(c, chromedp.Navigate(url))
	return err
}

func (c *chromium) evaluate(script string) (string, error) {
	return run(c, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
}

func (c *chromium) press(p press) error {
	at := input.TimeSinceEpoch(float64(p.at.UnixNano()) / float64(time.Second))
	if p.touch {
		down := input.DispatchTouchEventParams{Type: "touchStart", Timestamp: at,
			TouchPoints: []*input.TouchPoint{{X: p.x, Y: p.y}}}
		up := input.DispatchTouchEventParams{Type: "touchEnd", Timestamp: at, TouchPoints: []*input.TouchPoint{}}
		_, err := chromedp.Call(c.ctx, input.DispatchTouchEvent, down)
		_, upErr := chromedp.Call(c.ctx, input.DispatchTouchEvent, up)
		return cmp.Or(err, upErr)
	}
	for _, kind := range []input.DispatchMouseEventType{"mousePressed", "mouseReleased"} {
		if _, err := chromedp.Call(c.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{
			Type: kind, X: p.x, Y: p.y, Timestamp: at, Button: "left", ClickCount: p.count,
		}); err != nil {
			return err
		}
	}
	return nil
}

var keyNames = map[string]string{
	"\r": "Enter", "\t": "Tab", "\x1b": "Escape", End: "End", Home: "Home", Up: "ArrowUp", Down: "ArrowDown",
}

func (c *chromium) key(key rune) error {
	event := input.DispatchKeyEventParams{Type: "keyDown", Key: cmp.Or(keyNames[string(key)], string(key))}
	if !unicode.Is(unicode.Co, key) {
		event.Text, event.WindowsVirtualKeyCode = string(key), int64(unicode.ToUpper(key))
	}
	_, err := chromedp.Call(c.ctx, input.DispatchKeyEvent, event)
	event.Type, event.Text = "keyUp", ""
	_, upErr := chromedp.Call(c.ctx, input.DispatchKeyEvent, event)
	return cmp.Or(err, upErr)
}

func (c *chromium) resize(s screen) error {
	var options []chromedp.EmulateViewportOption
	if s.touch {
		options = append(options, chromedp.EmulateMobile, chromedp.EmulateTouch)
	}
	_, err := run(c, chromedp.EmulateViewport(s.width, s.height, options...))
	return err
}

func (c *chromium) darken(dark bool) error {
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme(dark)}}
	if c.still {
		features = append(features, &emulation.MediaFeature{Name: "prefers-reduced-motion", Value: "reduce"})
	}
	_, err := chromedp.Call(c.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	return err
}

func (c *chromium) screenshot() ([]byte, error) { return run(c, chromedp.CaptureScreenshot()) }
