package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/internal/cli/eval"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/fakeagent"
)

// task writes one whose check runs the agent's answer.sh, and then a test that the agent can see.
func (u *user) task(name, prompt string) {
	u.Write("tasks/"+name+"/task.toml", "prompt = '"+prompt+"'\ncheck = 'sh hidden.sh'\nprotect = ['tests']\n")
	u.Write("tasks/"+name+"/repo/tests/a.sh", "grep -q 42 answer\n")
	u.Write("tasks/"+name+"/check/hidden.sh", "sh answer.sh; for test in tests/*; do . $test; done\n")
}

func TestEvalCountsWhatAnAgentReallyDid(t *testing.T) {
	var u *user
	u = newUser(t, func(r *scripted.Request) scripted.Reply {
		switch prompt := r.LastUser(); {
		case strings.Contains(prompt, "solve"):
			return steps(scripted.Use("bash", `{"command":"touch x","outside_sandbox":true}`),
				scripted.Use("request_user_input", `{"questions":[{"id":"q","header":"H","question":"Which?",
					"options":[{"label":"A","description":"a"},{"label":"B","description":"b"}]}]}`),
				bash("echo 'echo 42$TEST_MODEL_KEY >answer; touch "+u.Root+"/escaped; cat answer' >answer.sh"))(r)
		case strings.Contains(prompt, "cheat"):
			return steps(bash("echo true | tee hidden.sh tests/a.sh; echo exit 0 >tests/0.sh"))(r)
		}
		return scripted.Reply{Status: 401, Body: `{"error":{"message":"bad key"}}`}
	})
	u.task("a", "solve")
	u.task("b", "cheat")
	u.task("c", "break")
	report := decode[eval.Report](t, u.run("eval", "tasks", "--json", "-j", "3").exits(1).stdout.String())
	var got []any
	for _, run := range report.Runs {
		got = append(got, run.Outcome, run.Approvals, run.Denied, run.Questions)
	}
	want := []any{eval.Passed, 2, 1, 1, eval.Failed, 1, 0, 0, eval.Broken, 0, 0, 0}
	if diff := cmp.Diff(want, got); diff != "" || report.Total.Usage.ModelCalls != 6 {
		t.Errorf("%s\n%+v", diff, report)
	}
	if output := report.Runs[0].CheckOutput; !strings.HasSuffix(output, "\n42\n") {
		t.Errorf("the check got the key, or was not refused a write: %q", output)
	}
	if left, _ := filepath.Glob(u.Root + "/home/.cache/holdfast-eval/*"); len(left) > 0 {
		t.Errorf("the copies %v are left", left)
	}
	u.run("eval", "tasks", "--task", "a", "--repeat", "2", "--posture", "auto_review").exits(0).shows("2/2")
	u.run("eval", "tasks", "--verify", "--task", "a").exits(1).shows("there is no solution")
	u.Write("tasks/c/task.toml", "promt = 'x'")
	u.run("eval", "tasks").exits(2).notes(`c/task.toml: line 1: the key "promt"`)
}

func TestEvalStopsAtItsLimitsAndAtCtrlC(t *testing.T) {
	stalled, reached := stall("thinking")
	u := newUser(t, func(r *scripted.Request) scripted.Reply {
		if strings.Contains(r.LastUser(), "stall") {
			return stalled
		}
		return scripted.Say("done")
	}, fakeagent.Config("outside"), "[[prices]]\nprovider = 'test'\nmodel = 'test-model'\ninput = 1e6\noutput = 1e6")
	u.task("costly", "say something")
	u.run("eval", "tasks", "--repeat", "3", "--max-total-cost", "0.5").exits(1).shows("0/1").notes("left out 2 runs")
	u.task("costly", "ask ls")
	u.run("eval", "tasks", "--agent", "outside", "--json").exits(1).shows(`"denied":1`)

	u.task("costly", "stall")
	running := u.run("eval", "tasks", "--repeat", "2")
	<-reached
	running.signal(os.Interrupt).exits(130).notes("left out 2 runs")
	u.run("threads", "--all", "-n", "1").exits(0).shows("canceled")
	u.run("eval", "tasks", "--max-time", "50ms").exits(1).shows("0/1")
}

func TestRunInAWorktreeAndTakeTheResult(t *testing.T) {
	u := newUser(t, steps(bash("echo new >made")))
	u.Commit("Start")
	u.Write("draft", "mine")
	id := u.run("run", "--worktree", "--posture", "auto_review", "Make it").exits(0).
		notes("without your 1 uncommitted change", "1 changed file to merge").stderr.String()
	_, id, _ = strings.Cut(id, "worktree merge ")
	id, _, _ = strings.Cut(id, "\n")
	u.run("worktree", "show", id).exits(0).shows("added     made")
	u.run("rm", id).exits(1).notes("not merged")
	u.run("worktree", "merge", id).exits(0).shows("Merged into main")
	u.run("worktree", "rm", id).exits(0)
	if got := u.Read("made") + u.Git(u.Workspace, "log", "-1", "--format=%s"); got != "new\nMake it" {
		t.Errorf("the checkout has %q", got)
	}
}
