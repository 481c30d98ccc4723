package service_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/checkpoint"
	"github.com/holdfast-runtime/holdfast/thread"
)

func changeAFile(_ context.Context, turn agent.Turn) error {
	return errors.Join(turn.Commit(func(step *decide.Step) {
		step.Reply(decide.Reply{Calls: []decide.Call{{ID: "a", Name: "write", Input: json.RawMessage("{}")}}})
		call := step.View().Calls[0].Seq
		step.NoteFileChange(call, "a.txt", json.RawMessage("{}"))
		step.Finish(call, decide.CallResult{})
	}), finish(turn))
}

type countedRestores struct {
	workspace.Files
	count atomic.Int32
	t     *testing.T
}

func (c *countedRestores) Restore(_ thread.ID, dir string, files []checkpoint.History,
) ([]thread.RestoredFile, string, error) {
	c.count.Add(1)
	file := must(os.Open(dir))
	defer file.Close()
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		c.t.Error("another node could restore meanwhile")
	}
	_, err := files[0].Reversals[0]()
	return nil, "", err
}

func TestRequestsThatRaceWithOneKeyRestoreFilesOnce(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		n := start(t, changeAFile, 1)
		n.serving.Workspace = t.TempDir()
		restores := &countedRestores{Files: n.serving.Files, t: t}
		n.serving.Files = restores
		n.Close(0)
		n.open()
		id, forks := n.wait(n.turn()).ThreadID, make([]thread.ID, 6)
		var group sync.WaitGroup
		for i := range forks {
			group.Go(func() {
				forks[i] = must(n.Undo(t.Context(), keyed("once"), id, thread.Undo{RestoreFiles: true})).Thread.ID
			})
		}
		if group.Wait(); restores.count.Load() != 1 || forks[0] != forks[5] {
			t.Errorf("the file was restored %d times, for the forks %v", restores.count.Load(), forks)
		}
	})
}
