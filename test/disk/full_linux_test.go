package disk_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/smalldisk"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestMain(m *testing.M) { smalldisk.Main(m) }

func TestFullDiskLetsWorkEndAndRecovers(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		switch {
		case r.LastUser() == "hang":
			return scripted.Reply{Text: []string{"half"}, Pause: func(ctx context.Context) { <-ctx.Done() }}
		case r.LastUser() == "flood" && r.Step() == 0:
			return scripted.Use("bash", `{"command":"yes > log"}`)
		}
		return scripted.Say("done")
	})
	disk := smalldisk.Mount(t, filepath.Join(site.Root, "disk"), 64)
	site.Data, site.Workspace = filepath.Join(site.Root, "disk/data"), filepath.Join(site.Root, "disk/work")
	site.Write("log", "")
	d := site.Spawn()
	large, grower := harness.As[thread.Thread](fillLog(d), http.StatusCreated).ID, d.NewThread("")
	hanging := d.Start(d.NewThread(""), "hang")
	d.Follow(hanging.ThreadID, 0).Until(thread.ItemDelta)

	d.Ends(d.Start(d.NewThread(`{"permission_posture":"full_access"}`), "flood"), thread.Completed)
	d.Get("/health").Refused(http.StatusServiceUnavailable, "disk is full")
	d.Post("/v1/threads", "").Refused(http.StatusServiceUnavailable, "disk is full")
	d.Post(harness.ThreadPath(grower)+"/turns", `{"prompt":"go"}`).
		Refused(http.StatusServiceUnavailable, "disk is full")

	t.Log("other writes use up their share of the reserve")
	for n := 0; ; n++ {
		patch := harness.JSON(thread.Patch{SystemPrompt: new(fmt.Sprint(n, strings.Repeat("y", 100<<10)))})
		if answer := d.Do(http.MethodPatch, harness.ThreadPath(grower), patch); answer.Status != http.StatusOK {
			answer.Refused(http.StatusServiceUnavailable, "disk is full")
			break
		}
	}
	disk.Fill(0)
	harness.As[thread.Turn](d.Post(harness.TurnPath(hanging)+"/interrupt", ""), http.StatusOK)
	d.Ends(hanging, thread.Interrupted)
	remove := func(id thread.ID) {
		if answer := d.Do(http.MethodDelete, harness.ThreadPath(id), ""); answer.Status != http.StatusNoContent {
			t.Fatalf("the deletion got %s", answer.Body)
		}
	}
	remove(large)
	dbtest.Eventually(t, "the erasure", func() bool {
		return len(dbtest.Traces(t, site.Data, "", strings.Repeat("x", 20))) == 0
	})

	t.Log("a daemon starts on the full disk, also after a client has looked for one")
	d.Signal(syscall.SIGTERM)
	d.ExitCode()
	harness.Check(t, datadir.Dir(site.Data).Held())
	disk.Fill(0)
	d = site.Spawn()
	requireStart(t, d, "")
	remove(grower)

	site.Write("log", "")
	harness.As[any](d.Get("/health"), http.StatusOK)
	d.Ends(d.Start(hanging.ThreadID, "go"), thread.Completed)
	d.Kill()
	dbtest.RequireSound(t, site.Data)
}

func TestAnAdoptedCommandWaitsForRoomToRecoverItsTurn(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Use("bash", `{"command":"echo begun; until [ -e go ]; do sleep 0.05; done; echo finished"}`)
		}
		return scripted.Say(r.Results()[0])
	}, `command_grace = "1h"`)
	disk, d := smalldisk.Mount(t, site.Data, 64), site.Spawn()
	turn := d.Start(d.NewThread(`{"permission_posture":"full_access"}`), "go")
	d.Follow(turn.ThreadID, 0).Until(thread.ItemDelta)
	d.Kill()
	// Too little of the reserve is left for the writes of a running turn.
	harness.Check(t, os.Truncate(filepath.Join(site.Data, "reserve"), 1<<20))
	disk.Fill(0)
	d = site.Spawn()
	requireStart(t, d, "")
	site.Write("go", "")
	disk.MakeRoom()
	d.Ends(turn, thread.Completed)
	if items := d.Snapshot(turn.ThreadID).Items; items[len(items)-1].Detail != "begun\nfinished\n" {
		t.Errorf("the model was told %q", items[len(items)-1].Detail)
	}
}
