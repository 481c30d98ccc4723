package owners_test

import (
	"net/http"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A back end that catches up on the log must run what was allowed, and not what the model asked for.
func TestAReplayedCallHasTheApproversInput(t *testing.T) {
	r := talk(t)
	alice := r.user("alice")
	turn := alice.Start(alice.NewThread(""), `use refund {"amount":500}`)
	harness.As[thread.ApprovalReceipt](r.Post("/v1/approvals/"+string(alice.Approval(turn).ID),
		`{"decision":"allow","input":{"amount":5}}`), http.StatusOK)
	alice.Wait(turn)
	replayed := alice.Open(harness.ThreadPath(turn.ThreadID) + "/events").Until(thread.ToolCallRequested)
	equal(t, string(replayed.Payload.(*thread.ClientCallPayload).Arguments), `{"amount":5}`)
}
