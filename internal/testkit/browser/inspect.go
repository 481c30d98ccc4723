package browser

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/npm"
)

func scheme(dark bool) string {
	if dark {
		return "dark"
	}
	return "light"
}

// settled lets transitions end, whose colours are neither theme's.
const settled = `(await new Promise(requestAnimationFrame), document.getAnimations().forEach((a) =>
	a.effect.getComputedTiming().endTime === Infinity || a.finish()), true)`

// audit lists axe-core's serious faults, of the open dialog if there is one, and a page that is wider than its screen.
const audit = `[
	...(await axe.run(find('dialog') ?? document, { preload: false, resultTypes: ['violations'], ...%s })).violations
		.filter(({ impact }) => impact === 'serious' || impact === 'critical')
		.flatMap(({ id, nodes }) => nodes.slice(0, 3).map((n) => id + ' at ' + n.target + ': ' + n.failureSummary)),
	...all('html, main, .page').filter((e) => e.scrollWidth > e.clientWidth + 1)
		.map((e) => e.localName + '.' + e.className + ' scrolls sideways'),
]`

// These are axe-core's options for all of its rules, and for those that a theme can break.
const (
	allRules    = "{ rules: { 'target-size': { enabled: true } } }"
	colourRules = "{ runOnly: ['color-contrast', 'link-in-text-block'] }"
)

func (tab *Tab) audit(dark bool, rules string) {
	tab.t.Helper()
	if !Eval[bool](tab, "'axe' in window") {
		source, err := os.ReadFile(npm.Axe.Path(tab.t))
		harness.Check(tab.t, err)
		_, err = tab.engine.evaluate(string(source) + "\n;''")
		harness.Check(tab.t, err)
	}
	tab.darken(dark)
	for _, fault := range Eval[[]string](tab, fmt.Sprintf(audit, rules)) {
		tab.t.Errorf("%s, at %d px, %s: %s", Eval[string](tab, "location.hash"), tab.screen.width, scheme(dark), fault)
	}
}

// Accessible requires that axe-core finds no serious fault, in light or dark, and that the page fits its screen.
func (tab *Tab) Accessible() {
	tab.t.Helper()
	tab.audit(true, colourRules)
	tab.audit(false, allRules)
}

// Inspect is Shot, and Accessible on a phone and on a desktop at half the cost: one is light, and the other dark.
// So what shows on only one of them is seen in one theme.
func (tab *Tab) Inspect(name string) {
	tab.t.Helper()
	tab.Shot(name)
	own := tab.screen
	tab.OnBothScreens(func() { tab.audit(tab.screen != own, allRules) })
}

// Shot saves four screenshots, if HOLDFAST_TEST_SHOTS names a directory: narrow and wide, light and dark.
func (tab *Tab) Shot(name string) {
	tab.t.Helper()
	dir := os.Getenv("HOLDFAST_TEST_SHOTS")
	if dir == "" {
		return
	}
	harness.Check(tab.t, os.MkdirAll(dir, 0o755))
	tab.OnBothScreens(func() {
		for _, dark := range []bool{true, false} {
			tab.darken(dark)
			image, err := tab.engine.screenshot()
			harness.Check(tab.t, err)
			file := fmt.Sprintf("%s-%d-%s.png", name, tab.screen.width, scheme(dark))
			harness.Check(tab.t, os.WriteFile(filepath.Join(dir, file), image, 0o644))
		}
	})
}

// OnBothScreens looks at a phone and at a desktop, and ends on the screen that the tab had.
func (tab *Tab) OnBothScreens(look func()) {
	tab.t.Helper()
	screens := []screen{phone, desktop}
	if tab.screen == phone {
		screens = []screen{desktop, phone}
	}
	for _, s := range screens {
		tab.show(s)
		look()
	}
}

func (tab *Tab) darken(dark bool) {
	tab.t.Helper()
	harness.Check(tab.t, tab.chromium().darken(dark))
	Eval[bool](tab, settled)
}
