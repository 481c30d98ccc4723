package workload

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	signalName = "ping"
	nap        = 50 * time.Millisecond
)

var signalMark = regexp.MustCompile(`signal-\d+`)

// constrain gives some turns a budget that asks, some a check, and some a signal that comes before them.
func (s *session) constrain(prompt thread.Prompt) thread.Prompt {
	if s.early() {
		return prompt
	}
	// An owner may ask for neither.
	if s.oneIn(6) && s.owner == nil {
		prompt.Budget = thread.Budget{MaxModelCalls: new(int64(2)), OnLimit: thread.OnLimitAsk}
	}
	if s.oneIn(6) && s.owner == nil {
		prompt.Until = &thread.Until{Command: "echo begun; sleep 0.03; echo finished"}
	}
	if s.oneIn(2) {
		s.signal()
	}
	return prompt
}

// endWaits posts a signal for each call that waits for one, and raises each budget that asks.
func (s *session) endWaits(e thread.Event) {
	var call string
	switch p := e.Payload.(type) {
	case *thread.ItemPayload:
		if p.Tool != nil {
			call = p.Item.Summary
		}
	case *thread.AgentPayload:
		call = p.Note
	case *thread.LifecyclePayload:
		if slices.ContainsFunc(p.WaitingFor, func(w thread.Waiting) bool { return w.Kind == thread.RequestBudget }) {
			s.ponder()
			more := thread.Wake{Budget: thread.Budget{MaxModelCalls: new(int64(1 << 20))}}
			inTime(s.Run.api.Wake(s.ctx, s.id, e.TurnID, more))
		}
	}
	if call == "Wait for signal "+signalName {
		s.ponder()
		s.signal()
	}
}

func (s *session) countWaits(waits []thread.Waiting) {
	for _, w := range waits {
		if w.Kind == thread.RequestProvider && w.IsLimit() {
			s.Note("quota" + parked)
		} else if w.Kind == thread.RequestProvider {
			s.Note("outage" + parked)
		}
	}
}

func (s *session) signal() {
	s.signals++
	payload := json.RawMessage(fmt.Sprintf(`"signal-%d %s"`, s.signals, s.mark()))
	must.Get(s.Run.api.Signal(s.ctx, s.id, thread.Signal{Name: signalName, Payload: payload}))
}

// checkSignals requires that the waits of a tree took the first signals, each of them once.
func (s *session) checkSignals() {
	var taken []string
	for _, log := range s.tree {
		for _, item := range log.Items {
			taken = append(taken, signalMark.FindAllString(item.Detail, -1)...)
		}
	}
	for n := range taken {
		must.Hold(n < s.signals && slices.Contains(taken, fmt.Sprint("signal-", n+1)),
			"signals: %d were accepted, and the waits took %v", s.signals, taken)
		s.Note("signal")
	}
}

// checkWaits requires that no timer fired early, and that a turn with a check ended with its pass.
func (s *session) checkWaits(log threadLog, turn thread.Turn) {
	for _, item := range log.items(turn.ID, thread.KindToolCall) {
		if strings.HasPrefix(item.Detail, "Waited for") {
			must.Hold(item.EndedAt.Sub(item.StartedAt) >= nap, "timers: %s fired early", item.ID)
			s.Note("timer")
		}
	}
	if s.checked[turn.ID] && turn.Status == thread.Completed {
		commands := log.items(turn.ID, thread.KindCommand)
		last := len(commands) - 1
		must.Hold(last >= 0 && commands[last].Metadata.Check && commands[last].Status == thread.Completed,
			"ending: it completed with no check that passed")
	}
}
