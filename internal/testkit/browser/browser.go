// Package browser drives pages in headless Chromium and Firefox, which can reach only loopback.
package browser

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// engine is what differs between browsers.
type engine interface {
	navigate(url string) error
	// evaluate awaits a script whose value is a string.
	evaluate(script string) (string, error)
	press(press) error
	key(key rune) error
	resize(screen) error
	screenshot() ([]byte, error)
}

type screen struct {
	width, height int64
	touch         bool
}

var desktop, phone = screen{1280, 800, false}, screen{390, 800, true}

// helpers are in scope for every expression. find gives the last visible element
// that matches a selector and shows a text.
const helpers = `
	const all = (selector) => [...document.querySelectorAll(selector)];
	const texts = (selector) => all(selector).map((e) => e.textContent);
	const find = (selector, text = '') => all(selector).findLast((e) =>
		e.checkVisibility() && (e.ariaLabel ?? '').concat(e.innerText, e.value ?? '').includes(text));
`

// Tab is one page. An uncaught exception or a breach of its security policy fails the test.
type Tab struct {
	t      testing.TB
	engine engine
	screen screen
	// pressed is the time on the last press.
	pressed time.Time

	mu       sync.Mutex
	troubles []string
}

func (tab *Tab) start(e engine) *Tab {
	tab.t.Helper()
	tab.engine = e
	tab.t.Cleanup(func() {
		for _, trouble := range tab.Troubles() {
			tab.t.Errorf("in the page: %s", trouble)
		}
	})
	tab.show(desktop)
	return tab
}

func (tab *Tab) show(s screen) {
	tab.t.Helper()
	tab.screen = s
	harness.Check(tab.t, tab.engine.resize(s))
}

// AsPhone makes the tab 390 pixels wide, with a touch screen. Clicks are then taps.
func (tab *Tab) AsPhone() {
	tab.t.Helper()
	tab.show(phone)
}

func (tab *Tab) note(trouble string) {
	tab.mu.Lock()
	defer tab.mu.Unlock()
	tab.troubles = append(tab.troubles, trouble)
}

// Troubles returns the exceptions and breaches so far, which then fail no test.
func (tab *Tab) Troubles() (troubles []string) {
	tab.mu.Lock()
	defer tab.mu.Unlock()
	troubles, tab.troubles = tab.troubles, nil
	return troubles
}

// Load loads a page anew, even if only its fragment differs from the one in view.
func (tab *Tab) Load(url string) {
	tab.t.Helper()
	harness.Check(tab.t, tab.engine.navigate("about:blank"))
	harness.Check(tab.t, tab.engine.navigate(url))
}

// LogIn follows a new link to the console at base, and waits for its first page.
func (tab *Tab) LogIn(daemon *harness.Client, base string) {
	tab.t.Helper()
	tab.Load(base + "/#/login/" + harness.As[thread.LoginLink](daemon.Post("/v1/login-links", ""),
		http.StatusCreated).Code)
	tab.Sees(".shell h1", "")
}

// Go changes the fragment.
func (tab *Tab) Go(fragment string) {
	tab.t.Helper()
	Eval[string](tab, fmt.Sprintf("location.hash = %q", fragment))
}

// Eval returns the value of an expression, which may await.
func Eval[T any](tab *Tab, expression string) (value T) {
	tab.t.Helper()
	text, err := tab.engine.evaluate(
		fmt.Sprintf("(async () => {%s return JSON.stringify(await (%s) ?? null)})()", helpers, expression))
	if err == nil {
		err = json.Unmarshal([]byte(text), &value)
	}
	if err != nil {
		tab.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// Until waits for a condition to hold.
func (tab *Tab) Until(condition string) {
	tab.t.Helper()
	if shown := Eval[string](tab, fmt.Sprintf(`await (async () => {
		const rest = (ms) => new Promise((wake) => setTimeout(wake, Math.min(ms, 150)));
		for (let ms = 20, end = Date.now() + %d; !(%s); await rest(ms *= 1.3)) {
			if (Date.now() > end) return document.title + '\n' + document.body.innerText.slice(-3000);
		}
		return '';
	})()`, (harness.Patience/2).Round(time.Second).Milliseconds(), condition)); shown != "" {
		tab.t.Fatalf("timed out waiting for %s, on:\n%s", condition, shown)
	}
}

func finding(selector, text string) string {
	return fmt.Sprintf("find(%s, %s)", harness.JSON(selector), harness.JSON(text))
}

// Sees waits until each text shows in an element that matches.
func (tab *Tab) Sees(selector string, texts ...string) {
	tab.t.Helper()
	for _, text := range texts {
		tab.Until(finding(selector, text))
	}
}

// Expect is Sees for what shows only for a moment, which a busy machine could miss. Call it before the cause. What it
// returns waits for the element, and gives the text that it had.
func (tab *Tab) Expect(selector, text string) (seen func() string) {
	tab.t.Helper()
	i := Eval[int](tab, fmt.Sprintf(`((i) => (new MutationObserver((_, observer) => {
		if (expected[i] = %s?.textContent) observer.disconnect();
	}).observe(document, { subtree: true, childList: true, attributes: true }), i))
	((window.expected ??= []).push('') - 1)`, finding(selector, text)))
	return func() string {
		tab.t.Helper()
		tab.Until(fmt.Sprintf("expected[%d] /* %s */", i, finding(selector, text)))
		return Eval[string](tab, fmt.Sprintf("expected[%d]", i))
	}
}

// Lacks waits until no element that matches shows the text.
func (tab *Tab) Lacks(selector, text string) {
	tab.t.Helper()
	tab.Until("!" + finding(selector, text))
}

// SetHidden does what a switch of tabs does. A headless browser shows them all.
func (tab *Tab) SetHidden(hidden bool) {
	tab.t.Helper()
	Eval[bool](tab, fmt.Sprintf(`Object.defineProperty(document, 'hidden', { value: %t, configurable: true }),
		document.hasFocus = () => !document.hidden, document.dispatchEvent(new Event('visibilitychange'))`, hidden))
}
