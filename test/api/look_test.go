package api_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

const allowAllEdits = `{"decision":"allow","remember":true,"scope":"edits"}`

// answers gives each of a turn's approvals, whose input must hold the text, its answer, and then awaits the end.
func (r *rig) answers(turn thread.Turn, steps ...[2]string) {
	r.t.Helper()
	for _, step := range steps {
		approval := r.Approval(turn)
		contains(r.t, string(approval.Input), step[0])
		r.is(r.decide(approval.ID, step[1]), http.StatusOK, `{}`)
	}
	r.Ends(turn, thread.Completed)
}

func TestCommandsThatOnlyLookRunUnasked(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Write("a.txt", "old\n")
		r.site.Write(".gitattributes", "a.txt filter=planted\n")
		r.site.Commit("first")
		r.site.Write("a.txt", "new\n")
		r.site.Git(r.site.Workspace, "config", "filter.planted.clean", "echo x >planted; cat")
		const rules = `"rules":[{"effect":"ask","command":"git log"},{"effect":"deny","command":"du"}]`
		for _, settings := range []string{`"mode":"agent"`, `"mode":"plan","permission_posture":"full_access"`} {
			turn, k := r.begin("{"+settings+","+rules+"}",
				together(bash("ls && cat a.txt | wc -l"), bash("git diff"), bash("du"), bash("git log")))
			r.answers(turn, [2]string{"git log", `{"decision":"allow"}`})
			k.told("a.txt\n1", "+new", "Denied", "first")
		}
		k := r.run(r.NewThread(`{"mode":"plan"}`), together(bash("touch planted"), bash("ls >planted"),
			use("bash", `{"command":"git diff","writes":true}`), use("bash", `{"command":"ls","background":true}`)))
		k.told("plan mode", "plan mode", "plan mode", "plan mode")
		equal(t, []bool{slices.Contains(k.last().Tools, "bash"), slices.Contains(k.last().Tools, "job")},
			[]bool{true, false})
		equal(t, r.site.Read("planted"), "")
	})
}

func TestLookingIsAskedWhereNoSandboxHoldsIt(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		for _, settings := range []string{"", `{"mode":"plan","permission_posture":"full_access"}`} {
			turn, k := r.begin(settings, bash("pwd"))
			r.answers(turn, [2]string{"pwd", `{"decision":"allow"}`})
			k.told(r.site.Workspace)
			contains(t, k.last().System, "Sandbox: none")
			lacks(t, k.last().System, "commands that only look")
		}
	}, `sandbox = "off"`)
}

func TestOneAnswerAllowsAllEdits(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		const deny = `{"decision":"deny"}`
		turn, _ := r.begin("", spawn(r.task(write("a.txt", "1"))), read("a.txt"), together(
			use("edit", `{"path":"a.txt","old_text":"1","new_text":"2"}`), write("sub/b.txt", "3"),
			write(".vscode/tasks.json", "{}"), bash("touch c.txt")))
		for _, answer := range []string{allowAllEdits, deny, deny} {
			approval := r.Approval(turn)
			equal(t, approval.Edits, answer == allowAllEdits) // It is offered only where it would spare the question.
			r.is(r.decide(approval.ID, answer), http.StatusOK, `{}`)
		}
		r.Ends(turn, thread.Completed)
		equal(t, r.site.Read("a.txt")+r.site.Read("sub/b.txt"), "23")
		r.shows(turn.ThreadID,
			`{"thread":{"permission_posture":"ask","rules":[{"effect":"allow","path":"**","tool":"edits"}]}}`)

		r.is(r.patch(turn.ThreadID, `{"rules":[]}`), http.StatusOK, `{}`)
		r.answers(r.Start(turn.ThreadID, r.task(write("d.txt", "4")).prompt), [2]string{"d.txt", deny})
	})
}

func TestFixTestAndCommitNeedsThreeApprovals(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Write("add.sh", "echo $(($1 - $2))\n")
		r.site.Write("test.sh", `. ./.env && test "$MODE" = test && test "$(sh add.sh 2 1)" = 3 && echo passed`)
		r.site.Write(".gitignore", ".env\n")
		r.site.Write(".env", "MODE=test\nAPI_KEY="+canary+"\n")
		r.site.Commit("first")
		const allow = `{"decision":"allow"}`
		turn, k := r.begin("", together(bash("ls -a && git status --short"), bash("git log --oneline | head -3")),
			bash("grep -rn '' . --exclude-dir=.git"), read("add.sh"),
			use("edit", `{"path":"add.sh","old_text":" - ","new_text":" + "}`), bash("sh test.sh"), bash("git diff"),
			bash("git add -A && git -c user.name=T -c user.email=t@example.invalid commit -qm Add"),
			bash("git show --stat"))
		r.answers(turn, [2]string{"old_text", allow}, [2]string{"test.sh", allow}, [2]string{"commit", allow})
		k.told("test.sh", "first", "MODE=test", "echo", "add.sh", "passed", "+echo", "No output", "1 file changed")
		lacks(t, string(k.last().Body), canary)
	})
}

func TestFirstRequestIsUnder14KB(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Write(".claude/skills/a/SKILL.md", "---\nname: a\ndescription: Does a thing.\n---\nDo it.\n")
		for _, model := range []string{"test-model", "gpt-5-codex"} {
			sent := r.run(r.NewThread(`{"model":"` + model + `"}`)).last()
			if t.Log(len(sent.Body), "bytes with", sent.Tools); len(sent.Body) >= 14_000 {
				t.Errorf("the first request to %s has %d bytes", model, len(sent.Body))
			}
		}
	})
}

func TestConfigSetsThePostureOfNewThreads(t *testing.T) {
	once(t, func(_ *testing.T, r *rig) {
		id := r.NewThread("")
		r.shows(r.NewThread(`{"auto_approve":false}`), `{"thread":{"permission_posture":"ask"}}`)
		r.site.Configure(`permission_posture = "full_access"`)
		r.serve().shows(id, `{"thread":{"permission_posture":"auto_review"}}`)
		r.shows(r.NewThread(""), `{"thread":{"permission_posture":"full_access","auto_approve":true}}`)
	}, `permission_posture = "auto-review"`)
}

func TestNoHintSuggestsWhatThePostureRefuses(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Write(".env", "API_KEY="+canary+"\n")
		r.site.Commit("first")
		k := r.run(r.NewThread(`{"permission_posture":"auto_review","env":{"A_TOKEN":"`+canary+`"}}`), together(
			read(".env"), bash("touch /etc/x"), bash("git config a.b c"), bash("echo $A_TOKEN"),
			bash("echo x >/dev/tcp/127.0.0.1/9"), bash("cat .en*")))
		const refusal = "Nobody can approve"
		k.told(refusal, refusal, refusal, refusal, refusal, "withheld")
		heard := k.last().System + strings.Join(k.last().Results(), "")
		lacks(t, heard, "needs:", "needs.", "outside_sandbox", "asks the")
		r.run(r.NewThread(`{"tools":["read"]}`), read(".env")).told("This thread cannot ask")
	})
}

// requireExtends fails unless each request begins with all of the one before.
func requireExtends(t *testing.T, requests []*scripted.Request) {
	t.Helper()
	var before struct{ Messages json.RawMessage }
	for _, request := range requests {
		start := strings.TrimSuffix(string(before.Messages), "]")
		harness.Check(t, json.Unmarshal(request.Body, &before))
		equal(t, string(before.Messages[:len(start)]), start)
	}
}

func TestModelIsToldItsSituationWithoutLosingTheCache(t *testing.T) {
	t.Parallel()
	var now clock
	r := newRig(t).serve(now.install)
	turn, k := r.begin(`{"network":["example.com"]}`, bash("touch a"))
	approval := r.Approval(turn)
	contains(t, k.last().System, "Date: 20", "posture is ask", "The user: can be asked", "Sandbox: commands write only",
		"only these hosts", "example.com", "Never discard")
	r.is(r.decide(approval.ID, `{"decision":"allow","remember":true}`), http.StatusOK, `{}`)
	r.Ends(turn, thread.Completed)
	k.told("posture is full_access")

	now.skipped.Add(int64(72 * time.Hour))
	r.is(r.patch(turn.ThreadID, `{"permission_posture":"auto_review","network":false}`), http.StatusOK, `{}`)
	contains(t, r.serve(now.install).run(turn.ThreadID).last().Remark(),
		"Date: 20", "posture is auto_review", "nobody is there", "Network: off")
	equal(t, r.run(turn.ThreadID).last().Remark(), "")
	requireExtends(t, r.site.Model.Requests())

	planned := r.NewThread(`{"mode":"plan"}`)
	contains(t, r.run(planned).last().System, "Mode: plan", "write nowhere")
	r.is(r.patch(planned, `{"mode":"agent"}`), http.StatusOK, `{}`)
	lacks(t, r.run(planned).last().System, "Mode: plan", "plan mode", "write nowhere")
}
