package decide

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// longWait is the shortest timer that is worth a notice.
	longWait       = time.Minute
	maxAnswerBytes = 64 << 10
)

func (tx *Tx) notify(kind thread.NoticeType, subject string, root *Turn, data thread.NoticeData) {
	th := tx.tree.Threads[root.ThreadID]
	data.ThreadID, data.TurnID, data.Summary = root.ThreadID, root.ID, summarize(data.Summary)
	data.Title, data.Owner, data.TaskID, data.Metadata = summarize(th.Summary().Title), th.Owner, th.TaskID, th.Metadata
	data.TurnMetadata = root.Metadata
	tx.changes.Notices = append(tx.changes.Notices,
		thread.Notice{ID: noticePrefix + subject, Type: kind, Timestamp: tx.now, Data: data})
}

const noticePrefix = "msg_"

// notifyOfCall sends a call of the back end's tool to the webhook that runs it, or else announces it.
func (tx *Tx) notifyOfCall(r *Request, call *Item) {
	if r.FromOwner || r.InBrowser {
		return
	}
	kind := thread.NoticeToolCall
	if r.Webhook != "" {
		kind = thread.NoticeRunTool
	}
	// A model may use a call's id again, and the request then has the id of the earlier one too.
	r.Key = string(call.ID)
	data := thread.NoticeData{Summary: call.Metadata.ToolName, Call: new(r.ClientCall())}
	tx.notify(kind, r.Key, tx.activeTurn(r.RootThreadID), data)
}

// Awaits reports whether a request, which may be nil, still waits for the call that a notice has.
func (r *Request) Awaits(sent thread.Notice) bool {
	return r != nil && r.Status == RequestPending && noticePrefix+r.Key == sent.ID
}

// FinishSentCall gives a call the result that its webhook has answered with.
func (tx *Tx) FinishSentCall(sent thread.Notice, result thread.ClientResult) error {
	if !tx.liveRequest(sent.Data.Call.ID).Awaits(sent) {
		return ErrNotLive
	}
	op, err := tx.ResolveClientCall(sent.Data.Call.ID, result)
	tx.Deliver(op)
	return err
}

func (tx *Tx) notifyOfRequest(r *Request, summary string) {
	data := thread.NoticeData{Summary: summary, RequestID: r.ID, RequestKind: r.Entry().Kind}
	tx.notify(thread.NoticeNeedsYou, string(r.ID), tx.activeTurn(r.RootThreadID), data)
}

// notifyOfWait is for a call in which the model has chosen to wait, unless that is soon over.
func (tx *Tx) notifyOfWait(waits []*Request) {
	first := waits[0]
	data := thread.NoticeData{WaitKind: first.Kind}
	var details []string
	for _, r := range waits {
		details, data.Until = append(details, r.Reason), cmp.Or(data.Until, r.Deadline)
	}
	if first.Status == RequestPending && chosen(first.Kind) &&
		(data.Until.IsZero() || data.Until.Sub(tx.now) >= longWait) {
		data.Summary = "Waiting for " + strings.Join(details, ", or for ")
		tx.notify(thread.NoticeWaiting, string(first.ID), tx.activeTurn(first.RootThreadID), data)
	}
}

// notifyOfOutage is for a turn that is about to park for the first time. One notice does for its whole tree.
func (tx *Tx) notifyOfOutage(turn *Turn, end time.Time) {
	if !slices.ContainsFunc(tx.tree.Turns, func(t *Turn) bool { return !t.Outage.Since.IsZero() }) {
		subject := "outage_" + digest(string(turn.ID), tx.now.String())
		tx.notify(thread.NoticeWaiting, subject, tx.rootTurn(turn), thread.NoticeData{
			Summary:  "Waiting for the model service: " + turn.Outage.causes(),
			WaitKind: thread.RequestProvider, Until: end,
		})
	}
}

// notifyOfEnd leaves out children, and turns that were made from messages and so never had a route.
func (tx *Tx) notifyOfEnd(turn *Turn) {
	if turn.Parent != "" || turn.Provider == "" {
		return
	}
	data := thread.NoticeData{
		Summary: turn.Error, Status: turn.Status, ErrorCode: turn.ErrorCode,
		Totals: cmp.Or(turn.TreeTotals, turn.Totals),
	}
	if turn.Status == thread.Completed {
		data.Summary, data.Answer, data.Output = turn.LastWord, text.Cut(turn.LastWord, maxAnswerBytes), turn.Output
	}
	tx.notify(thread.NoticeFinished, string(turn.ID), turn, data)
}

// WithoutWebhooks returns tools whose calls are sent nowhere.
func WithoutWebhooks(tools []thread.ClientTool) []thread.ClientTool {
	tools = slices.Clone(tools)
	for i := range tools {
		tools[i].Webhook = ""
	}
	return tools
}
