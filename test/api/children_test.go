package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func spawn(k *task) scripted.Reply {
	return use("spawn_agent", fmt.Sprintf(`{"prompt":%q}`, k.prompt))
}

func background(k *task) scripted.Reply {
	return use("spawn_agent", fmt.Sprintf(`{"prompt":%q,"wait":false}`, k.prompt))
}

// child waits until a turn has spawned a task, and returns the child's turn.
func (r *rig) child(parent thread.Turn, k *task) thread.Turn {
	r.t.Helper()
	spawned := r.until(parent.ThreadID, thread.AgentSpawned,
		fmt.Sprintf(`{"payload":{"item":{"summary":"Agent: %s"}}}`, k.prompt))
	return r.Snapshot(spawned.Payload.(*thread.AgentPayload).AgentID).Turns[0]
}

// stopOperation requires that the ledger has just one operation on a turn's thread, a stop of this shape.
func (r *rig) stopOperation(turn thread.Turn, fields string, args ...any) (body string) {
	r.t.Helper()
	answer := r.Get("/v1/operations?thread_id=" + string(turn.ThreadID))
	r.is(answer, http.StatusOK, `[{"kind":"stop","status":"completed",`+fields+`}]`, args...)
	return answer.Body
}

func TestWaitingChildReportsToItsParent(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.site.Write("a.txt", "x")
		model := r.gate()
		sub := r.task(read("a.txt"), model.holds(say("The child's report.")))
		turn, k := r.begin("", scripted.Reply{Calls: []scripted.Call{
			{ID: "c1", Name: "spawn_agent", Arguments: fmt.Sprintf(`{"prompt":%q,"model":"small-model"}`, sub.prompt)},
		}})
		id, child := turn.ThreadID, r.child(turn, sub)
		model.await()
		r.shows(id, `{"turns":[{"phase":"waiting"}],"children":[{"thread_id":%q,"status":"in_progress"}]}`,
			child.ThreadID)
		r.shows(child.ThreadID,
			`{"thread":{"model":"small-model","root_thread_id":%q,"root_turn_id":%q,"parent_thread_id":%[1]q,
			"parent_turn_id":%[2]q,"parent_tool_call_id":"c1"},"turns":[{"effective_model":"small-model"}]}`, id,
			turn.ID)
		model.open()
		r.Ends(turn, thread.Completed)

		k.told("The child's report.")
		equal(t, []string{k.last().Model, sub.last().Model}, []string{"test-model", "small-model"})
		lacks(t, string(sub.last().Body), k.prompt)
		r.shows(id, `{"children":[{"status":"completed"}]}`)
		r.is(r.Get("/v1/threads"), http.StatusOK, `[{"id":%q}]`, id)
		r.is(r.Get("/v1/threads?include_children=true"), http.StatusOK, `[{},{}]`)
		log, about := r.log(id), `{"agent_id":"`+string(child.ThreadID)+`","item":{"kind":"status","status":%q}}`
		log.has("agent.spawned", fmt.Sprintf(about, "in_progress"))
		log.has("agent.progress", fmt.Sprintf(about, "in_progress"))
		log.has("agent.completed", fmt.Sprintf(about, "completed"))
		log.ordered("agent.spawned", "agent.progress", "agent.completed", "turn.completed")
		r.log(child.ThreadID).has("agent.spawned")
	})
}

func TestChildNeverHasMoreAuthority(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		id, model := r.NewThread(`{"auto_approve":true,"tools":["read","write","spawn_agent"]}`), r.gate()
		sub := r.task(model.holds(write("a.txt", "x")), bash("touch b.txt"))
		turn := r.startWith(id, r.task(spawn(sub)), `"mode":"plan"`)
		child := r.child(turn, sub)
		model.await()
		r.patch(child.ThreadID, `{"mode":"yolo"}`).Refused(http.StatusConflict, "child agent")
		r.Post(turnsPath(child.ThreadID), `{"prompt":"hi","queue":true,"mode":"yolo"}`).Refused(http.StatusConflict,
			"child agent")
		model.open()
		r.Ends(turn, thread.Completed)
		sub.told("plan mode", "no tool named")
		equal(t, sub.last().Tools, []string{"read", "spawn_agent"})
		equal(t, r.site.Read("a.txt"), "")
		r.shows(child.ThreadID, `{"thread":{"mode":"plan"}}`)
	})
}

func TestRequestsFromAnyDepthShowOnTheRoot(t *testing.T) {
	each(t, func(_ *testing.T, r *rig) {
		deep := r.task(write("deep.txt", "x"), use("request_user_input", colorQuestion), lookup("c1"))
		middle := r.task(spawn(deep))
		turn, _ := r.begin(withLookup, spawn(middle))
		parent := r.child(turn, middle)
		id, asker := turn.ThreadID, r.child(parent, deep)
		r.shows(asker.ThreadID,
			`{"thread":{"root_thread_id":%q,"root_turn_id":%q,"parent_thread_id":%q,"parent_turn_id":%q}}`,
			id, turn.ID, parent.ThreadID, parent.ID)
		approval, from := r.Approval(turn), fmt.Sprintf(`{"thread_id":%q,"turn_id":%q,"root_thread_id":%q}`,
			asker.ThreadID, asker.ID, id)
		r.serve()
		r.shows(id, `{"pending_approvals":[%s]}`, from)
		r.shows(asker.ThreadID, `{"pending_approvals":[{"id":%q}]}`, approval.ID)
		r.Allow(approval.ID)
		// The root's id serves as well as that of the thread that asks.
		r.is(r.Post(fmt.Sprintf("/v1/user-input/%s/%s", id, r.question(turn).ID), pickRed), http.StatusOK, `{}`)
		r.is(r.resolve(r.clientCall(turn), textResult("found")), http.StatusAccepted, `{}`)
		r.Ends(turn, thread.Completed)
		deep.told("deep.txt", "Red", "found")
		for _, log := range []eventLog{r.log(id), r.log(asker.ThreadID)} {
			log.has("approval.required", from)
			log.has("user_input.required", from)
			log.has("tool_call.requested", from)
			log.ordered("approval.decided", "user_input.answered", "tool_call.resolved")
		}
		r.Events(parent.ThreadID)
	})
}

func TestParentWaitsForItsBackgroundChild(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		model := r.gate()
		sub := r.task(model.holds(say("A late report.")))
		turn, k := r.begin("", background(sub), say("Nothing more from me."))
		r.parked(turn)
		k.told("working in the background")
		r.shows(turn.ThreadID, `{"turns":[{"status":"in_progress"}]}`)
		model.open()
		r.Ends(turn, thread.Completed)
		equal(t, len(k.requests()), 3)
		contains(t, k.last().LastUser(), "A late report.")
		r.Events(turn.ThreadID)
	})
}

func TestWaitAgentsGathersReportsAndFailures(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		model, wait := r.gate(), use("wait_agents", "{}")
		slow := r.task(model.holds(say("The slow report.")))
		broken := r.task(scripted.Reply{Status: http.StatusForbidden, Body: `{"error":{"message":"not for you"}}`})
		turn, k := r.begin("", together(background(slow), background(broken), wait), wait)
		r.Ends(r.child(turn, broken), thread.Failed)
		r.parked(turn)
		equal(t, len(k.requests()), 1)
		model.open()
		r.Ends(turn, thread.Completed)
		k.told("background", "background", "The slow report.", "No agent is running")
		contains(t, k.last().Results()[2], "ended as failed", "not for you")
		r.log(turn.ThreadID).has("agent.completed", `{"item":{"status":"failed"}}`, `{"item":{"status":"completed"}}`)
	})
}

func TestCancelOfTheLastChildMovesTheRoot(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		// A canceled background child leaves nothing to read. One that a call waits for is that call's result.
		for calls, start := range map[int]func(*task) []scripted.Reply{
			2: func(k *task) []scripted.Reply { return []scripted.Reply{background(k)} },
			3: func(k *task) []scripted.Reply { return []scripted.Reply{spawn(k), use("glob", `{"pattern":"*"}`)} },
		} {
			sub := r.task(forever(say("Working")))
			turn, k := r.begin("", start(sub)...)
			child := r.child(turn, sub)
			r.parked(turn)
			r.stop(child, "cancel")
			if calls == 2 {
				r.is(r.Get(harness.TurnPath(turn)), http.StatusOK, `{"status":"completed"}`)
			}
			r.Ends(turn, thread.Completed)
			equal(t, len(k.requests()), calls)
			r.stopOperation(child, `"settled_targets":[%q],"reconciled_root":%q`, child.ID, turn.ID)
			r.shows(turn.ThreadID, `{"children":[{"status":"canceled"}]}`)
			r.Events(turn.ThreadID)
		}
	})
}

func TestCancelSettlesJustItsSubtree(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		streaming, spared := r.gate(), r.gate()
		finished, asking, talking := r.task(), r.task(write("a.txt", "x")), r.task(streaming.holds(say("Half")))
		branch, sibling := r.task(spawn(finished), together(spawn(asking), spawn(talking))),
			r.task(spared.holds(say("Spared.")))
		root, k := r.begin("", together(spawn(branch), spawn(sibling)))
		target := r.child(root, branch)
		approval := r.Approval(root)
		streaming.await()
		leaves := []thread.Turn{r.child(target, asking), r.child(target, talking)}

		stopped := r.stop(target, "cancel")
		for _, leaf := range leaves {
			r.is(r.Get(harness.TurnPath(leaf)), http.StatusOK, `{"status":"canceled","error":null,"ended_at":%s}`,
				harness.JSON(stopped.EndedAt))
			r.Events(leaf.ThreadID)
		}
		harness.Await(t, streaming.left, "the model call to be dropped")
		contains(t, r.stopOperation(target, `"settled_targets":["*","*",%q],"reconciled_root":null`, target.ID),
			string(leaves[0].ID), string(leaves[1].ID))
		r.decide(approval.ID, `{"decision":"allow"}`).Refused(http.StatusNotFound, "already settled")
		r.shows(root.ThreadID, `{"turns":[{"status":"in_progress"}],"pending_approvals":[]}`)
		r.Ends(r.child(target, finished), thread.Completed)
		spared.open()
		r.Ends(root, thread.Completed)
		k.told("ended as canceled", "Spared.")
		r.Events(root.ThreadID)
		r.Events(target.ThreadID)
	})
}

func TestChildrenNestOnlyThreeDeep(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		fourth := r.task()
		third := r.task(spawn(fourth))
		r.run(r.NewThread(""), spawn(r.task(spawn(r.task(spawn(third))))))
		third.told("nested only 3 deep")
		equal(t, slices.Contains(third.last().Tools, "spawn_agent"), false)
		equal(t, len(fourth.requests()), 0)
	})
}

func TestRootHasAtMost32ChildrenAndOneCancelEndsThem(t *testing.T) {
	each(t, func(_ *testing.T, r *rig) {
		var calls []scripted.Reply
		for range 33 {
			calls = append(calls, background(r.task(forever(say()))))
		}
		turn, k := r.begin("", together(calls...))
		r.parked(turn)
		k.told(append(slices.Repeat([]string{"background"}, 32), "32 agents are running")...)
		r.stop(turn, "cancel")
		r.shows(turn.ThreadID, `{"children":[%s]}`,
			strings.Join(slices.Repeat([]string{`{"status":"canceled"}`}, 32), ","))
		r.run(turn.ThreadID, spawn(r.task())).told("completed")
		r.Events(turn.ThreadID)
	})
}

func TestBadSpawnIsExplainedToTheModel(t *testing.T) {
	once(t, func(_ *testing.T, r *rig) {
		id := r.NewThread("")
		r.run(id, together(use("spawn_agent", `{"prompt":" "}`), use("spawn_agent", `{"prompt":"x","wait":"soon"}`),
			use("spawn_agent", `{"prompt":"x","agent":"other"}`), use("spawn_agent", `{"prompt":"x","model":"a\nb"}`),
		)).told("prompt must not be empty", "wait", "or a named one", "model's name")
		r.shows(id, `{"children":[]}`)
	})
}
