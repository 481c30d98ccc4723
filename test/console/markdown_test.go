package console_test

import (
	_ "embed"
	"fmt"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

//go:embed testdata/markdown.js
var awkwardMarkdown string

func TestRenderingDropsNothing(t *testing.T) {
	t.Parallel()
	d, tab := harness.NewSite(t, obey).Serve(), browser.Open(t)
	tab.Load(d.URL)
	const load = `(await import('./console/text/markdown.js')).markdownView`
	equal(t, browser.Eval[string](tab, "(\n"+awkwardMarkdown+")("+load+", 17, 1000)"), "")

	const table = "|a|b|\n|-|-|\n"
	// Each element is named before its text.
	for source, want := range map[string]string{
		"3~5 workers for 10~20 s, ~~not~~ 2*3*4": "p:3~5 workers for 10~20 s, del:not 2*3*4",
		"**a**/**b** and 这是**重点**内容":             "p:strong:a/strong:b and 这是strong:重点内容",
		table + "|`x|y`|z|":                      "th:ath:btd:code:x|ytd:z",
		table + "|1|2|3|":                        "th:ath:btd:1td:2td:3",
		"0. a\n0. b\n\n7) c\n\n+ d":              `li"0. ":ali"0. ":bli"7) ":cli"+ ":d`,
		"&copy; &#x41; &amp;lt; &shy; &x;":       "p:© A &lt; &shy; &x;",
		"[^1]: note":                             "p:[^1]: note",
		`[a](https://h "title") [b](c.go:1)`:     `p:[a:a](https://h "title") [b](c.go:1)`,
		">= 5":                                   "p:>= 5",
		"```go title=a.go\nx\n```":               "go title=a.gocode:x",
		"make \\\nall \\*.o \\(x\\)":             "p:make \\\nall *.o \\(x\\)",
	} {
		equal(t, browser.Eval[string](tab, fmt.Sprintf(`(({element, update}) => {
			update(%s, true);
			for (const e of element.querySelectorAll('p, a, del, strong, em, code, th, td, li')) {
				e.prepend(e.localName + e.style.listStyleType + ':');
			}
			return element.textContent;
		})(%s())`, harness.JSON(source), load)), want)
	}
	diff := harness.JSON("```diff\n--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- old remark\n+new\n```")
	browser.Eval[any](tab,
		`((view) => { view.update(`+diff+`, true); document.body.append(view.element) })(`+load+`())`)
	tab.Sees(".markdown", "q.sql", "-- old remark")
}
