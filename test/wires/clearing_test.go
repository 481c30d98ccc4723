package wires_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The strict model refuses reasoning that is bound to another history, which fails the test.
func TestOutputIsClearedInRareStepsBetweenWhichEachRequestExtendsTheLast(t *testing.T) {
	t.Parallel()
	const steps = 13
	r := newRigWith(t, func(r *scripted.Request) scripted.Reply {
		reply := scripted.Reply{Reasoning: []string{"thought ", fmt.Sprint(len(r.Messages))}, Text: []string{"On."}}
		if r.LastUser() == "read" && r.Step() < steps {
			reply.Calls = scripted.Use("read", fmt.Sprintf(`{"path":"big.txt","offset":%d}`, r.Step()+1)).Calls
		}
		return reply
	})
	r.site.Write("big.txt", strings.Repeat(strings.Repeat("x", 999)+"\n", 45))
	for kind := range wires {
		from := len(r.model.Requests())
		r.on(kind, `"title":"long"`)
		r.Ends(r.Start(r.thread, "read"), thread.Completed)
		r.restart()
		r.Ends(r.Start(r.thread, "again"), thread.Completed)
		answer := r.Post(harness.ThreadPath(r.thread)+"/side-questions", `{"question":"why?"}`)
		harness.As[thread.SideAnswer](answer, 200)

		requests := r.model.Requests()[from:]
		var clearings []int
		for i, next := range requests[1:] {
			if last := requests[i]; !reflect.DeepEqual(next.Messages[:len(last.Messages)], last.Messages) {
				if clearings = append(clearings, i+1); len(next.Body) > len(last.Body)*2/3 {
					t.Errorf("on %s, a clearing left %d bytes of %d", kind, len(next.Body), len(last.Body))
				}
			}
		}
		if len(requests) != steps+3 || len(clearings) != 2 || clearings[1] > steps {
			t.Fatalf("on %s, of %d requests these did not extend the last: %v", kind, len(requests), clearings)
		}
		// Only Messages binds reasoning to the history, and what came after the last clearing goes back even there.
		messages := requests[steps+1].Messages
		if first, latest := messages[1], messages[len(messages)-2]; latest.Reasoning == "" ||
			wires[kind] == scripted.Responses && first.Reasoning == "" {
			t.Errorf("on %s, reasoning was lost: %q, %q", kind, first.Reasoning, latest.Reasoning)
		}
	}
}
