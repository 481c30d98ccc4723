package webhook

import (
	"bytes"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/notify"
)

func TestAttemptsAndAnswersAreBounded(t *testing.T) {
	for _, status := range []int{0, 408, 409, 429, 500, 503} {
		if _, final := resultOf(notify.Answer{Status: status}, maxCallAttempts-1); final {
			t.Errorf("%d is not tried again", status)
		}
	}
	for status, attempt := range map[int]int{0: maxCallAttempts, 503: maxCallAttempts, 401: 2} {
		result, final := resultOf(notify.Answer{Status: status}, attempt)
		if !final || result.Success || !strings.Contains(result.Content[0].Text, "outcome is unknown") {
			t.Errorf("%d at attempt %d gives %v", status, attempt, result)
		}
	}
	result, _ := resultOf(notify.Answer{Status: 200, Body: bytes.Repeat([]byte("a"), maxResultBytes+1)}, 1)
	if got := result.Content[0].Text; !result.Success || !strings.HasPrefix(got[maxResultBytes:], "\n[The rest") {
		t.Errorf("a long result ends with %q", got[maxResultBytes:])
	}
}
