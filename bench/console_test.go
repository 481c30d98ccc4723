package bench_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// longThread has 10,000 items of Markdown, in turns of the given size.
func longThread(d *harness.Process, turnSize int) thread.ID {
	const reply = "Step %d changes **two** things in `main.go`:\n\n- the loop\n- its test\n\n```go\nfunc sum(ns " +
		"[]int) (total int) {\n" +
		"\tfor _, n := range ns {\n\t\ttotal += n // was -=\n\t}\n\treturn total\n}\n```"
	messages := make([]thread.Message, 10_000)
	for i := range messages {
		messages[i] = thread.Message{Role: thread.RoleAssistant,
			Content: []thread.Block{{Type: thread.BlockText, Text: fmt.Sprintf(reply, i)}}}
		if i%turnSize == 0 {
			messages[i] = thread.Message{Role: thread.RoleUser,
				Content: []thread.Block{{Type: thread.BlockText, Text: "Go on."}}}
		}
	}
	return d.NewThread(harness.JSON(thread.Draft{Messages: messages}))
}

// BenchmarkConsole times a page load until the frame after a long thread's last item
// has appeared, and then the gaps between frames while a reply streams into it.
func BenchmarkConsole(b *testing.B) {
	for name, turnSize := range map[string]int{"5000-turns": 2, "one-turn": 10_000} {
		b.Run(name, func(b *testing.B) {
			site := newSite(b, "")
			config := append(must(os.ReadFile(site.ConfigPath)), "context_window = 10000000\n"...)
			harness.Check(b, os.WriteFile(site.ConfigPath, config, 0o600))
			d, tab := site.Spawn(), browser.Open(b)
			id := longThread(d, turnSize)
			tab.LogIn(d.Client, d.URL)
			var opens []time.Duration
			for b.Loop() {
				tab.Load(d.URL + "/#/threads/" + string(id))
				tab.Until(`all('.agent_message').at(-1)?.textContent.includes('Step 9999')`)
				opens = append(opens, painted(tab))
			}

			d.Start(id, "!paced")
			tab.Until(`/\d;/.test(all('.agent_message').at(-1).textContent)`)
			var gaps []time.Duration
			for _, gap := range browser.Eval[[]float64](tab, `await (async (frame, gaps) => {
				for (let last = await frame(); document.querySelector('[data-state=in_progress]');) {
					gaps.push(await frame() - last);
					last += gaps.at(-1);
				}
				return gaps;
			})(() => new Promise(requestAnimationFrame), [])`) {
				gaps = append(gaps, millis(gap))
			}
			b.ReportMetric(percentile(opens, 50), "open-ms")
			b.ReportMetric(percentile(gaps, 50), "frame-p50-ms")
			b.ReportMetric(percentile(gaps, 99), "frame-p99-ms")
		})
	}
}

// BenchmarkConsoleDiff times a page load until a review of 200 files shows, and until all their lines are made.
// Each file has 100 lines of Go, of which every tenth has changed.
func BenchmarkConsoleDiff(b *testing.B) {
	const files = 200
	site := harness.NewSite(b, func(r *scripted.Request) scripted.Reply {
		if r.Step() > 0 {
			return scripted.Say("Done.")
		}
		return scripted.Use("bash", `{"command":"sed -i '0~10s/-=/+=/' pkg/*.go"}`)
	})
	for i := range files {
		var code strings.Builder
		for line := range 100 {
			fmt.Fprintf(&code, "\ttotal -= weigh(%q, items[%d]) // Step %d of many.\n", "kind", line, i)
		}
		site.Write(fmt.Sprintf("pkg/file%03d.go", i), code.String())
	}
	d, tab := site.Spawn(), browser.Open(b)
	id := d.Wait(d.Start(d.NewThread(`{"permission_posture":"full_access"}`), "Mend the sums.")).ThreadID
	tab.LogIn(d.Client, d.URL)
	var opens, wholes []time.Duration
	for b.Loop() {
		tab.Load(d.URL + "/#/threads/" + string(id) + "/changes")
		tab.Until(fmt.Sprintf(`all('.change').length === %d && document.querySelector('.diff-line')?.checkVisibility()`,
			files))
		opens = append(opens, painted(tab))
		tab.Until(`!document.querySelector('.undrawn')`)
		wholes = append(wholes, painted(tab))
	}
	b.ReportMetric(percentile(opens, 50), "open-ms")
	b.ReportMetric(percentile(wholes, 50), "all-lines-ms")
	b.ReportMetric(browser.Eval[float64](tab, `all('.diff-line').length`), "lines")
}

// BenchmarkConsoleFirstPage weighs what a browser with an empty cache transfers to log in and show the first page.
func BenchmarkConsoleFirstPage(b *testing.B) {
	d := newSite(b, "").Spawn()
	var bytes float64
	for b.Loop() {
		tab := browser.Open(b)
		tab.LogIn(d.Client, d.URL)
		tab.Until(`document.readyState === 'complete' && !document.querySelector('.loading')`)
		bytes = browser.Eval[float64](tab,
			`performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)`)
	}
	b.ReportMetric(bytes/1000, "KB")
}

// painted is the time from the start of a page's load until after its next frame.
func painted(tab *browser.Tab) time.Duration {
	return millis(browser.Eval[float64](tab,
		`await new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))`))
}

func millis(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }
