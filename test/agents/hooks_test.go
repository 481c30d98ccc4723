package agents_test

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/thread"
)

func TestHooksJudgeAnAgentsRequests(t *testing.T) {
	r := once(t)
	r.plant("../hooks.json", `{"hooks":{"PreToolUse":[{"matcher":"Bash","hooks":[
		{"command":"if grep -q push; then echo not today >&2; exit 2; fi"}]}]}}`)
	const full = `"permission_posture":"full_access"`
	r.shows(r.Ends(r.Start(r.thread(full), "ask git commit | ask git push"), thread.Completed),
		"command_execution completed: allow_once", "command_execution failed: Denied by a hook: not today", "status")
	r.contains(r.run(r.NewThread(`{"agent":"modal",`+full+`}`), "mode"), "read-only")
}
