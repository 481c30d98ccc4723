package agents_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestReportsBecomeItems(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id := r.thread(`"permission_posture":"full_access"`)
		turn := r.Ends(r.Start(id,
			"think hm | say a | chatter | say b | plan fix | plan fix | run ls | edit a.txt | say done"),
			thread.Completed)
		r.shows(turn, "agent_reasoning completed: hm", "agent_message completed: ab",
			"status completed: Plan:\n[x] look\n[ ] fix",
			"command_execution completed: ran ls", "file_change completed: allow_once", "agent_message completed: done")
		items := r.items(turn)
		if command := items[4]; command.Summary != "ls" || string(command.Metadata.Input) != `{"command":"ls"}` ||
			*command.Metadata.ExitCode != 0 {
			t.Errorf("the command is %+v", command)
		}
		r.contains(items[5].Metadata.Diff, "--- a/a.txt\n", "-old\n+new\n")
		if turn.Agent() != "fake" || len(r.site.Model.Requests()) > 0 {
			t.Errorf("the turn ran on %+v", turn.Route)
		}
		if u := turn.Usage; u == nil || u.InputTokens != 15 || u.CacheHitTokens != 5 || turn.ContextTokens != 1200 ||
			turn.ContextWindow != 200000 {
			t.Errorf("the turn used %+v, and has %d of %d tokens", u, turn.ContextTokens, turn.ContextWindow)
		}
		r.Events(id)

		// The strict model takes the history over.
		r.patch(id, `{"agent":""}`)
		r.contains(r.run(id, "count"), " messages")
		r.contains(string(r.site.Model.Requests()[0].Body), "ran ls", "done")
	})
}

func TestABurstLosesNothing(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		const chunks, calls = 2000, 100
		var want strings.Builder
		for i := range chunks {
			fmt.Fprint(&want, i, " ")
		}
		items := r.items(r.Ends(r.Start(r.thread(), fmt.Sprint("burst ", chunks, " | calls ", calls)),
			thread.Completed))
		if len(items) != 2+calls || items[1].Detail != want.String() {
			t.Fatalf("the turn has %d items, and %d of %d bytes", len(items), len(items[1].Detail), want.Len())
		}
		for i, item := range items[2:] {
			if item.Detail != fmt.Sprint("ran echo ", i) {
				t.Fatalf("call %d has %q", i, item.Detail)
			}
		}
	})
}

func TestAFaultFailsTheTurnAndDiscardsTheAgent(t *testing.T) {
	r := once(t)
	id := r.thread()
	for script, want := range map[string]string{
		"exit out of luck": "ended before it had answered. It exited with code 3. Its stderr ends:\nfake agent " +
			"here\nout of luck",
		"junk":             `printed something that is not ACP: "Welcome to Agent!"`,
		"close":            "ended before it had answered. It was stopped.",
		"error overloaded": "answered session/prompt with an error: overloaded",
	} {
		turn := r.Ends(r.Start(id, "who | start ls | say partial | "+script), thread.Failed)
		r.contains(string(turn.ErrorCode)+turn.Error, `agent_errorThe agent "fake" `+want, "fake agent here")
		r.shows(turn, "agent_message completed", "command_execution failed", "agent_message failed: partial",
			"error failed: The agent")
		if who := r.parse(r.items(turn)[1].Detail); alive(who.pid) {
			t.Errorf("after %q the agent lives on", script)
		}
	}
	r.Events(id)
}

func TestAnAgentsUnfinishedReplyFailsTheTurn(t *testing.T) {
	r := once(t)
	id := r.thread()
	for reason, want := range map[string]thread.Code{
		"max_tokens": thread.CodeIncomplete, "max_turn_requests": thread.CodeIncomplete,
		"cancelled":     thread.CodeIncomplete,
		"something_new": thread.CodeIncomplete, "refusal": thread.CodeRefused,
	} {
		turn := r.Ends(r.Start(id, "say Your refund is 1 | end "+reason), thread.Failed)
		if r.shows(turn, "agent_message", "error"); turn.ErrorCode != want {
			t.Errorf("%s gave %s: %s", reason, turn.ErrorCode, turn.Error)
		}
	}
	r.contains(r.run(id, "say on"), "on")
}

func TestOutputInPiecesIsLogged(t *testing.T) {
	r := once(t)
	id := r.thread()
	items := r.items(r.Ends(r.Start(id,
		"print a "+agentKey[:9]+" "+agentKey[9:]+" b | print first 400000 400000 400000 last"), thread.Completed))
	if short := items[1]; short.Detail != "a[redacted]b" || *short.Metadata.ExitCode != 2 ||
		short.Status != thread.Failed {
		t.Errorf("the command is %+v", short)
	}
	if long := items[2].Detail; !strings.HasPrefix(long, "firstxx") || !strings.HasSuffix(long, "xxlast") ||
		len(long) > 257<<10 {
		t.Errorf("the long output has %d bytes, and begins %.20q", len(long), long)
	}
	r.Events(id)
}

func TestLeftoversAndHousekeepingAreNoOutput(t *testing.T) {
	r := once(t)
	id, open := r.thread(), r.gate()
	r.streaming(id, "say hello | gate gate | late 200")
	turn := r.startWith(id, "chatter | think hm | plan nothing", `"queue":true`)
	open()
	turn = r.Ends(turn, thread.Failed)
	r.shows(turn, "agent_reasoning", "status", "error failed: The agent ended the turn with no output.")
	if turn.ErrorCode != thread.CodeNoOutput {
		t.Errorf("the code is %s", turn.ErrorCode)
	}
}

func TestAnyBytesFromAnAgentAreStored(t *testing.T) {
	each(t, func(_ *testing.T, r *rig) {
		turn := r.Ends(r.Start(r.thread(), "binary | exit"), thread.Failed)
		r.shows(turn, "agent_message completed: nul \x00", "command_execution completed: ran nul \x00", "error")
		r.contains(turn.Error, "nul \x00 bad \uFFFD")
		r.Events(turn.ThreadID)
	})
}

func TestAnAgentThatCannotWork(t *testing.T) {
	r := once(t)
	fails := func(settings, script string, want ...string) {
		t.Helper()
		r.contains(r.Ends(r.Start(r.NewThread(settings), script), thread.Failed).Error, want...)
	}
	fails(`{"agent":"missing"}`, "say hi", "no-such-agent is not on the daemon's PATH")
	fails(`{"agent":"locked"}`, "say hi", "Authentication required", "pass_env")
	fails(`{"agent":"fake","model":"none"}`, "say hi", "no such model")
	fails(`{"agent":"fake"}`, "huge | wait", "a line of more than 32 MiB")
	fails(`{"agent":"fake"}`, "leave running 257 | wait", "more than 256 tool calls open")
	r.run(r.NewThread(`{"agent":"keyed"}`), "say hi")

	unprompted := r.Ends(r.Start(r.NewThread(`{"agent":"missing"}`), "say hi"), thread.Failed)
	if unprompted.Totals.ModelCalls != 0 {
		t.Errorf("an agent that got no prompt is charged %+v", unprompted.Totals)
	}
}

func TestSilenceIsTimedOutButAPersonIsNot(t *testing.T) {
	r := once(t)
	// These two start under the default, since on a busy machine that may take long.
	asker, talker := r.thread(), r.thread()
	r.who(asker)
	r.who(talker)
	r.site.Configure(append([]string{`model_idle_timeout = "2s"`}, agents()...)...)
	r.post("/v1/config/reload", "")

	asking := r.Start(asker, "ask ls")
	approval := r.Approval(asking)
	mute, silent := r.Start(r.NewThread(`{"agent":"mute"}`), "say hi"), r.Start(talker, "say hi | deaf")
	r.contains(r.Ends(mute, thread.Failed).Error, "was not ready after 2s", "It was stopped")
	r.contains(r.Ends(silent, thread.Failed).Error, "was silent for 2s", "fake agent here")
	r.Allow(approval.ID)
	r.Ends(asking, thread.Completed)
}

func TestRunningOutOfTimeEndsTheAgent(t *testing.T) {
	r := once(t)
	id := r.thread()
	who := r.who(id)
	turn := r.Ends(r.startWith(id, "deaf", `"budget":{"max_seconds":0.2}`), thread.Failed)
	if r.awaitDeath(who.pid); turn.ErrorCode != thread.CodeBudget {
		t.Errorf("the turn failed with %q", turn.Error)
	}
}

func TestStopIsCanceledOnlyIfTheAgentConfirms(t *testing.T) {
	r := once(t)
	id := r.thread()
	for script, want := range map[string]thread.Status{
		"wait": thread.Canceled, "wait | error context canceled": thread.Canceled, "wait | exit bye": thread.Canceled,
		"deaf": thread.Interrupted,
	} {
		turn, said := r.streaming(id, "orphan | "+script)
		r.cancel(turn)
		turn = r.Ends(turn, want)
		r.shows(turn, fmt.Sprintf("agent_message %s: %s", want, said))
		var orphan int
		if _, err := fmt.Sscan(said, &orphan); err != nil || turn.Error != "" || alive(orphan) {
			t.Errorf("after %q the turn has the error %q, or the agent's child lives on", script, turn.Error)
		}
	}

	turn := r.Start(id, "ask ls")
	approval := r.Approval(turn)
	r.cancel(turn)
	r.Ends(turn, thread.Canceled)
	r.Post("/v1/approvals/"+string(approval.ID), `{"decision":"allow"}`).Refused(http.StatusNotFound, "already settled")
	if who := r.who(id); who.opened != "loaded" {
		t.Errorf("after the stops the session is %s", who.opened)
	}
	r.Events(id)
}

func TestSteerAndQueue(t *testing.T) {
	r := once(t)
	id, open := r.thread(), r.gate()
	turn, said := r.streaming(id, "who | gate gate")
	r.post(harness.TurnPath(turn)+"/steer", `{"prompt":"say steered"}`)
	queued := r.startWith(id, "who", `"queue":true`)
	r.Do(http.MethodPatch, harness.ThreadPath(id), `{"agent":"forgetful"}`).Refused(http.StatusConflict, "active turn")
	open()
	r.shows(r.Ends(queued, thread.Completed), "agent_message completed: "+said)
	r.shows(turn, "agent_message completed", "user_message completed: say steered", "agent_message completed: steered")
	if got := r.journal(r.parse(said)); got != "\"who | gate gate\"\n\"say steered\"\n\"who\"\n" {
		t.Errorf("the agent was told %s", got)
	}
}

func TestASteerBeforeTheStartFollowsThePrompt(t *testing.T) {
	r := once(t, "max_running_turns = 1")
	approval := r.Approval(r.Start(r.thread(), "ask ls"))
	turn := r.Start(r.thread(), "say first")
	r.post(harness.TurnPath(turn)+"/steer", `{"prompt":"say second"}`)
	r.Allow(approval.ID)
	r.shows(r.Ends(turn, thread.Completed), "user_message", "agent_message completed: first",
		"agent_message completed: second")
}

func TestWhatAnAgentCannotDoIsRefused(t *testing.T) {
	r := once(t)
	for body, cause := range map[string]string{
		`{"agent":"nobody"}`:                       "not one of claude, codex, fake,",
		`{"agent":"fake","tools":["read"]}`:        "brings its own tools",
		`{"agent":"fake","model_provider":"test"}`: "chooses its own provider",
	} {
		r.Post("/v1/threads", body).Refused(http.StatusBadRequest, cause)
	}
	path := harness.ThreadPath(r.thread())
	r.Post(path+"/compact", "").Refused(http.StatusConflict, "/compact")
	for extra, cause := range map[string]string{
		`"dynamic_tools":[{"name":"x"}]`:    "brings its own tools",
		`"output_schema":{"type":"object"}`: "output_schema",
		`"budget":{"max_cost_usd":1}`:       "max_cost_usd",
		`"budget":{"max_tokens":1}`:         "max_tokens",
	} {
		r.Post(path+"/turns", `{"prompt":"x",`+extra+`}`).Refused(http.StatusBadRequest, cause)
	}
}

func TestTheDefaultCapOnCostSparesAgents(t *testing.T) {
	r := once(t, "budget = { max_cost_usd = 1 }")
	r.contains(r.run(r.thread(), "say hello"), "hello")
}

func TestAnAgentGetsAndShowsNoSecret(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id := r.thread()
		env := r.run(id, "env")
		r.contains(env, "FAKE_KEY=[redacted]", "HOME=", "PATH=", "UNRELATED=1")
		for _, name := range []string{"HOLDFAST_TOKEN", "HOLDFAST_DATABASE", "TEST_MODEL_KEY"} {
			if strings.Contains(env, name) {
				t.Errorf("the agent has %s", name)
			}
		}
		if commands := r.run(r.NewThread(`{"auto_approve":true}`), "printenv"); !strings.Contains(commands,
			"UNRELATED") || strings.Contains(commands, "FAKE_KEY") {
			t.Errorf("the built-in agent's commands get %s", commands)
		}
		turn := r.Ends(r.Start(id, "spell <$FAKE_KEY> | run echo $FAKE_KEY | exit $FAKE_KEY"), thread.Failed)
		r.shows(turn, "agent_message completed: <[redacted]>", "command_execution completed: ran echo [redacted]",
			"error")
		asking := r.Start(id, "ask curl -u $FAKE_KEY")
		r.post("/v1/approvals/"+string(r.Approval(asking).ID), `{"decision":"allow","remember":true,"scope":"call"}`)
		r.Ends(asking, thread.Completed)
		if all := harness.JSON(r.Events(id)) + r.export(id) + r.Log.String(); strings.Contains(all, agentKey) {
			t.Errorf("the key shows in %s", all)
		}
	})
}

func TestAnAgentAsAChild(t *testing.T) {
	r := once(t)
	id := r.NewThread("")
	turn := r.Start(id, `{"agent":"fake","prompt":"ask ls | who"}`)
	r.Allow(r.Approval(turn).ID)
	items := r.items(r.Ends(turn, thread.Completed))
	_, report, _ := strings.Cut(items[len(items)-1].Detail, "completed.]\n")
	r.awaitDeath(r.parse(report).pid)
	if child := r.Snapshot(r.Snapshot(id).Children[0].ThreadID).Thread; child.Agent != "fake" {
		t.Errorf("the child is %+v", child)
	}
	r.contains(string(r.site.Model.Requests()[0].Body), `"enum":["fake",`)

	turn = r.Start(id, `{"agent":"fake","prompt":"leave asking 1 | deaf"}`)
	deaf := r.Approval(turn)
	r.cancel(turn)
	r.Ends(turn, thread.Canceled)
	r.Ends(thread.Turn{ID: deaf.TurnID, ThreadID: deaf.ThreadID}, thread.Interrupted)
	r.contains(r.run(id, `{"agent":"fake","prompt":"exit oops"}`), "ended as failed", "oops")
	r.contains(r.run(id, `{"agent":"opencode","prompt":"x"}`), "is not an external agent in the config")
	r.contains(r.run(r.NewThread(`{"mode":"plan"}`), `{"agent":"fake","prompt":"x"}`),
		"cannot be held to this thread's limits")
}
