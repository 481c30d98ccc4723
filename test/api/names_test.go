package api_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestNearMissesAreRefusedByName(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve()
	id := r.NewThread("")
	threads, turns := "/v1/threads", turnsPath(id)
	result := turns + "/turn_a/tool-calls/a/result"
	r.leavesNothing(func() {
		for _, c := range [][3]string{
			{threads, `{"allowShell":false}`, `"allowShell": did you mean "allow_shell"`},
			{threads, `{"ALLOW_SHELL":false}`, `mean "allow_shell"`},
			{threads, `{"allow-shel":false}`, `mean "allow_shell"`},
			{threads, `{"titel":"a"}`, `mean "title"`},
			{threads, `{"permision_postur":"ask"}`, `mean "permission_posture"`},
			{threads, `{"posture":"ask"}`, `mean "permission_posture"`},
			{threads, `{"model_name":"a"}`, `mean "model"`},
			{threads, `{"allowedTools":[]}`, `mean "tools"`},
			{threads, `{"settings":{"allow_shell":false}}`, "allow_shell belongs beside it"},
			{threads, `{"cwd":"/"}`, `mean "workspace"`},
			{threads, `{"Env":{"A":"PRIVATE"}}`, `mean "env"`},
			{threads, `{"env":"A=PRIVATE"}`, "env must be an object"},
			{threads, `{"fallback": ["openai"]}`, "each entry of fallback must be an object, not string"},
			{threads, `{"dynamic_tools":[{"name":"a"},{"name":"b","inputSchema":{}}]}`,
				`"dynamic_tools[1].inputSchema": did you mean "input_schema"`},
			{threads, `{"messages":[{"role":"user","content":[{"type":"text","txt":"a"}]}]}`,
				`"messages[0].content[0].txt": did you mean "text"`},
			{threads, `{"rules":[{"effect":"allow","tool":"write","under":"docs"}]}`,
				"are command, effect, host, path, tool"},
			{threads, `{"budget":{"max_tokens":1}}`, "belongs in a new turn"},
			{turns, `{"message":"a"}`, `mean "prompt"`},
			{turns, `{"prompt":"a","budget":{"maxCostUSD":1}}`, `mean "max_cost_usd"`},
			{turns, `{"prompt":"a","budget":{"steps":1}}`, "max_model_calls"},
			{turns, `{"prompt":"a","max_tokens":1}`, "belongs in the budget"},
			{turns, `{"prompt":"a","tools":[]}`, "belongs in the settings of a thread"},
			{turns, `{"prompt":"a","network":"registries"}`, "network must be true, false or an array of hosts"},
			{turns, `{"prompt":"a","network":[1]}`, "each entry of network must be a string"},
			{turns, `{"prompt":"a","network":["https://a.test"]}`, "no scheme or path"},
			{turns, `{"prompt":"a","provider":"b"}`, "model_provider belongs in"},
			{harness.ThreadPath(id) + "/fork", `{"mode":"plan"}`, "does nothing on this route"},
			{harness.ThreadPath(id) + "/undo", `{"restoreFiles":true}`, `mean "restore_files"`},
			{"/v1/approvals/a", `{"decision":"deny","note":"a"}`, `mean "message"`},
			{result, `{"success":true,"result":"a"}`, `mean "content"`},
			{result, `{"success":true,"content":[{"type":"input_image","imageUrl":"a"}]}`, `mean "image_url"`},
			{result, `{"success":true,"body":"a"}`, `"body": the fields there are content, success`},
			{result, `{"success":true,"content":[{"type":"input_text","value":"a"}]}`, `"content[0].value"`},
			{turns + "?queue=true", `{"prompt":"a"}`, "takes none"},
		} {
			if refusal := r.Post(c[0], c[1]).Refused(http.StatusBadRequest,
				c[2]); strings.Contains(refusal.Message, "PRIVATE") {
				t.Errorf("a value is shown: %s", refusal.Message)
			}
		}
	})
	for path, cause := range map[string]string{
		threads + "?colour=x":                             `"colour": this route takes limit, cursor`,
		threads + "/summary?q=x":                          `mean "search"`,
		threads + "?includeArchived=true":                 `mean "include_archived"`,
		"/v1/inbox?thread_id=x":                           `no parameter "thread_id"`,
		"/v1/usage?thread=x":                              `mean "thread_id"`,
		"/v1/usage?thread_id=":                            "is empty",
		"/v1/operations?status=leased&status=failed":      "more than once",
		"/v1/events?thread_id=x":                          `no parameter "thread_id"`,
		harness.ThreadPath(id) + "/events?since=1":        `mean "since_seq"`,
		harness.ThreadPath(id) + "/export?privately=true": `this route takes private`,
	} {
		r.Get(path).Refused(http.StatusBadRequest, cause)
	}

	t.Log("what CodeWhale's clients add passes, and so do free-form maps and a record that is sent back")
	theirs := harness.As[thread.Thread](r.Post(threads,
		`{"allowed_tools":["read_file","web_search"],"allowShell":null,"client_version":1,
		"environments":[{"environment_id":"local","cwd":"/"}],"metadata":{"allowShell":1},"env":{"MODE":"a"},
		"dynamic_tools":[{"name":"a",
			"defer_loading":true,"input_schema":{"type":"object","properties":{"Name":{}}}}]}`), http.StatusCreated)
	equal(t, theirs.Tools, []string{"read"})
	harness.As[thread.Thread](r.patch(theirs.ID, harness.JSON(theirs)), http.StatusOK)
	k := r.task()
	r.Ends(harness.As[thread.Started](r.Post(turns,
		`{"prompt":"`+k.prompt+`","operation_key":"a","operationKey":"a","environment_id":"local","allowed_tools":[]}`),
		http.StatusCreated).Turn, thread.Completed)
	if offered := harness.JSON(k.last().Tools); strings.Contains(offered, `"bash"`) ||
		!strings.Contains(offered, `"read"`) {
		t.Errorf("a turn that allows no shell was offered %.300s", offered)
	}
	harness.As[[]thread.Summary](r.Get(threads+"/summary?limit=8&include_archived=true&search=&token=a&_=1"),
		http.StatusOK)
	harness.As[struct{}](r.Get("/health?from=balancer"), http.StatusOK)
}

// Generated clients stop reading at a stream's proper end, and reconnect after a broken one.
func TestAStopBreaksEveryStream(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve()
	var bodies []io.Reader
	for _, path := range []string{harness.ThreadPath(r.NewThread("")) + "/events", "/v1/events"} {
		answer, err := r.HTTP.Do(r.Request(http.MethodGet, path, ""))
		harness.Check(t, err)
		defer answer.Body.Close()
		bodies = append(bodies, answer.Body)
	}
	r.Stop()
	for _, body := range bodies {
		if text, err := io.ReadAll(body); !errors.Is(err, io.ErrUnexpectedEOF) ||
			!strings.HasSuffix(string(text), "}\n\n") {
			t.Errorf("the stream ended with %v, after %q", err, text)
		}
	}
}
