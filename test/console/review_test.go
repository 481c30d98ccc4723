package console_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

const unasked = `{"permission_posture":"full_access","title":"Total the invoices"}`

// callOf is a prompt that makes the model call a tool.
func callOf(tool string, input map[string]any) string { return tool + " " + harness.JSON(input) }

func (d *desk) runs(id thread.ID, script string) {
	d.Wait(d.Start(id, callOf("bash", map[string]any{"command": script})))
}

const summing = "package sum\n\n// Sum adds them up.\nfunc Sum(ns []int) (total int) {\n\tfor _, n := range ns {\n" +
	"\t\ttotal -= n\n\t}\n\treturn total\n}\n"

func TestCommentsOnAReviewBecomeOnePrompt(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, obey)
	for name, text := range map[string]string{
		"internal/sum.go": summing, "gone.txt": "old\n", "notes.md": "# Notes\n", "win.ini": "a=1\r\nb=2\r\n",
	} {
		site.Write(name, text)
	}
	d := &desk{Daemon: site.Serve(), Tab: browser.Open(t), site: site}
	g := newGateway(t, d.URL)
	d.LogIn(d.Client, g.URL)
	id := d.NewThread(unasked)
	d.Wait(d.Start(id, "Only talk."))
	d.runs(id, `sed -i 's/-=/+=/' internal/sum.go; mv notes.md plan.md; rm gone.txt; printf 'a=1\nb=2\n' >win.ini; `+
		`printf '\0\1' >logo.bin; seq 700 >z-big.txt`)
	d.Go(page(id))
	d.Click(".turn-changes", "Review changes")
	d.Sees(".change summary", "notes.md → plan.md", "deleted", "binary", "large")
	d.Sees(".diff-remark", "Line endings change from CRLF to LF.")

	// A file is one stop for Tab, and the arrows move among its lines.
	d.Reach(".diff-line[tabindex='0']", "// Sum adds")
	for _, step := range [][2]string{
		{browser.Down, "func Sum"}, {browser.End + browser.Down + browser.Up, "return total"},
		{browser.Home + browser.Up, "// Sum adds"},
	} {
		d.Keys(step[0])
		d.Sees(".diff-line:focus", step[1])
	}
	d.Keys("\t")
	d.Until(`document.activeElement.matches('summary')`)

	// One comment by keyboard, and one by touch.
	d.Reach(".diff-line", "old")
	d.Keys("\r")
	d.Keys("keep")
	d.AsPhone()
	d.Click(".diff-line.added", "total += n")
	d.Type(".comment textarea", "Check for <b>overflow</b>.")

	// Later changes move nothing until they are asked for. A comment outlives its line, and the page.
	d.Until(`window.left = find('.comment textarea', 'overflow')`)
	d.Click(".thread-tabs a", "Changes")
	const top = `(!left.isConnected && !find('.change[open] .undrawn') && !find('.stale', 'out of date') &&
		find('.comment textarea', 'overflow')?.getBoundingClientRect().top)`
	d.Until("window.before = " + top)
	d.runs(id, `seq 30 >a-first.txt; sed -i 's/+= n/= add(total, n)/' internal/sum.go`)
	d.Sees(".newer", "2 files changed")
	d.Until("before === " + top)
	d.Lacks(".diff-line", "add(total")
	d.Click(".newer", "")
	d.Sees(".diff-name", "a-first.txt")
	d.Load(browser.Eval[string](d.Tab, "location.href"))
	d.Sees(".unplaced", "internal/sum.go, added line 6", "total += n")
	d.Sees(".change .comment textarea", "keep")
	d.Shot("review-later")

	lost := g.Lose("POST .*/turns$")
	d.Press("Send…")
	d.Press("Send to the agent")
	d.Sees("dialog .problem", "502")
	lost.End()
	d.DoubleClick("button", "Send to the agent")
	d.Sees(".bubble", "1. gone.txt, removed line 1:\n> old\n\nkeep",
		"2. internal/sum.go, added line 6:\n> \t\ttotal += n\n\nCheck for <b>overflow</b>.")
	equal(t, len(d.Snapshot(id).Turns), 4)
	d.Until(`all('.turn-changes:not([hidden])').length === 2`)
	d.Click(".thread-tabs a", "Changes")
	d.Sees(".send-bar", "to comment")
}

func TestAWorktreeIsTakenOrThrownAwayAsItWasShown(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, obey)
	site.Write("sum.go", summing)
	site.Commit("Start")
	d := newDesk(t, site)
	th := harness.As[thread.Thread](d.Post("/v1/threads", `{"worktree":true,`+unasked[1:]), http.StatusCreated)
	put := func(name, text string) {
		harness.Check(t, os.WriteFile(filepath.Join(th.Workspace, name), []byte(text), 0o644))
	}
	confirm := func(act string) {
		d.Click(".work button", act)
		d.Click("dialog button", act)
	}
	put("sum.go", strings.Replace(summing, "-=", "+=", 1))
	d.Go(page(th.ID))
	d.Click(".thread-tabs a", "Changes")
	d.Sees(".diff-line", "total += n")

	put("unseen", "x\n")
	for _, act := range []string{"Throw away", "Merge"} {
		confirm(act)
		d.Until(`!find('dialog') && document.activeElement === find('.outcome', 'has changed since')`)
	}
	equal(t, site.Read("sum.go"), summing)
	d.Click(".newer", "1 file changed")

	site.Write("sum.go", strings.Replace(summing, "-=", "*=", 1))
	site.Commit("Mine")
	confirm("Merge")
	d.Sees(".outcome", "both sides have changed sum.go", "Ask the agent")
	d.Shot("worktree")
	site.Git(site.Workspace, "reset", "--hard", "HEAD~")
	confirm("Merge")
	d.Sees(".thread-page", "Merged into main", "Nothing to merge")
	equal(t, site.Read("unseen"), "x\n")

	d.runs(th.ID, "echo more >more")
	d.Sees(".diff-line", "more")
	t.Run("a viewer only reads, and gets no raw patch", func(t *testing.T) {
		token := mint(d.Client, fmt.Sprintf(`{"role":"viewer","all_owners":true,"thread_id":%q}`, th.ID))
		d.With(token.Secret).Get(harness.ThreadPath(th.ID)+"/worktree?patch=true").Refused(http.StatusForbidden, "")
		viewer := d.guest(t, d.URL, "viewer", th.ID)
		viewer.Go(page(th.ID) + "/jobs")
		viewer.Click(".thread-tabs a", "Changes")
		viewer.Sees(".diff-line", "more")
		viewer.Lacks(".work button, .send-bar, .diff-line[role]", "")
	})
	confirm("Throw away")
	d.Sees(".thread-page", "There is no worktree")
	_, err := os.Stat(th.Workspace)
	equal(t, fmt.Sprint(os.IsNotExist(err), site.Git(site.Workspace, "branch")), "true* main")
}
