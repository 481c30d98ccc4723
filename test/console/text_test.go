package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

// bystander is another site, which nothing in the console may call.
func bystander(t *testing.T) (url string) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	t.Cleanup(func() {
		server.Close()
		equal(t, calls.Load(), 0)
	})
	return server.URL
}

// The policy is off here, so that it cannot cover for a fault in the rendering.
func TestHostileTextStaysTextInTheConsole(t *testing.T) {
	t.Parallel()
	remote, site := bystander(t), harness.NewSite(t, obey)
	d := &desk{Daemon: site.Serve(), Tab: browser.Open(t), site: site}
	d.WithoutPolicy()
	d.LogIn(d.Client, d.URL)
	markup := `<img class=planted src=` + remote + `/a onerror=window.ran=1>`
	quoted := harness.JSON(markup)
	inert := func() {
		t.Helper()
		equal(t, browser.Eval[[]string](d.Tab,
			`[window.ran, ...all('body :is(.planted, img, script, iframe, style, link, object)'),
			...all('a').filter((a) => !/^(#\/|https?:\/\/)/.test(a.getAttribute('href'))),
		].flatMap((e) => (e ? [e.outerHTML ?? 'a script ran'] : []))`), []string{})
	}

	site.Write("<img class=planted src=x>/page.html", markup+"\n")
	turn := d.begin(`{"title":`+quoted+`,"workspace":"<img class=planted src=x>","permission_posture":"full_access"}`,
		strings.Join([]string{
			markup, "inline " + markup, "<script>window.ran=1</script>", "<style>@import '" + remote + "';</style>",
			"# " + markup,
			"![alt](" + remote + "/b.png) ![ref][r]", "[r]: " + remote + "/c.png", "![](data:image/svg+xml,x)",
			"[a](javascript:window.ran=1) [b](<  JaVaScRiPt:x>) [c](java&#115;cript:x) [d](data:text/html,x) " +
				"<vbscript:x> [e](#/settings) [f](//host)",
			"```" + markup + "\n" + markup + "\n```", "```html\n" + markup + "\n```",
			"| " + markup + " |\n| - |\n| `" + markup + "` |",
		}, "\n\n"))
	for _, prompt := range []string{
		`read {"path":"page.html"}`, `write {"path":"page.html","content":` + harness.JSON("x"+markup) + `}`,
		`bash {"command":` + harness.JSON(`printf '\033[31mred\033[0m `+markup+`'`) + `}`,
		`spawn_agent {"prompt":` + quoted + `}`,
	} {
		d.Wait(d.Start(turn.ThreadID, prompt))
	}
	d.Go(page(turn.ThreadID))
	d.Sees(".agent_message", "inline "+markup, "<script>window.ran=1</script>", "[image: alt]")
	browser.Eval[int](d.Tab, `all('details').filter((fold) => fold.open = true).length`)
	for _, place := range []string{"h1", ".recent", ".bubble", ".diff", ".child", ".agents", ".tool_call .output"} {
		d.Sees(place, markup)
	}
	d.Sees(".thread-header .meta", "<img")
	d.Sees(".command_execution .output", "red "+markup)
	inert()
	for _, view := range []string{"#/threads", "#/usage"} {
		d.Go(view)
		d.Sees(".page", markup)
		inert()
	}

	d.begin("", fmt.Sprintf(`request_user_input {"questions":[{"id":%s,"header":%[1]s,"question":%[1]s,`+
		`"options":[{"label":%[1]s,"description":%[1]s},{"label":"b"}]}]}`, quoted))
	d.begin("", `bash {"command":`+harness.JSON("touch '"+markup+"' \u202e \x1b[2K \U000E0041")+`}`)
	d.begin("", writing("a\u202etxt.sh"))
	d.Go("#/inbox")
	d.Sees(".option", markup)
	d.Sees(".command", markup, "U+202E", "U+001B", "U+E0041")
	d.Sees(".request h2", "U+202Etxt.sh")
	inert()
}

func TestPolicyStopsMarkupAndRemoteLoads(t *testing.T) {
	t.Parallel()
	remote, d, tab := bystander(t), harness.NewSite(t, obey).Serve(), browser.Open(t)
	tab.Load(d.URL)
	equal(t, browser.Eval[[]string](tab, fmt.Sprintf(`await Promise.all([
		async () => { document.body.innerHTML = '<b>markup</b>'; },
		async () => { document.createElement('script').text = 'window.ran = 1'; },
		async () => trustedTypes.createPolicy('any', {}),
		() => fetch(%q, { mode: 'no-cors' }),
		() => Object.assign(new Image(), { src: %[1]q }).decode(),
	].map((attempt) => attempt().then(() => 'allowed', () => 'refused')))`, remote)),
		[]string{"refused", "refused", "refused", "refused", "refused"})
	// Once the tab has moved on, it has reported all of these.
	tab.Load("about:blank")
	equal(t, len(tab.Troubles()) > 0, true)
}

func TestMarkdown(t *testing.T) {
	t.Parallel()
	d, tab := harness.NewSite(t, obey).Serve(), browser.Open(t)
	tab.Load(d.URL)
	const load = `(await import('./console/text/markdown.js')).markdownView`
	sample := harness.JSON("Title\n===\n\nSome **bold**, `code` &amp; [a link][1].\r\n\n1. one\n\n   more\n2. " +
		"two\n   - [x] deep\n\n> quote\n\n" +
		"| a | b |\n| - | -: |\n| 1 | 2 |\n\n```go\nfunc main() {\n\n\treturn \"x\" // done\n}\n```\n\n[1]: " +
		"https://example.com\n")

	// However a text is cut, it looks at each step as if it had come in one piece.
	equal(t, browser.Eval[[]int](tab, `((view, text) => [1, 3, 17].map((step) => {
		const streamed = view();
		for (let end = step; end < text.length + step; end += step) {
			const [whole, final] = [view(), end >= text.length];
			streamed.update(text.slice(0, end), final);
			whole.update(text.slice(0, end), final);
			const comparable = final || !text.slice(0, end).includes('[1]:');
			if (comparable && !streamed.element.isEqualNode(whole.element)) return end;
		}
		document.body.replaceChildren(streamed.element);
		return 0;
	}))(`+load+`, `+sample+`)`), []int{0, 0, 0})
	equal(t, browser.Eval[[]string](tab,
		`texts('h2, strong, a[href^=https], ol ul li:has(:checked), blockquote, td.right, pre span')`),
		[]string{"Title", "bold", "a link", "deep", "quote", "2", "func", "main", "return", `"x"`, "// done"})
	tab.Sees("p", "code & a link")

	// What would choke the lexer is shown as it is.
	equal(t, browser.Eval[[]bool](tab, `((view) => [
		'> '.repeat(5000) + 'x', '['.repeat(100000), '*a '.repeat(50000),
		'|a'.repeat(20000) + '\n' + '|-'.repeat(20000) + '\n' + 'x\n'.repeat(200),
	].map((text) => {
		const { element, update } = view();
		update(text, true);
		return element.textContent.trim() === text.trim();
	}))(`+load+`)`), []bool{true, true, true, true})
}
