// Package console_test uses the console as a person would: in a real browser,
// against a real daemon.
package console_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/mcptest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/replay"
	"github.com/holdfast-runtime/holdfast/thread"
)

const message = ".composer textarea"

func TestMain(m *testing.M) {
	mcptest.ServeIfAsked()
	defer browser.Stop()
	harness.Main(m)
}

// obey does what the prompt says. "TOOL {...}" makes that call and then repeats its
// result, "hang TEXT" begins a reply that never ends, and other text is repeated.
func obey(r *scripted.Request) scripted.Reply {
	// A prompt that hung got no reply, and so comes joined to the later ones.
	said := r.LastUser()
	if strings.HasPrefix(said, "hang ") {
		paragraphs := strings.Split(said, "\n\n")
		said = paragraphs[len(paragraphs)-1]
	}
	word, rest, _ := strings.Cut(said, " ")
	switch {
	case r.Step() > 0:
		return scripted.Say("Result: ", strings.Join(r.Results(), "\n"))
	case strings.HasPrefix(rest, "{"):
		return scripted.Use(word, rest)
	case word == "hang":
		return scripted.Reply{Text: []string{rest}, Pause: func(ctx context.Context) { <-ctx.Done() }}
	}
	return scripted.Reply{Reasoning: []string{"Let me repeat it."}, Text: []string{said}}
}

// desk is a daemon, and a tab that is logged in to it.
type desk struct {
	*harness.Daemon
	*browser.Tab
	site *harness.Site
}

func newDesk(t *testing.T, site *harness.Site) *desk {
	d := &desk{Daemon: site.Serve(), Tab: browser.Open(t), site: site}
	d.LogIn(d.Client, d.URL)
	return d
}

// begin starts a turn in a new thread, and waits until it ends or needs someone.
func (d *desk) begin(settings, prompt string) thread.Turn {
	return d.Wait(d.Start(d.NewThread(settings), prompt))
}

func page(id thread.ID) string { return "#/threads/" + string(id) }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, replay.Public); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

// showsExactly requires that the page has each item of a thread once, in order, and
// each message whole.
func showsExactly(t *testing.T, tab *browser.Tab, items []thread.Item) {
	t.Helper()
	want := make([]string, len(items))
	for i, item := range items {
		if want[i] = fmt.Sprint(item.ID, " ", item.Status, " "); item.Kind == thread.KindAgentMessage ||
			item.Kind == thread.KindUserMessage {
			want[i] += strings.TrimSpace(item.Detail)
		}
	}
	tab.Until(fmt.Sprintf(`all('.row[data-id=%s][data-status=%s]').length`, items[len(items)-1].ID,
		items[len(items)-1].Status))
	equal(t, browser.Eval[[]string](tab, `all('.row:not(.turn-end)').map((row) =>
		[row.dataset.id, row.dataset.status,
			row.querySelector(':scope > .markdown, .bubble')?.textContent.trim() ?? ''].join(' '))`), want)
}
