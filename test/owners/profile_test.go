package owners_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// beyond has a value of each setting that allows more than the shop does, and whether a turn takes it too.
var beyond = map[string]struct {
	value   string
	perTurn bool
}{
	"model": {`"large-model"`, true}, "model_provider": {`"openai"`, false}, "model_provider_id": {`"other"`, false},
	"fallback": {`[{"model":"large-model"}]`, true}, "agent": {`"codex"`, false}, "mode": {`"yolo"`, true},
	"permission_posture": {`"auto_review"`, true}, "auto_approve": {`true`, true}, "trust_mode": {`true`, true},
	"reasoning_effort": {`"max"`, true}, "until": {`{"command":"id"}`, true}, "allow_shell": {`true`, true},
	"network": {`["example.test"]`, true}, "workspace": {`"/"`, false}, "worktree": {`true`, false},
	"system_prompt": {`""`, false}, "on_restart": {`"interrupt"`, false}, "tools": {`["bash"]`, false},
	"dynamic_tools": {`[{"name":"refund"}]`, true}, "rules": {`[]`, false}, "granted": {`{"env":["KEY"]}`, false},
	"owner": {`"bob"`, false}, "profile": {`"default"`, false}, "env": {`{"A":"b"}`, true},
}

func TestAnOwnerGainsNoAuthorityByAnyField(t *testing.T) {
	config := strings.Replace(shop, "[profiles.shop]", "[profiles.shop]\nallow_shell = false", 1)
	each(t, func(t *testing.T, r *rig) {
		alice := r.user("alice")
		id := alice.NewThread(`{"auto_approve":false,"trust_mode":false,"mode":"agent","network":false}`)
		alice.Ends(alice.Start(id, "hello"), thread.Completed)
		path, before := harness.ThreadPath(id), harness.JSON(r.Snapshot(id))
		for _, s := range setting.All {
			if _, tried := beyond[s.Name]; !tried && !s.Label {
				t.Errorf("no value of %s is tried", s.Name)
			}
		}
		for name, c := range beyond {
			field := fmt.Sprintf("%q:%s", name, c.value)
			alice.Post("/v1/threads", "{"+field+"}").Refused(http.StatusForbidden, "")
			patch(alice, id, "{"+field+"}").Refused(http.StatusForbidden, "")
			if c.perTurn {
				alice.Post(path+"/turns", `{"prompt":"hi",`+field+"}").Refused(http.StatusForbidden, "")
				alice.Post(path+"/retry", "{"+field+"}").Refused(http.StatusForbidden, "")
			}
		}
		for _, budget := range []string{`{"max_model_calls":21}`, `{"on_limit":"ask"}`} {
			alice.Post(path+"/turns", `{"prompt":"hi","budget":`+budget+"}").Refused(http.StatusForbidden, "budget")
		}
		alice.Post("/v1/threads", `{"messages":[{"role":"user","content":[{"type":"text","text":"a"}]}]}`).
			Refused(http.StatusForbidden, "messages")
		alice.Get(path+"/export?private=true").Refused(http.StatusForbidden, "private")
		equal(t, harness.JSON(r.Snapshot(id)), before)
		equal(t, len(list[thread.Thread](r.Client, "/v1/threads")), 1)

		alice.Ends(alice.Start(id, `use spawn_agent {"prompt":"a","model":"large-model"}`), thread.Completed)
		equal(t, len(alice.Snapshot(id).Children), 0)
		less := alice.Post(path+"/turns", `{"prompt":"hi","model":"small-model","mode":"plan",
			"budget":{"max_model_calls":2},"dynamic_tools":[{"name":"mine"}]}`)
		turn := harness.As[thread.Started](less, http.StatusCreated).Turn
		equal(t, alice.Ends(turn, thread.Completed).Model, "small-model")
	}, config)
}

func TestAnOwnerHasNoWorkspaceAndNoToolByDefault(t *testing.T) {
	t.Parallel()
	r := newRig(t, `permission_posture = "full_access"`)
	r.site.Write("AGENTS.md", "PRIVATE")
	for _, c := range []*harness.Client{r.as(`{"owner":"alice"}`), r.Client} {
		id := c.NewThread(`{"owner":"alice"}`)
		c.Ends(c.Start(id, "hello"), thread.Completed)
		equal(t, c.Snapshot(id).Thread.Posture, thread.Ask)
		has(t, harness.JSON(c.Snapshot(id)), false, r.site.Root)
	}
	for _, request := range r.site.Model.Requests() {
		equal(t, len(request.Tools), 0)
		has(t, string(request.Body), false, "PRIVATE", r.site.Root)
	}
}

func TestOnlyStaffAnswerApprovalsAndNoTokenRemembersOne(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		alice, staff := r.user("alice"), r.as(`{"role":"approver","all_owners":true,"name":"support desk"}`)
		turn := alice.Start(alice.NewThread(""), `use refund {"order":"1"}`)
		approval := "/v1/approvals/" + string(alice.Approval(turn).ID)
		alice.Post(approval, `{"decision":"allow"}`).Refused(http.StatusForbidden, "staff")
		r.as(`{"owner":"alice","role":"viewer"}`).Post(approval, `{"decision":"allow"}`).
			Refused(http.StatusForbidden, "may not")
		staff.Post(approval, `{"decision":"allow","remember":true}`).Refused(http.StatusForbidden, "remember")
		staff.Post(harness.ThreadPath(turn.ThreadID)+"/turns", `{"prompt":"a"}`).
			Refused(http.StatusForbidden, "may not")
		equal(t, staff.Post(approval, `{"decision":"deny"}`).Status, http.StatusOK)
		alice.Ends(turn, thread.Completed)
		has(t, harness.JSON(alice.Snapshot(turn.ThreadID)), true, "heard: Error: The approver denied")

		r.reconfigure(strings.Replace(shop, "[profiles.shop]", "[profiles.shop]\nself_approve = true", 1))
		approval = "/v1/approvals/" + string(alice.Approval(alice.Start(turn.ThreadID, `use refund {}`)).ID)
		alice.Post(approval, `{"decision":"allow","remember":true}`).Refused(http.StatusForbidden, "remember")
		equal(t, alice.Post(approval, `{"decision":"allow"}`).Status, http.StatusOK)
	}, shop)
}

func TestThreadsFollowTheirProfileButForWhatTheOperatorSet(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		alice := r.user("alice")
		plain := alice.NewThread(`{"model":"small-model","mode":"plan","dynamic_tools":[{"name":"mine"}]}`)
		alice.Ends(alice.Start(plain, "hello"), thread.Completed)
		fork := harness.As[thread.Thread](alice.Post(harness.ThreadPath(plain)+"/fork", ""), http.StatusCreated).ID
		set := r.NewThread(`{"owner":"alice","system_prompt":"Order 7.","metadata":{"order":7}}`)
		patch(alice, set, `{"metadata":{"order":8}}`).Refused(http.StatusForbidden, "metadata")
		given := r.NewThread(`{"system_prompt":"Old."}`)
		alice.Get(harness.ThreadPath(given)).Refused(http.StatusNotFound, "")
		r.Ends(r.Start(given, "earlier"), thread.Completed)
		equal(t, harness.As[thread.Thread](patch(r.Client, given, `{"owner":"alice"}`), http.StatusOK).Workspace, "")
		equal(t, len(list[thread.Thread](alice, "/v1/threads?search=earlier")), 1)
		patch(r.Client, given, `{"owner":"bob"}`).Refused(http.StatusConflict, "cannot change")

		r.reconfigure("[profiles.shop]", `system_prompt = "New rules."`)
		for id, want := range map[thread.ID]string{
			plain: "New rules. plan test-model [] 1", fork: "New rules. plan test-model [] 1",
			set: "Order 7. agent test-model [] 0", given: "Old. agent test-model [] 0",
		} {
			alice.Ends(alice.Start(id, "again"), thread.Completed)
			th := alice.Snapshot(id).Thread
			equal(t, fmt.Sprint(th.SystemPrompt, " ", th.Mode, " ", th.Model, " ", th.Tools, len(th.ClientTools)), want)
		}
		r.reconfigure()
		alice.Post(harness.ThreadPath(plain)+"/turns", `{"prompt":"a"}`).Refused(http.StatusConflict, "profile")
	}, shop)
}

func TestTheOperatorsRulesAddToThoseThatTheProfileHasNow(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[profiles.default]", `rules = [{ effect = "allow", tool = "old" }]`)
	id := r.NewThread(`{"owner":"alice","rules":[{"effect":"allow","tool":"own"}]}`)
	r.Ends(r.Start(id, "hello"), thread.Completed)
	has(t, harness.JSON(r.Snapshot(id).Thread.Rules), true, `"own"`, `"old"`)
	r.reconfigure("[profiles.default]", `rules = [{ effect = "deny", tool = "new" }]`)
	r.Ends(r.Start(id, "hello"), thread.Completed)
	rules := harness.JSON(r.Snapshot(id).Thread.Rules)
	has(t, rules, true, `"own"`, `"new"`)
	has(t, rules, false, `"old"`)
}
