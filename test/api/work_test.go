package api_test

import (
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAgentReadsEditsAndRuns(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		return []scripted.Reply{
			scripted.Use("read", `{"path":"greeting.txt"}`),
			scripted.Use("edit", `{"path":"greeting.txt","old_text":"wrold","new_text":"world"}`),
			scripted.Use("bash", `{"command":"cat greeting.txt"}`),
			scripted.Say("It says ", r.Messages[len(r.Messages)-1].Content),
		}[r.Step()]
	})
	site.Write("greeting.txt", "hello wrold\n")
	d := site.Serve()
	turn := d.Start(d.NewThread(""), "fix the typo")

	edit := d.Approval(turn)
	if !strings.Contains(edit.Diff, "+hello world") || site.Read("greeting.txt") != "hello wrold\n" {
		t.Fatalf("the edit must wait, and show its diff: %+v", edit)
	}
	d.Allow(edit.ID)
	d.Ends(turn, thread.Completed)

	items := d.Snapshot(turn.ThreadID).Items
	if last := items[len(items)-1]; last.Detail != "It says hello world\n" {
		t.Errorf("the answer is %q", last.Detail)
	}
	d.Events(turn.ThreadID)
}
