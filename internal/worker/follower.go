package worker

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// saveEvery bounds what a job that never stops writing costs the store.
const saveEvery = 500 * time.Millisecond

// follower brings a job's output and its end from the machine to the store.
type follower struct {
	*Worker
	root thread.ID
	id   thread.JobID
	// saved is how much of the process's output the store has.
	saved int64
	// seen is how much the last save knew of. What a reader has pulled since is still to be saved.
	seen int64

	mu sync.Mutex
	// intake is nil until the job's record has been read.
	intake *decide.JobIntake
}

// follow returns when the job has ended, or the worker drains. After a failure the next sweep starts another.
func (f *follower) follow() {
	defer f.Jobs.followers.Delete(f.id)
	err := f.begin()
	if err == nil {
		err = f.relay()
	}
	if thread.CodeOf(err) != thread.CodeNotFound {
		f.Report("follow "+string(f.id), err)
	}
}

func (f *follower) begin() error {
	job, output, err := f.store.Job(f.writing, f.root, f.id)
	if err != nil {
		return err
	}
	env, err := f.LoadEnv(job.Environment)
	if err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.intake = &decide.JobIntake{JobOutput: output,
			Redactor: f.Secrets.With(append(env.Secrets(), f.Machine.JobSecrets(f.id)...)...)}
		f.saved, f.seen = output.Taken, output.Taken
	}
	return err
}

func (f *follower) relay() error {
	for f.draining.Err() == nil {
		// A job that is silent costs nothing.
		awake, wake := context.WithCancel(f.draining)
		_, _ = f.Machine.FollowJob(awake, f.id, f.seen, true, func(int64, []byte) { wake() })
		wake()
		if ended, err := f.save(false); ended || err != nil {
			return err
		}
		resting, cancel := context.WithTimeout(f.draining, saveEvery)
		_, _ = f.Machine.FollowJob(resting, f.id, math.MaxInt64, true, func(int64, []byte) {})
		cancel()
	}
	if !f.Sparing() {
		f.Machine.StopJob(f.id)
	}
	_, err := f.save(!f.Sparing())
	return err
}

// pull takes the output that is new, and returns the offset that follows it.
func (f *follower) pull(ctx context.Context) (next int64, exit *workspace.Exit, err error) {
	exit, err = f.Machine.FollowJob(ctx, f.id, f.next(), false, func(at int64, chunk []byte) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.intake.Take(at, chunk)
	})
	return f.next(), exit, err
}

func (f *follower) next() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.intake.Next()
}

// output is all that has been pulled. If that is the last, nothing more is held back.
func (f *follower) output(last bool) (output decide.JobOutput) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.intake == nil {
		return output
	} else if last {
		f.intake.End()
	}
	return f.intake.JobOutput
}

// latest is all that the job has written up to now. It is zero if the follower has yet to begin.
func (f *follower) latest(ctx context.Context) decide.JobOutput {
	f.mu.Lock()
	begun := f.intake != nil
	f.mu.Unlock()
	if begun {
		_, _, _ = f.pull(ctx) // What has been pulled will do.
	}
	return f.output(false)
}

// save stores what is new, and reports whether that was the job's end.
func (f *follower) save(stopped bool) (ended bool, err error) {
	next, exit, err := f.pull(f.writing)
	f.seen = next
	if ended = exit != nil || errors.Is(err, workspace.ErrNoJob); err != nil && !ended {
		return false, err
	}
	end := decide.JobEnd{Stopped: stopped, Output: f.output(ended), Secrets: f.intake.Redactor}
	// Only the last output may use a full disk's reserve, since each has all that those before it had.
	if end.Output.Taken > f.saved && (ended || f.store.Room() == nil) {
		if err := f.store.SaveJobOutput(f.writing, f.id, end.Output); err != nil {
			return false, err
		}
		f.saved = end.Output.Taken
	}
	if !ended {
		return false, nil
	}
	if exit != nil && !exit.Ended && !exit.Lost {
		if end.ExitCode = new(exit.Status.ExitStatus()); exit.Status.Signaled() {
			end.ExitCode = new(128 + int(exit.Status.Signal()))
		}
	}
	if err = f.end(end); err == nil {
		f.forgetJob(f.id)
	}
	return true, err
}

func (f *follower) end(end decide.JobEnd) error {
	return f.persist(f.writing, func() error {
		return f.Do(f.writing, store.Target{Thread: f.root}, func(tx *Tx) error {
			tx.EndJob(f.id, end)
			return nil
		})
	})
}
