package api_test

import (
	"net/http"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAnAllowTakesANoteAndARequestSaysHowItEnded(t *testing.T) {
	each(t, func(_ *testing.T, r *rig) {
		turn, k := r.begin("", bash("touch a"), bash("touch b"))
		r.is(r.decide(r.Approval(turn).ID, `{"decision":"allow","message":"Then b."}`), http.StatusOK, `{}`)
		path := "/v1/requests/" + string(r.Approval(turn).ID)
		r.is(r.Get(path), http.StatusOK, `{"kind":"approval","pending":{"tool_name":"bash"},"decision":null}`)
		k.told("The approver allowed this call, and says: Then b.")
		r.Post(harness.ThreadPath(turn.ThreadID)+"/turns/"+string(turn.ID)+"/interrupt", "")
		r.Follow(turn.ThreadID, 0).Until(thread.TurnCompleted)
		r.is(r.Get(path), http.StatusOK, `{"pending":null,"decision":"deny","reason":"turn_terminal"}`)
		r.Get("/v1/requests/req_none").Refused(http.StatusNotFound, "not found")
	})
}
