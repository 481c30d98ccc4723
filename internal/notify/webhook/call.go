package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/saved"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/notify"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A call is sent until the request that waits for it ends, under one id however often and from whichever node.

const (
	maxCallAttempts = 10
	maxResultBytes  = 1 << 20
	maxRefusalChars = 4000
)

// Finish commits the result of a call that a webhook has run.
type Finish func(context.Context, thread.Notice, thread.ClientResult) error

var errOver = errors.New("the call no longer waits")

// stillWanted keeps a call that has been stopped, has timed out or has been answered from being sent.
func (s *Sender) stillWanted(ctx context.Context, notice thread.Notice, now time.Time) error {
	call := notice.Data.Call
	if call == nil {
		return nil
	}
	request, err := s.store.Request(ctx, call.ID)
	if err == nil && (!request.Awaits(notice) || !call.Deadline.IsZero() && !now.Before(call.Deadline)) {
		return errOver
	}
	return err
}

// conclude gives a call the result that an answer stands for. Its error says that the call must be sent again.
func (s *Sender) conclude(ctx context.Context, notice thread.Notice, attempt int, answer notify.Answer, failure error,
) error {
	result, final := resultOf(answer, attempt)
	if !final {
		return failure
	}
	if failure != nil {
		s.log.Warn("a webhook failed a call", "webhook", notice.Data.Call.Webhook, "id", notice.ID,
			"attempts", attempt, "error", failure)
	}
	err := s.finish(ctx, notice, result)
	if errors.Is(err, decide.ErrNotLive) || thread.CodeOf(err) == thread.CodeNotFound {
		return nil
	}
	return err
}

// resultOf passes on only the bodies that are the back end's word to the model. A server's own page
// for another status may well quote the URL.
func resultOf(answer notify.Answer, attempt int) (_ thread.ClientResult, final bool) {
	const unknown = " The outcome is unknown: check it before you repeat the call."
	status, said := answer.Status, ""
	switch {
	case status == http.StatusAccepted:
		return thread.ClientResult{}, false
	case status/100 == 2 && len(answer.Body) > maxResultBytes:
		said = saved.Text(answer.Body[:maxResultBytes]) + "\n[The rest is left out: a result has at most 1 MiB.]"
	case status/100 == 2:
		said = saved.Text(answer.Body)
	case status == http.StatusBadRequest, status == http.StatusUnprocessableEntity:
		said = "the back end refused the call. " + text.Clip(saved.Text(answer.Body), maxRefusalChars)
	case passing(status) && attempt < maxCallAttempts:
		return thread.ClientResult{}, false
	case passing(status):
		said = fmt.Sprintf("the back end gave no result in %d attempts.", attempt) + unknown
	case attempt > 1: // An earlier one may have got through.
		said = fmt.Sprintf("the back end answered with status %d.", status) + unknown
	default:
		said = fmt.Sprintf("the back end did not take the call, and answered with status %d.", status)
	}
	content := []thread.Content{{Type: thread.InputText, Text: said}}
	return thread.ClientResult{Success: status/100 == 2, Content: content}, true
}

// passing reports whether a status, which is 0 for no answer, may be another the next time. With 409 a
// back end says that the first request under this key is still at work.
func passing(status int) bool {
	return status == 0 || status >= http.StatusInternalServerError || status == http.StatusRequestTimeout ||
		status == http.StatusConflict || status == http.StatusTooEarly || status == http.StatusTooManyRequests
}
