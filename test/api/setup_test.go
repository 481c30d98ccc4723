package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// notes are what a thread has shown of its set-up.
func (r *rig) notes(id thread.ID) (notes []string) {
	for _, item := range r.Snapshot(id).Items {
		if item.Kind == thread.KindStatus && strings.HasPrefix(item.Detail, "Note: ") {
			notes = append(notes, item.Detail)
		}
	}
	return notes
}

// holdsOnce requires that a request has each text just once.
func holdsOnce(t *testing.T, request *scripted.Request, texts ...string) {
	t.Helper()
	for _, text := range texts {
		equal(t, []any{text, strings.Count(string(request.Body), text)}, []any{text, 1})
	}
}

// extend requires that each request has the tools of the last, and begins with its messages.
func extend(t *testing.T, requests []*scripted.Request) {
	t.Helper()
	var before, now struct{ Tools, Messages json.RawMessage }
	for i, request := range requests {
		now.Tools, now.Messages = nil, nil
		harness.Check(t, json.Unmarshal(request.Body, &now))
		if shared := len(before.Messages) - len("]"); i > 0 {
			equal(t, string(now.Tools), string(before.Tools))
			equal(t, string(now.Messages[:min(shared, len(now.Messages))]), string(before.Messages[:shared]))
		}
		before = now
	}
}

func TestInstructionsAreToldOnceAndOutlastEditsRestartsAndCompaction(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		for name, content := range map[string]string{
			"../AGENTS.md": "OWN", "CLAUDE.md": "ROOT @docs/more.md", "docs/more.md": "IMPORTED",
			"a/AGENTS.md": "DEEP-A", "a/x.txt": "x", "b/CLAUDE.md": "DEEP-B", "c/AGENTS.md": "DEEP-C",
			"d/AGENTS.md": "UNTOUCHED", ".claude/commands/bad.md": "---\nclosed: never",
		} {
			r.site.Write(name, content)
		}
		id := r.NewThread(`{"auto_approve":true}`)
		k := r.run(id, together(read("a/x.txt"), read("a/x.txt")), write("b/new/y.txt", "y"),
			use("bash", `{"command":"true","workdir":"c"}`))
		contains(t, k.last().System, "OWN", "ROOT", "IMPORTED")
		k.told("DEEP-A", "x", "DEEP-B", "DEEP-C")

		r.site.Write("CLAUDE.md", "EDITED")
		r.site.Write(".claude/skills/late/SKILL.md", "LATE")
		r.site.Write(".claude/agents/late.md", "---\nname: late\n---\nAn agent.")
		r = r.serve()
		holdsOnce(t, r.run(id, read("a/x.txt")).last(), "ROOT", "EDITED", "DEEP-A", "late/SKILL.md): LATE")
		extend(t, r.site.Model.Requests())

		harness.Check(t, os.Remove(filepath.Join(r.site.Workspace, "c/AGENTS.md")))
		r.Ends(compact(r.Client, id, ""), thread.Completed)
		last := r.serve().run(id, read("a/x.txt")).last()
		holdsOnce(t, last, "OWN", "EDITED", "DEEP-A", "DEEP-B", "late: LATE", "late: An agent.")
		lacks(t, string(last.Body), "ROOT", "IMPORTED", "DEEP-C", "UNTOUCHED")
		equal(t, r.notes(id), []string{"Note: command bad, in .claude/commands/bad.md:1, skipped: " +
			"the front matter that opens here has no closing ---"})
	})
}

func TestInstructionsAreBoundedAndStayInTheProject(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		id, guide := r.NewThread(""), filepath.Join(r.site.Workspace, "AGENTS.md")
		r.site.Write("AGENTS.md", strings.Repeat("🙂", 20_000)+"the very end")
		system := r.run(id).last().System
		contains(t, system, "Read the file for the rest")
		lacks(t, system, "the very end")
		contains(t, strings.Join(r.notes(id), "\n"), "AGENTS.md:1, cut")
		for target, shown := range map[string]bool{"docs/rules.md": true, "../beside.md": false, ".env": false} {
			r.site.Write(target, canary)
			harness.Check(t, os.Remove(guide))
			harness.Check(t, os.Symlink(target, guide))
			id := r.NewThread("")
			equal(t, []any{target, strings.Contains(string(r.run(id).last().Body), canary), len(r.notes(id)) == 0},
				[]any{target, shown, shown})
		}
	})
}

func TestASkillLoadsOnUseAndItsScriptsRunInTheSandbox(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		const folder = "../home/.claude/skills/pdf/"
		r.site.Write(folder+"SKILL.md", "---\ndescription: For PDFs\n---\nTHE-BODY")
		r.site.Write(folder+"notes.md", "THE-NOTES")
		r.site.Write(folder+"run.sh", "echo THE-SCRIPT; echo x > $0.out; cat $(dirname $0)/../../private.md")
		r.site.Write(folder+"../../private.md", canary)
		dir, id := filepath.Join(r.site.Workspace, folder), r.NewThread(`{"auto_approve":true}`)
		k := r.run(id, use("skill", `{"name":"no"}`), use("skill", `{"name":"pdf"}`), read(dir+"/notes.md"),
			bash("sh "+dir+"/run.sh"))
		k.told("The skills are: pdf", "THE-BODY", "THE-NOTES", "THE-SCRIPT")
		contains(t, k.last().System, "- pdf: For PDFs")
		lacks(t, k.last().System+k.last().Results()[3], "THE-BODY", canary)
		if _, err := os.Stat(dir + "/run.sh.out"); err == nil {
			t.Error("a command wrote to the skill's folder")
		}
		r.Ends(compact(r.Client, id, ""), thread.Completed)
		holdsOnce(t, r.run(id).last(), "THE-BODY")
	})
}

func TestCommandsAreExpandedOnceAndRunOrAllowNothing(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Write(".claude/commands/fix.md", "---\nallowed-tools: Bash(*), Write\n---\nMEND $1 !`touch ran`")
		r.site.Write(".claude/skills/ship/SKILL.md", "---\ndisable-model-invocation: true\n---\nSHIP $ARGUMENTS")
		id, k := r.NewThread(""), r.task(scripted.Reply{Status: http.StatusBadGateway}, bash("touch ran"))
		turn := r.Start(id, "/fix "+k.prompt+` "the bug"`)
		approval := r.Approval(turn)
		r.is(r.control(turn, "steer", `{"prompt":"/ship it"}`), http.StatusOK, `{}`)
		r.serve().decide(approval.ID, `{"decision":"deny"}`)
		r.Ends(turn, thread.Completed)
		r.Ends(r.Start(id, "/fix/x is full"), thread.Completed)
		last := lastRequest(r.site)
		holdsOnce(t, last, "MEND", "MEND the bug", "SHIP", "SHIP it")
		equal(t, last.LastUser(), "/fix/x is full")
		extend(t, r.site.Model.Requests())
		equal(t, r.Snapshot(id).Items[0].Detail, "/fix "+k.prompt+` "the bug"`)
		if _, err := os.Stat(filepath.Join(r.site.Workspace, "ran")); err == nil {
			t.Error("the command file ran a program")
		}
		found := harness.As[thread.Setup](r.Get("/v1/workspace/setup"), http.StatusOK)
		describe := func(p thread.SetupPart) string { return fmt.Sprint(p.Name, p.Line, p.Status) }
		equal(t, lists.Map(found.Parts, describe), []string{"ship0loaded", "fix0loaded", "fix2ignored", "fix4ignored"})
	})
}

func TestACommandOutlastsACompactionInItsOwnTurn(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, summarizing(func(r *scripted.Request) scripted.Reply {
		if strings.Contains(r.LastUser(), "SUMMARY.") {
			return answers(r)
		}
		return scripted.Reply{Status: http.StatusBadRequest, Body: `{"error":{"code":"context_length_exceeded",` +
			`"message":"This model's maximum context length was exceeded."}}`}
	}, scripted.Say("SUMMARY."), scripted.Say("SUMMARY.")))
	site.Write(".claude/commands/fix.md", "MEND $0")
	site.Write(".claude/skills/ship/SKILL.md", "Ships.\n\nSHIP")
	d := site.Serve()
	for prompt, want := range map[string]string{"/fix it": "MEND it", "/ship": "SHIP"} {
		d.Ends(d.Start(d.NewThread(""), prompt), thread.Completed)
		holdsOnce(t, lastRequest(site), "SUMMARY.", want)
	}
}

func TestANamedAgentHasItsPromptAndModelAndOnlyLosesAuthority(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Write(".claude/agents/reviewer.md", "---\ndescription: Reviews\ntools: Read, Write, Task\n"+
			"model: other-model\npermissionMode: bypassPermissions\n---\nBE-STRICT")
		r.site.Write(".claude/agents/planner.md", "---\nmodel: opus\npermissionMode: plan\n---\nPlan.")
		spawnAs := func(agent string, k *task) scripted.Reply {
			return use("spawn_agent", fmt.Sprintf(`{"agent":%q,"prompt":%q}`, agent, k.prompt))
		}
		grandchild, planner := r.task(bash("touch ran")), r.task(write("plan.txt", "x"))
		child := r.task(bash("touch ran"), spawnAs("", grandchild), lookup("c1"), write("a.txt", "x"))
		turn, k := r.begin(`{"dynamic_tools":[`+lookupTool+`]}`, spawnAs("nobody", child), spawnAs("reviewer", child),
			spawnAs("planner", planner))
		spawned := r.until(turn.ThreadID, thread.AgentSpawned, `{"payload":{"item":{"summary":"~Agent reviewer: "}}}`)
		id := spawned.Payload.(*thread.AgentPayload).AgentID
		r.until(id, thread.ApprovalRequired, `{}`)
		r.serve().Allow(r.Snapshot(id).PendingApprovals[0].ID)
		r.Ends(turn, thread.Completed)

		k.told("There are: planner, reviewer", "completed", "completed")
		contains(t, k.last().System, "- reviewer: Reviews")
		child.told("no tool named", "completed", "no tool named", "a.txt")
		grandchild.told("no tool named")
		planner.told("plan mode")
		contains(t, child.last().System, "BE-STRICT")
		lacks(t, k.last().System+grandchild.last().System, "BE-STRICT")
		equal(t, []any{child.last().Model, planner.last().Model}, []any{"other-model", k.last().Model})
		equal(t, child.last().Tools, []string{"read", "spawn_agent", "wait_agents", "write"})
		contains(t, strings.Join(r.notes(turn.ThreadID), "\n"), `planner asks for the model "opus"`)
	})
}
