package api_test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

var outputFile = regexp.MustCompile(`\$TMPDIR/[\w-]+\.txt`)

func grep(pattern, path string) scripted.Reply {
	return use("grep", harness.JSON(map[string]string{"pattern": pattern, "path": path}))
}

func TestLongOutputIsCheapKeepsItsFailureAndStaysInReach(t *testing.T) {
	// The failure lies beyond what streams, and a colour splits the key.
	const noisy = `run() { seq -f $'testing\r\e[32mPASS\e[0m test_%g' "$@"; }; run 20000
echo "FAIL test_sum: $(cut -c-6 key)"$'\e[m'"$(cut -c7- key)"; run 20001 40000; exit 1`
	each(t, func(t *testing.T, r *rig) {
		r.site.Write("key", harness.ModelKey)
		id := r.NewThread(fullAccess)
		results := r.run(id, bash(noisy), bash(`seq 9000; printf '\e[1m%s\e[m%s' $(cut -c-6 key) $(cut -c7- key)`)).
			last().Results()
		contains(t, results[0], "PASS test_1\n", "\nFAIL test_sum: [redacted]\n", "test_40000\n", "Exit code 1.")
		contains(t, results[1], "9000\n[redacted]")
		lacks(t, results[0], "\x1b", "testing")
		equal(t, len(results[0]) < 5<<10 && len(results[1]) < 5<<10, true)
		long, short := outputFile.FindString(results[0]), outputFile.FindString(results[1])

		// Neither the files nor the thread are left, and a summary has replaced the results.
		r.Ends(compact(r.Client, id, ""), thread.Completed)
		fork := r.fork(id)
		r.remove(id)
		part := use("read", harness.JSON(map[string]any{"path": long, "offset": 20001, "limit": 1}))
		prompt := read("$TMPDIR/tool-output-1.txt")
		r.serve().run(fork, grep("_30000$", long), bash("sed -n 4500p "+short), part, prompt).
			told(":30001:PASS test_30000", "4500", "sum: [redacted]\n[Here [redacted] stands for", "does not exist")
	})
}

func TestEveryToolsLongResultBecomesAFile(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		rows := "[" + strings.Repeat(`{"a":1},`, 5000) + `{"needle":2}` + strings.Repeat(`,{"a":1}`, 5000) + "]"
		turn, k := r.begin(`{"dynamic_tools":[`+lookupTool+`]}`, lookup("c1"))
		r.is(r.resolve(r.clientCall(turn), textResult(rows)), http.StatusAccepted, `{}`)
		id, result := r.Ends(turn, thread.Completed).ThreadID, k.last().Results()[0]
		equal(t, len(result) < 8<<10, true)
		r.run(id, grep("needle", outputFile.FindString(result))).told(`:  "needle": 2`)
	})
}

func TestAPatchIsOneApprovalHoweverItIsSentAndCanBeUndone(t *testing.T) {
	const patch = "*** Begin Patch\n*** Update File: a\n*** Move to: c\n-1\n+2\n*** Delete File: b\n*** End Patch"
	once(t, func(t *testing.T, r *rig) {
		r.site.Write("sub/a", "1\n")
		r.site.Write("sub/b", "x\n")
		whole := strings.ReplaceAll(patch, ": ", ": sub/")
		direct := use("apply_patch", harness.JSON(map[string]string{"input": whole}))
		for model, call := range map[string]scripted.Reply{
			"gpt-5.2": direct, "other": direct, "o3": bash("cd sub && apply_patch <<'EOF'\n" + patch + "\nEOF"),
		} {
			turn, k := r.begin(`{"model":"`+model+`"}`, call)
			approval := r.Approval(turn)
			contains(t, approval.Diff, "--- a/sub/a\n+++ b/sub/c\n", "+2\n", "--- a/sub/b\n+++ /dev/null\n")
			equal(t, []string{approval.Description, r.site.Read("sub/b")}, []string{"Patch " +
				map[bool]string{true: "a, b", false: "sub/a, sub/b"}[model == "o3"], "x\n"})
			r.Allow(approval.ID)
			r.Ends(turn, thread.Completed)
			k.told("Moved sub/a to sub/c.\nDeleted sub/b.")
			equal(t, slices.Contains(k.last().Tools, "apply_patch"), model != "other")
			equal(t, r.site.Read("sub/c"), "2\n")
			equal(t, len(r.undo(turn.ThreadID, `{"restore_files":true}`).Files), 3)
			equal(t, r.site.Read("sub/a")+r.site.Read("sub/b"), "1\nx\n")
		}

		// Each path passes the gate, and not only the first.
		turn, _ := r.begin(`{"auto_approve":true,"rules":[{"effect":"ask","tool":"write","path":"b"}]}`, direct)
		r.Approval(turn)
		r.stop(turn, "cancel")
		r.run(r.NewThread(`{"allow_shell":false}`), bash("apply_patch <<E\n"+whole+"\nE")).told("allow_shell is off")
		r.run(r.NewThread(`{"mode":"plan"}`), direct).told("plan mode")
		r.run(r.NewThread(`{"rules":[{"effect":"deny","tool":"apply_patch"}]}`), direct).told("denied by the rule")
		equal(t, r.site.Read("sub/b"), "x\n")
	})
}
