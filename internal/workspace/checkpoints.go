package workspace

import (
	"context"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/checkpoint"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sandbox"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Span is a time in which all that changes in a workspace counts as one turn's.
type Span = checkpoint.Span

// Checkpoints is the part of a [Workspace] that records what calls do to files, and takes that back. The
// methods are those of [checkpoint.Keeper].
type Checkpoints interface {
	RecordIn(checkpoint.Ledger)
	BeginSpan(ctx context.Context, at Scope, span Span, secrets text.Redactor)
	EndSpan(turn thread.TurnID, commit func(rest []decide.FileChange) error) error
	Recording(thread.TurnID) bool
	PauseSpans(thread.TurnID)
	SettleSpans(dir string)
	SweepCheckpoints(context.Context) error
	Restore(id thread.ID, dir string, files []checkpoint.History) (_ []thread.RestoredFile, copies string, _ error)
	Unrestorable(dir string, files []checkpoint.History) ([]thread.RestoredFile, error)
}

func (w *local) newCheckpoints() *checkpoint.Keeper {
	dir := filepath.Join(filepath.Dir(w.config.LockPath), "checkpoints")
	return checkpoint.New(checkpoint.Config{
		Dir: dir, Skip: slices.Concat(w.config.Private, []string{dir, w.config.Temp, "/proc", "/sys", "/dev"}),
		Grace: w.config.Grace, Busy: w.busy, Exited: w.exited, Git: w.Git,
		SecretFiles: func(dir string) func(string) bool { return Scope{Workspace: dir}.secretFiles() },
	})
}

// secretFiles recognizes those on the default list, whatever is granted, and what the rules keep from being read.
func (at Scope) secretFiles() func(path string) bool {
	usual := policy.New(nil, nil).Guard(policy.Authority{Workspace: at.Workspace})
	return func(path string) bool {
		return usual.Hides("read", path) || at.Guard != nil && at.Guard.Hides("read", path) ||
			sandbox.HoldsNpmLogin(path)
	}
}

func (w *local) jobsOf(id thread.TurnID) (jobs []*supervised) {
	for _, job := range w.Jobs() {
		if t, c := w.job(job); c != nil && t.record.ID == id {
			jobs = append(jobs, c)
		}
	}
	return jobs
}

// busy reports whether a turn has a process or a job.
func (w *local) busy(id thread.TurnID) (busy bool) {
	w.with(id, func(t *turn) { busy = slices.ContainsFunc(t.commands, (*supervised).alive) })
	return busy || slices.ContainsFunc(w.jobsOf(id), func(c *supervised) bool {
		exit, err := c.Follow(w.life, math.MaxInt64, false, func(int64, []byte) {})
		return exit == nil && (err == nil || w.life.Err() != nil)
	})
}

// exited knows only of an adopted command that had ended by then, in a turn with no other process or job.
func (w *local) exited(s Span) (at time.Time) {
	w.with(s.Turn, func(t *turn) {
		if len(t.commands) != 1 || t.commands[0].Call != s.Call {
			return
		}
		if exit := t.commands[0].Exit; exit != nil && exit.At != 0 && !exit.Lingering {
			at = time.Unix(0, exit.At)
		}
	})
	if len(w.jobsOf(s.Turn)) > 0 {
		return time.Time{}
	}
	return at
}

// Reversal returns what [Checkpoints.Restore] needs to take the change back, with no secret in it.
func (c Change) Reversal(at Scope, secrets text.Redactor) json.RawMessage {
	return checkpoint.Write{
		Before: c.Before, After: c.After, Dirs: c.Target.NewDirs,
		Ignored: checkpoint.Ignored(at.Workspace, at.home(), c.Target.Path), Secret: at.secretFiles()(c.Target.Path),
	}.Reversal(secrets)
}

func (w *local) BeginSpan(ctx context.Context, at Scope, span Span, secrets text.Redactor) {
	hidden := checkpoint.Secrets{Redactor: secrets, File: at.secretFiles()}
	span.Walled = at.Walled
	w.checkpoints.Begin(ctx, span, fspath.Real(at.home()), hidden)
}

func (w *local) EndSpan(turn thread.TurnID, commit func([]decide.FileChange) error) error {
	return w.checkpoints.End(turn, commit)
}

func (w *local) Restore(id thread.ID, dir string, files []checkpoint.History) ([]thread.RestoredFile, string, error) {
	return w.checkpoints.Restore(id, fspath.Real(dir), files)
}

func (w *local) RecordIn(ledger checkpoint.Ledger)          { w.checkpoints.RecordIn(ledger) }
func (w *local) Recording(turn thread.TurnID) bool          { return w.checkpoints.Recording(turn) }
func (w *local) PauseSpans(turn thread.TurnID)              { w.checkpoints.Pause(turn) }
func (w *local) SettleSpans(dir string)                     { w.checkpoints.Settle(fspath.Real(dir)) }
func (w *local) SweepCheckpoints(ctx context.Context) error { return w.checkpoints.Sweep(ctx) }

func (w *local) Unrestorable(dir string, files []checkpoint.History) ([]thread.RestoredFile, error) {
	return checkpoint.Unrestorable(fspath.Real(dir), files)
}
