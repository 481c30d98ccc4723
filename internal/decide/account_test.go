package decide_test

import (
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestPeriodsFollowTheCalendarInUTC(t *testing.T) {
	// In UTC this is still Sunday, the last day of a leap February.
	at := time.Date(2032, 3, 1, 0, 30, 0, 0, time.FixedZone("", 3600))
	for period, want := range map[thread.Period]string{
		thread.PeriodHour: "02-29 23h", thread.PeriodDay: "02-29 00h", thread.PeriodWeek: "02-23 00h",
		thread.PeriodMonth: "02-01 00h",
	} {
		start, end := decide.Bounds(period, at)
		next, _ := decide.Bounds(period, end)
		if start.Format("01-02 15h") != want || end.Format("01-02 15h") != "03-01 00h" || !next.Equal(end) {
			t.Errorf("the %s is from %v to %v, and the next begins at %v", period, start, end, next)
		}
	}
}
