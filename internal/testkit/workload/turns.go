package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

// eachTurn runs some checks on every turn of the tree, and names the turn that fails one.
func (s *session) eachTurn(checks ...func(threadLog, thread.Turn)) {
	for _, log := range s.tree {
		for _, turn := range log.Turns {
			for _, check := range checks {
				err := must.Catch(func() { check(log, turn) })
				must.Hold(err == nil, "%w (turn %s, %q)", err, turn.ID, turn.InputSummary)
			}
		}
	}
}

func (log threadLog) count(turn thread.TurnID, name thread.EventName) int {
	return len(lists.Filter(log.events, func(e thread.Event) bool { return e.TurnID == turn && e.Name == name }))
}

func (log threadLog) items(turn thread.TurnID, kind thread.ItemKind) []thread.Item {
	return lists.Filter(log.Items, func(item thread.Item) bool { return item.TurnID == turn && item.Kind == kind })
}

// checkAccepted requires that the root has the turns and the title that its client was promised.
func (s *session) checkAccepted() {
	root := s.tree[0]
	isTurn := func(t thread.Turn, id thread.TurnID) bool { return t.ID == id }
	must.Hold(slices.EqualFunc(root.Turns, s.turns, isTurn) && root.Thread.Title == s.title,
		"acknowledged: turns %v and the title %q, but the thread has %d and %q",
		s.turns, s.title, len(root.Turns), root.Thread.Title)
}

// checkOrders requires that each steer, stop and answer which was accepted took effect once.
func (s *session) checkOrders(log threadLog, turn thread.Turn) {
	newsIn := func(item thread.Item) []string { return newsMark.FindAllString(item.Detail, -1) }
	news := lists.Flat(log.items(turn.ID, thread.KindUserMessage), newsIn)
	must.Hold(slices.Equal(news, s.steers[turn.ID]),
		"acknowledged: the steers %v, but the turn has %v", s.steers[turn.ID], news)
	must.Hold(!s.stopped[turn.ID] || turn.Status == thread.Interrupted || turn.Status == thread.Canceled,
		"acknowledged: a stop, but the turn is %s", turn.Status)
	for _, a := range s.answers {
		if a.turn == turn.ID && a.accepted && a.news != "" {
			news = append(news, a.news)
		}
	}
	for _, piece := range news {
		must.Hold(s.model.heard[piece] || turn.Status != thread.Completed, "heard: the model was never sent %s", piece)
	}
}

// checkAnswers requires that an answer was refused only if its request had been closed.
func (s *session) checkAnswers() {
	for _, e := range s.tree[0].events {
		var id thread.RequestID
		var closure thread.Closure
		var decision thread.Decision
		switch p := e.Payload.(type) {
		case *thread.DecisionPayload:
			id, closure, decision = p.ApprovalID, p.Closure, p.Decision
		case *thread.UserInputEndPayload:
			id, closure = p.InputID, p.Closure
		case *thread.ClientCallEndPayload:
			id, closure = p.ID, p.Closure
		default:
			continue
		}
		a := s.answers[id]
		must.Hold(a.accepted == (closure == thread.Closure{}) && (!a.accepted || a.decision == decision),
			"answerable: request %s got %+v, and ended with %q %+v", id, a, decision, closure)
	}
}

// checkEnding requires that a turn ended once, with nothing left open, and for a reason.
func (s *session) checkEnding(log threadLog, turn thread.Turn) {
	endings := log.count(turn.ID, thread.TurnCompleted)
	pending := len(log.PendingApprovals) + len(log.PendingUserInputs) + len(log.PendingToolCalls)
	must.Hold(endings == 1 && pending == 0, "ending: it ended %d times, with %d requests open", endings, pending)
	must.Hold(s.explains(log, turn),
		"ending: nothing explains that it is %s: %s %q", turn.Status, turn.ErrorCode, turn.Error)
	for _, item := range log.Items {
		must.Hold(item.Status.Settled(), "ending: item %s is open", item.ID)
		cutOff := item.TurnID == turn.ID && item.Status == thread.Interrupted &&
			item.Kind != thread.KindStatus && item.Kind != thread.KindToolCall
		must.Hold(!cutOff || !s.opts.Gentle || turn.Status != thread.Completed,
			"ending: a reply or a command was cut off")
	}
}

func (s *session) explains(log threadLog, turn thread.Turn) bool {
	if turn.Status == thread.Completed || s.stopped[turn.ID] || slices.Contains(s.opts.MayFail, turn.ErrorCode) {
		return true
	}
	// A check is asked about if the sandbox falls short, as when files run out, and the client denies some calls.
	if turn.ErrorCode == thread.CodeCheckDenied && strings.HasSuffix(turn.Error, "The user denied this call.") {
		return true
	}
	// A turn is given up only after several crashes.
	fragile := s.tree[0].Thread.OnRestart == thread.RestartInterrupt || log.count(turn.ID, thread.TurnResumed) >= 2
	if turn.ErrorCode == thread.CodeRestart && fragile && !s.opts.Gentle && s.opts.Night == nil {
		return true
	}
	return turn.Status != thread.Failed && slices.ContainsFunc(s.tree, func(parent threadLog) bool {
		return slices.ContainsFunc(parent.Turns, func(t thread.Turn) bool {
			return t.ID == log.Thread.ParentTurnID && t.Status != thread.Completed
		})
	})
}

// checkReplies requires that the log holds what the model said, and that the model
// was always shown just the steps that the log has.
func (s *session) checkReplies(log threadLog, turn thread.Turn) {
	if s.opts.Liar != nil {
		return
	}
	replies, next := log.items(turn.ID, thread.KindAgentMessage), 0
	if turn.ScheduleID != "" {
		// A schedule's turns share one job.
		replies = lists.Filter(log.Items, func(item thread.Item) bool { return item.Kind == thread.KindAgentMessage })
	}
	for _, item := range replies {
		mark := replyMark.FindStringSubmatch(item.Detail)
		must.Hold(mark != nil, "replies: the model never said %.200q", item.Detail)
		whole, said := item.Status == thread.Completed, s.model.said[mark[4]]
		must.Hold(said == item.Detail || !whole && strings.HasPrefix(said, item.Detail),
			"replies: the model said %.200q, and the log has %.200q", said, item.Detail)
		must.Hold(mark[3] == strconv.Itoa(next),
			"replies: the model took step %s where the log is at step %d", mark[3], next)
		if whole {
			next++
		}
	}
}

// checkScript requires that a turn completed only with the model's last word, and that in a night every turn
// completed but those whose script ends in a stop.
func (s *session) checkScript(log threadLog, turn thread.Turn) {
	prompts := log.items(turn.ID, thread.KindUserMessage)
	if s.opts.Liar != nil || len(prompts) == 0 || !promptMark.MatchString(prompts[0].Detail) {
		return
	}
	if replies := log.items(turn.ID, thread.KindAgentMessage); turn.Status == thread.Completed {
		must.Hold(len(replies) > 0 && s.model.final[replyMark.FindStringSubmatch(replies[len(replies)-1].Detail)[4]],
			"script: it completed before its last step")
	}
	if s.opts.Night == nil || turn.ThreadID != s.id {
		return
	}
	_, plan, _ := parsePrompt(promptMark.FindStringSubmatch(prompts[0].Detail))
	hangs := slices.Contains(plan, Hang)
	must.Hold(hangs && s.stopped[turn.ID] || !hangs && turn.Status == thread.Completed,
		"script: it is %s: %s", turn.Status, turn.Error)
	if hangs {
		s.Note("turn:stopped as its script says")
	}
}

// checkUsage requires that the ledger has each call once.
func (s *session) checkUsage() {
	report := must.Get(s.api.Usage(s.ctx, thread.UsageQuery{Thread: s.id}))
	// A call is noted before it is sent, so one that was cut off may never have arrived.
	var shown, whole, cutOff int64
	for _, turn := range s.tree[0].Turns {
		shown += cmp.Or(turn.TreeTotals, new(thread.TurnTotals)).ModelCalls
	}
	for _, log := range s.tree {
		for _, turn := range log.Turns {
			cutOff += int64(log.count(turn.ID, thread.TurnResumed) + len(log.items(turn.ID, thread.KindStatus)))
			if turn.Status != thread.Completed {
				cutOff++
			}
		}
		for _, item := range log.Items {
			if item.Kind == thread.KindAgentMessage && item.Status == thread.Completed {
				whole++
			}
		}
	}
	calls, sent := report.Totals.ModelCalls, s.model.calls
	known := calls - report.Totals.UnknownUsageCalls
	// A liar may drop a reply's usage, or turn the reply into a refusal.
	matchesModel := s.opts.Liar != nil || sent <= calls && calls <= sent+cutOff && whole <= known && known <= sent
	must.Hold(calls == shown && calls >= whole && matchesModel,
		"usage: the ledger has %d calls, %d of them counted; the turns show %d; the model got %d; "+
			"%d replies are whole, and up to %d were cut off", calls, known, shown, sent, whole, cutOff)
}
