package decide_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide"
)

// Format 1 had no request for a wait on children, only a mark on the call.
func TestCallsThatFormat1LeftWaitingForChildrenAreWoken(t *testing.T) {
	marks := map[string]string{"spawn a": `"child":"c1"`, "background a; await b": `"all_children":true`}
	for wait, mark := range marks {
		w := newWorld()
		w.mustRun(t, "create", "start main go", `step t1 reply "" a b`, "step t1 "+wait)
		clear(w.store.requests)
		call := openCalls(w.store.live(), activeRoot(w.store.live()))[0]
		stored := `{"stage":"waiting",` + strings.Replace(mark, "c1", w.names.id("c1"), 1) + `}`
		must(0, json.Unmarshal([]byte(stored), &call.CallState))

		got := w.render(w.mustRun(t, "step t2 reply found"))
		if !strings.Contains(got, `detail="[Agent c1 completed.]\nfound"`) || !strings.Contains(got, "claimed: t1") {
			t.Errorf("after %q, the child's end gave:\n%s", wait, got)
		}
	}
}

func TestFormat1sNetworkKeepsItsMeaning(t *testing.T) {
	for stored, want := range map[string]string{`{"network":true}`: "on", `{"network":false}`: "off", `{}`: "unset"} {
		var th decide.Thread
		must(0, json.Unmarshal([]byte(stored), &th))
		got, saved := th.Network.String(), string(must(json.Marshal(th)))
		if th.Network == nil {
			got = "unset"
		}
		if got != want || !strings.Contains(saved, strings.Trim(stored, "{}")) {
			t.Errorf("%s reads as %s, and is saved as %s", stored, got, saved)
		}
	}
}
