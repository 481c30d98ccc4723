package hook

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestACallIsShownInClaudeCodesTerms(t *testing.T) {
	const patch = "*** Begin Patch\n*** Add File: a\n+one\n*** Update File: b\n@@\n-old\n+new\n*** End Patch"
	patching := Call{Tool: patchTool, Input: Call{}.field("patch", patch),
		Actions: []policy.Action{{Tool: patchTool, Path: "/w/a"},
			{Path: "/w/b"}}}
	for _, c := range []struct {
		call  Call
		codex bool
		want  string
	}{
		{call: Call{Tool: "edit", Input: json.RawMessage(`{"path":"a","old_text":"x","new_text":"y"}`),
			Actions: []policy.Action{{Path: "/w/a"}}},
			want: `Edit{"file_path":"/w/a","old_string":"x","new_string":"y"}`},
		{call: Call{Tool: "job", Actions: []policy.Action{{Command: "sh", Input: "rm x"}}},
			want: `Bash{"command":"rm x"}`},
		{call: Call{Tool: "db__drop", MCP: true, Input: json.RawMessage(`{"path":1}`)},
			want: `mcp__db__drop{"path":1}`},
		{call: patching, want: `Write{"file_path":"/w/a","content":"one\n"}` +
			`Edit{"file_path":"/w/b","old_string":"old\n","new_string":"new\n"}`},
		{call: patching, codex: true, want: "apply_patch" + string(Call{}.field("command", patch))},
	} {
		var got strings.Builder
		for _, one := range c.call.invocations(workspace.Hook{Codex: c.codex}) {
			got.WriteString(one.input.Tool + string(one.input.Input))
		}
		if got.String() != c.want {
			t.Errorf("got %s, want %s", &got, c.want)
		}
	}
}

func TestAnUpdatedInputKeepsTheFieldsThatOnlyHoldfastHas(t *testing.T) {
	call := Call{Tool: "bash", Input: json.RawMessage(`{"command":"a","workdir":"web"}`)}
	shown := call.claudeInput(policy.Action{})
	got := call.adopt(shown, json.RawMessage(`{"command":"b","description":"x","timeout":2000}`))
	if string(got) != `{"command":"b","workdir":"web","timeout_seconds":2}` {
		t.Errorf("the input is %s", got)
	}
	if same := call.adopt(shown, json.RawMessage(`{"command":"a","description":"x"}`)); same != nil {
		t.Errorf("an input that is as it was became %s", same)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(`{"hookSpecificOutput":{"permissionDecision":"deny","updatedInput":{"file_path":"a"}},"continue":false}`, 0)
	f.Add(`{"decision":"block","reason":7}`, 2)
	f.Fuzz(func(t *testing.T, stdout string, code int) {
		call := Call{Tool: "write", Input: json.RawMessage(`{"path":"b"}`)}
		one := call.invocations(workspace.Hook{})[0]
		answer := one.read(workspace.HookOutput{Code: code, Stdout: stdout}, nil)
		if code == blockCode && answer.Effect != thread.EffectDeny || answer.Effect == thread.EffectDeny &&
			answer.Reason == "" ||
			answer.Input != nil && rawjson.Read(answer.Input) == nil {
			t.Fatalf("the answer is %+v", answer)
		}
	})
}
