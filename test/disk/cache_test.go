package disk_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/powerloss"
	"github.com/holdfast-runtime/holdfast/thread"
)

// These are the ways in which the cache and the disk come to differ.

const logFile = "holdfast.db-wal"

// withThread leaves a log behind, so the next daemon's first sync is that of its start.
func withThread(t *testing.T) (*machine, thread.ID) {
	t.Parallel()
	m := newMachine(t, harness.NewSite(t, nil))
	daemon := m.boot(powerloss.Plan{})
	defer daemon.Kill()
	return m, daemon.NewThread(`{"title":"old"}`)
}

func retitle(daemon *harness.Process, id thread.ID, title string) harness.Response {
	return daemon.Do(http.MethodPatch, harness.ThreadPath(id), fmt.Sprintf(`{"title":%q}`, title))
}

// retitleUntilRefused returns the last title that was acknowledged, and the refusal of the next.
func retitleUntilRefused(daemon *harness.Process, id thread.ID) (string, harness.Response) {
	for title, n := "old", 0; ; n++ {
		if answer := retitle(daemon, id, fmt.Sprint(n)); answer.Status != http.StatusOK || n == 10 {
			return title, answer
		}
		title = fmt.Sprint(n)
	}
}

func (m *machine) title(id thread.ID) string {
	daemon := m.boot(powerloss.Plan{})
	defer daemon.Kill()
	return daemon.Snapshot(id).Thread.Title
}

func TestCommitThatWasRefusedNeverComesBack(t *testing.T) {
	m, id := withThread(t)
	daemon := m.boot(powerloss.Plan{Fault: powerloss.FailSync, File: logFile, At: 3})
	want, refusal := retitleUntilRefused(daemon, id)
	refusal.Refused(http.StatusServiceUnavailable, "Nothing was changed")
	daemon.Kill()
	m.Cut(powerloss.Keep)
	if got := m.title(id); got != want {
		t.Errorf("the title is %q, though only %q was accepted", got, want)
	}
}

func TestCommitThatMayComeBackSaysSoAndThenStays(t *testing.T) {
	m, id := withThread(t)
	daemon := m.boot(powerloss.Plan{Fault: powerloss.FailSync, File: logFile, At: 3, Times: 100})
	want, refusal := retitleUntilRefused(daemon, id)
	refusal.Refused(http.StatusServiceUnavailable, "may yet take effect")
	if got := daemon.Snapshot(id).Thread.Title; got != want {
		t.Errorf("the title %q is shown, though it is not on the disk", got)
	}
	daemon.Kill()

	// The next daemon appends to a log whose end the kernel has given up writing.
	daemon = m.boot(powerloss.Plan{})
	harness.As[thread.Thread](retitle(daemon, id, "last"), http.StatusOK)
	daemon.Kill()
	m.Cut(powerloss.Drop)
	if got := m.title(id); got != "last" {
		t.Errorf("the title is %q, though a later one was accepted", got)
	}
}

func TestWhatIsShownAfterAKillIsOnTheDisk(t *testing.T) {
	m, id := withThread(t)
	daemon := m.boot(powerloss.Plan{Fault: powerloss.Die, File: logFile, At: 3})
	retitleUntilRefused(daemon, id)
	daemon.ExitCode()
	shown := m.title(id)
	m.Cut(powerloss.Drop)
	if got := m.title(id); got != shown {
		t.Errorf("the title was %q, and after a loss of power it is %q", shown, got)
	}
}

// fillLog makes a thread that is large enough to bring a checkpoint.
func fillLog(daemon *harness.Process) harness.Response {
	block := `{"type":"text","text":"` + strings.Repeat("x", 2200<<10) + `"}`
	return daemon.Post("/v1/threads", `{"title":"large","messages":[{"role":"user","content":[`+block+
		`]},{"role":"assistant","content":[`+block+`]}]}`)
}

// A reader keeps a checkpoint from finishing, and SQLite syncs only one that does.
func TestFailedCheckpointStopsTheDaemonAndLosesNothing(t *testing.T) {
	m, id := withThread(t)
	daemon := m.boot(powerloss.Plan{Fault: powerloss.FailSync, File: "holdfast.db", At: 1})
	db := dbtest.Open(t, m.Data, "")
	reader, err := db.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
	harness.Check(t, err)
	harness.Check(t, reader.QueryRow("SELECT count(*) FROM threads").Scan(new(int)))
	large := harness.As[thread.Thread](fillLog(daemon), http.StatusCreated).ID
	harness.Check(t, reader.Rollback())
	harness.Check(t, db.Close())

	accepted, _ := retitleUntilRefused(daemon, id)
	if m.Struck() == "" {
		t.Fatal("no checkpoint came")
	}
	if accepted != "old" && accepted != "0" {
		t.Errorf("writes went on up to the title %q", accepted)
		daemon.Kill()
	}
	if code := daemon.ExitCode(); code != 1 || !strings.Contains(daemon.Log.String(), "the disk failed") {
		t.Errorf("the daemon exited with %d", code)
	}
	m.title(id) // The next daemon inherits the cache.
	m.Cut(powerloss.Drop)
	dbtest.RequireSound(t, m.Data)
	// An answer may be lost as the daemon stops, so the title may be a later one.
	if got := m.title(id); got == "old" && accepted != "old" || m.title(large) != "large" {
		t.Errorf("the title is %q, though %q was accepted", got, accepted)
	}
}

// The syncs of the log and of the main file, then that of the log's new header.
func TestPowerLossAroundACheckpoint(t *testing.T) {
	for at := 3; at <= 6; at++ {
		for lane := range max(*rounds*len(powerloss.Losses), 1) {
			loss := powerloss.Losses[(int(*seed)+lane+at)%len(powerloss.Losses)]
			t.Run(fmt.Sprint(at, " ", loss), func(t *testing.T) {
				m, id := withThread(t)
				daemon := m.boot(powerloss.Plan{Fault: powerloss.Die, At: at})
				fillLog(daemon)
				accepted, _ := retitleUntilRefused(daemon, id)
				daemon.ExitCode()
				if file := m.Struck(); (file == "holdfast.db") != (at == 4) {
					t.Fatalf("sync %d is of %q", at, file)
				}
				m.Cut(loss)
				dbtest.RequireSound(t, m.Data)
				// The second sync was the large thread's commit.
				threads := harness.As[[]thread.Thread](m.boot(powerloss.Plan{}).Get("/v1/threads"), http.StatusOK)
				if len(threads) != 2 || accepted != "old" {
					t.Errorf("%d threads are left of 2, and the title %q was accepted", len(threads), accepted)
				}
			})
		}
	}
}
