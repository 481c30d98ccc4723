package data_test

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/fakeagent"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func picture(t *testing.T) string {
	var out bytes.Buffer
	harness.Check(t, png.Encode(&out, image.NewGray(image.Rect(0, 0, 2, 2))))
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(out.Bytes())
}

func TestAnImportedThreadCanBeSearchedUndoneAndCompacted(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		n, ctx := newNode(t), t.Context()
		id, images := n.NewThread(""), []string{picture(t)}
		started, err := n.api.StartTurn(ctx, id, thread.Prompt{Prompt: "a heron", Images: images})
		harness.Check(t, err)
		n.Ends(started.Turn, thread.Completed)
		n.run(id, "an egret")
		whole, plain := n.export(id, private), n.export(id, thread.ExportOptions{})

		for _, export := range []string{whole, plain} {
			n.remove(id)
			n.add(export)
			contains(t, n.Get("/v1/threads/summary?search=heron").Body, string(id))
			undone, err := n.api.Undo(ctx, id, thread.Undo{})
			harness.Check(t, err)
			same(t, "the dropped prompt", "an egret", undone.OriginalUserText)
			history := harness.JSON(n.history(undone.Thread.ID))
			contains(t, history, "a heron", images[0])
			lacks(t, history, "an egret")

			retried, err := n.api.Retry(ctx, id, thread.Retry{Undo: thread.Undo{Depth: 1}})
			harness.Check(t, err)
			n.Ends(retried.Turn, thread.Completed)
			compacting, err := n.api.Compact(ctx, id, thread.Compact{})
			harness.Check(t, err)
			n.Ends(compacting.Turn, thread.Completed)
			contains(t, harness.JSON(n.history(id)), secretSummary)
		}
	})
}

// An external agent's open call, and an unread steer, are in no history yet.
func TestAnExternalAgentsThreadIsImportedMidTurn(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		from, ctx := newNode(t, fakeagent.Config("fake")), t.Context()
		id := from.NewThread(`{"agent":"fake"}`)
		from.run(id, "run echo early | say Done.")
		turn := from.Start(id, "ask make clean")
		from.Approval(turn)
		_, err := from.api.Steer(ctx, id, turn.ID, thread.Steer{Prompt: "mind the gap"})
		harness.Check(t, err)
		exports := []string{from.export(id, private), from.export(id, thread.ExportOptions{})}

		to := from.peer().serve()
		for _, export := range exports {
			contains(t, harness.JSON(to.add(export).Notices), "may act without asking")
			to.run(id, "say again")
			_, err = to.api.UpdateThread(ctx, id, thread.Patch{Agent: new("")})
			harness.Check(t, err)
			contains(t, harness.JSON(to.history(id)), "ran echo early", `{\"command\":\"make clean\"}`,
				"its outcome is unknown", "mind the gap")
			to.remove(id)
		}

		to.site.Configure()
		_, err = to.api.Reload(ctx)
		harness.Check(t, err)
		contains(t, harness.JSON(to.add(exports[0]).Notices), "cannot take a turn yet", "fake")
	})
}

func TestChildrenThatWereMadeAtOnceKeepTheirOrder(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		n, now := newSite(t), time.Now()
		n.at(n.site.Serve(func(o *daemon.Options) { o.Now = func() time.Time { return now } }).Client)
		id := n.NewThread("")
		n.run(id, "swarm")
		var spawned []thread.Child
		for _, item := range n.Snapshot(id).Items {
			if item.Metadata.AgentID != "" {
				spawned = append(spawned, thread.Child{ThreadID: item.Metadata.AgentID, Status: thread.Completed})
			}
		}
		same(t, "the children", spawned, n.Snapshot(id).Children)
		export := n.export(id, private)
		n.remove(id)
		same(t, "the children imported", 5, n.add(export).Children)
		same(t, "a second export", export, n.export(id, private))
	})
}
