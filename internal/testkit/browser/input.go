package browser

import (
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

// press is one click or tap.
type press struct {
	x, y  float64
	touch bool
	// count is 2 for the second half of a double click.
	count int64
	// at is the time on its events, which a busy machine then cannot stretch.
	at time.Time
}

// deliberation is longer than the console wants a person to have seen a control, or to have paused between taps.
// Chromium dates a press so much ahead. Firefox cannot, so there a press that is not counted is repeated after it.
const deliberation = 600 * time.Millisecond

// aiming finds where to click, once an element is enabled, at rest and not covered.
// The page may still move before the click, so one that misses is swallowed.
const aiming = `await (async (e) => {
	if (!e || e.disabled) return false;
	e.scrollIntoView({ block: 'nearest' });
	const before = e.getBoundingClientRect();
	await new Promise((wake) => requestAnimationFrame(() => requestAnimationFrame(wake)));
	const { x, y, width, height } = e.getBoundingClientRect();
	const point = [x + width / 2, y + height / 2];
	if (x !== before.x || y !== before.y || !e.contains(document.elementFromPoint(...point))) return false;
	window.aim?.guard.abort();
	window.aim = { point, hit: false, guard: new AbortController() };
	addEventListener('click', (click) => {
		aim.hit = e.contains(click.target);
		if (!aim.hit) click.stopPropagation(), click.preventDefault();
	}, { capture: true, once: true, signal: aim.guard.signal });
	return true;
})(%s)`

// Click clicks with the mouse, or taps on a phone.
func (tab *Tab) Click(selector, text string) {
	tab.t.Helper()
	tab.hit(selector, text)
}

func (tab *Tab) hit(selector, text string) press {
	tab.t.Helper()
	const attempts = 10
	for range attempts {
		tab.Until(fmt.Sprintf(aiming, finding(selector, text)))
		point := Eval[[2]float64](tab, "aim.point")
		p := press{point[0], point[1], tab.screen.touch, 1, tab.now().Add(deliberation)}
		tab.pressed = p.at
		if harness.Check(tab.t, tab.engine.press(p)); Eval[bool](tab, "aim.hit") {
			return p
		}
		tab.Until(fmt.Sprintf("Date.now() > %d", time.Now().Add(deliberation).UnixMilli()))
	}
	tab.t.Fatalf("%d clicks missed %s", attempts, finding(selector, text))
	return press{}
}

// DoubleClick clicks or taps twice. The second lands on whatever has taken that place in the meantime.
func (tab *Tab) DoubleClick(selector, text string) {
	tab.t.Helper()
	const gap = 150 * time.Millisecond
	p := tab.hit(selector, text)
	p.count, p.at = 2, p.at.Add(gap)
	tab.pressed = p.at
	tab.Until(fmt.Sprintf("Date.now() > %d", time.Now().Add(gap).UnixMilli()))
	harness.Check(tab.t, tab.engine.press(p))
}

// now is no earlier than the last press.
func (tab *Tab) now() time.Time {
	if now := time.Now(); now.After(tab.pressed) {
		return now
	}
	return tab.pressed
}

// Aim returns a press that is already on its way to an element, and lands on whatever has taken its place.
func (tab *Tab) Aim(selector, text string) (land func()) {
	tab.t.Helper()
	tab.Until(fmt.Sprintf("Date.now() > %d", tab.pressed.Add(deliberation).UnixMilli()))
	tab.Until(fmt.Sprintf(aiming, finding(selector, text)))
	point := Eval[[2]float64](tab, "(aim.guard.abort(), aim.point)")
	p := press{point[0], point[1], tab.screen.touch, 1, time.Now()}
	return func() { harness.Check(tab.t, tab.engine.press(p)) }
}

// Press presses a button.
func (tab *Tab) Press(label string) {
	tab.t.Helper()
	tab.Click("button", label)
}

// Type replaces a field's text. A newline at the end is the Enter key.
func (tab *Tab) Type(selector, text string) {
	tab.t.Helper()
	text, enter := strings.CutSuffix(text, "\n")
	tab.Until(fmt.Sprintf(
		"((e) => e && !e.readOnly && (e.focus(), e.select(), document.execCommand('insertText', false, %s)))(%s)",
		harness.JSON(text), finding(selector, "")))
	if enter {
		tab.Keys("\r")
	}
}

// These keys type nothing. Their codes are WebDriver's.
const (
	End  = "\ue010"
	Home = "\ue011"
	Up   = "\ue013"
	Down = "\ue015"
)

// Keys presses keys. As on a real keyboard, one that the page handles types nothing.
func (tab *Tab) Keys(keys string) {
	tab.t.Helper()
	for _, key := range keys {
		harness.Check(tab.t, tab.engine.key(key))
	}
}

// Reach presses Tab until an element has the focus.
func (tab *Tab) Reach(selector, text string) {
	tab.t.Helper()
	const mostStops = 200
	tab.Sees(selector, text)
	for range mostStops {
		if Eval[bool](tab, "document.activeElement === "+finding(selector, text)) {
			return
		}
		tab.Keys("\t")
	}
	tab.t.Fatalf("the keyboard cannot reach %s", finding(selector, text))
}
