package api_test

import (
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/thread"
)

func TestToolsSettingLimitsTheOffer(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		equal(t, r.run(r.NewThread("")).last().Tools,
			[]string{"bash", "edit", "glob", "grep", "job", "read", "request_user_input", "spawn_agent", "todo",
				"wait", "wait_agents", "web_fetch", "write"})

		id := r.NewThread(`{"tools":["read","grep"],"auto_approve":true}`)
		k := r.run(id, together(write("a.txt", "x"), use("request_user_input", colorQuestion), spawn(r.task())))
		equal(t, k.last().Tools, []string{"grep", "read"})
		k.told("The tools are: grep, read.", "no tool named", "no tool named")

		r.is(r.patch(id, `{"tools":["bash","read"],"allow_shell":false}`), http.StatusOK, `{"tools":["bash","read"]}`)
		k = r.run(id, bash("echo x > a.txt"))
		equal(t, k.last().Tools, []string{"read"})
		k.told("allow_shell is off")
		equal(t, r.site.Read("a.txt"), "")
	})
}

func TestThreadWithNoToolsNeedsNoWorkspace(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		id := r.NewThread(`{"tools":[],"workspace":"missing","system_prompt":"Speak like a sailor."}`)
		sent := r.serve().run(id).last()
		equal(t, []any{len(sent.Tools), sent.System}, []any{0, "Speak like a sailor."})
		r.shows(id, `{"thread":{"tools":[]}}`)
	})
}

func TestEachRequestExtendsTheLast(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Write("AGENTS.md", "\uFEFFAlways run the linter.\r\n")
		turn, _ := r.begin(`{"system_prompt":"Be terse.","dynamic_tools":[`+lookupTool+`]}`,
			together(say("Looking."), read("AGENTS.md"), use("glob", `{"pattern":"*"}`)),
			write("a.txt", "x"), lookup("c1"))
		r.Allow(r.Approval(turn).ID)
		r.is(r.resolve(r.clientCall(turn), textResult("found")), http.StatusAccepted, `{}`)
		r.Ends(turn, thread.Completed)
		r.run(turn.ThreadID, read("a.txt"))
		r.serve().run(turn.ThreadID)

		requests := r.site.Model.Requests()
		equal(t, len(requests), 7)
		contains(t, requests[0].System, "AGENTS.md: \nAlways run the linter.\n\n", "Be terse.", r.site.Workspace)
		extend(t, requests)
	})
}

func TestModelGetsHeadAndTailOfHugeOutput(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		turn, k := r.begin(`{"auto_approve":true,"dynamic_tools":[`+lookupTool+`]}`,
			together(bash(`echo first-line; yes "$(printf '🙂\377')" | head -c 3000000; echo last-line`), lookup("c1")))
		r.is(r.resolve(r.clientCall(turn), textResult("first-line"+strings.Repeat("€", 100_000)+"last-line")),
			http.StatusAccepted, `{}`)
		r.Ends(turn, thread.Completed)
		k.told("cut", "cut")
		for _, result := range k.last().Results() {
			contains(t, result, "first-line", "last-line")
			equal(t, []bool{utf8.ValidString(result), len(result) < 49<<10}, []bool{true, true})
		}
		lacks(t, k.last().Results()[1], "\uFFFD")
		if kept := len(r.Snapshot(turn.ThreadID).Items[1].Detail); kept > 300<<10 {
			t.Errorf("%d bytes of the output were stored", kept)
		}
	})
}
