package worker

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Jobs keeps this node's jobs in step with their records. Reads and stops go through the store, so they
// work for the jobs of any node. Its zero value is ready once [Start] has been given it.
type Jobs struct {
	worker *Worker
	// followers has a *follower for the id of each job that is here, from before its record is.
	followers sync.Map
}

// Start starts a command that the gate has allowed, as a job.
func (j *Jobs) Start(ctx context.Context, at workspace.Scope, launch workspace.Launch) (thread.JobID, error) {
	w, action := j.worker, launch.Action
	given := at.Granted.With(action.Needs)
	if given.Hosts = nil; action.Confined && !at.Network {
		given.Hosts = at.Reach(action.Needs.Hosts...)
	}
	draft := decide.Job{
		Job:  thread.Job{ID: thread.JobID("job_" + store.NewID()), Command: action.Command},
		Call: at.Item, Home: w.store.Home(),
		Reach: decide.Reach{
			Workspace: at.Workspace, Dir: action.Dir, Given: given,
			Exposes: action.Exposes, Confined: action.Confined, Escapes: action.Escapes, Network: at.Network,
		},
	}
	f, target := j.reserve(at.Root, draft.ID), store.Target{Thread: at.Root}
	err := w.insist(w.term.Load(), target, func(tx *Tx) error { return tx.StartJob(at.Turn, draft) })
	if err == nil {
		if err = w.Machine.StartJob(ctx, at, draft.ID, launch); err != nil {
			w.Report("withdraw a job", f.end(decide.JobEnd{Unstarted: true}))
		}
	}
	if err != nil {
		j.followers.Delete(draft.ID)
		return "", err
	}
	w.spawn(f.follow)
	pause.Wake(w.wake) // A stop may have come before there was a process.
	return draft.ID, nil
}

// reserve returns a job's follower, unless it has one already.
func (j *Jobs) reserve(root thread.ID, id thread.JobID) *follower {
	f := &follower{Worker: j.worker, root: root, id: id}
	if _, taken := j.followers.LoadOrStore(id, f); taken {
		return nil
	}
	return f
}

// Read returns one of a thread's jobs, and its output. That of another node's job may be a moment behind.
func (j *Jobs) Read(ctx context.Context, in thread.ID, id thread.JobID) (decide.Job, decide.JobOutput, error) {
	job, output, err := j.worker.store.Job(ctx, in, id)
	if err != nil {
		return decide.Job{}, output, err
	}
	if f, here := j.followers.Load(id); here && job.Running() {
		if latest := f.(*follower).latest(ctx); latest.Taken > 0 {
			output = latest
		}
	}
	return *job, output, nil
}

// endOfInput is Ctrl-D, which by itself closes a pipe too.
const endOfInput = "\x04"

// Write sends input to a running job.
func (j *Jobs) Write(ctx context.Context, job decide.Job, input string) error {
	if job.Home != j.worker.store.Home() {
		return errors.New("it runs on another node than this turn: stop it and start it again")
	}
	if input == endOfInput {
		input = ""
	}
	return j.worker.Machine.WriteJob(ctx, job.ID, []byte(input))
}

// Stop orders the end of one of a thread's jobs, and returns the job once that has come.
func (j *Jobs) Stop(ctx context.Context, in thread.ID, id thread.JobID) (decide.Job, error) {
	w := j.worker
	_, _, err := w.store.Job(ctx, in, id)
	if err == nil {
		err = w.Do(ctx, store.Target{Thread: in}, func(tx *Tx) error { return tx.StopJob(id) })
	}
	if err != nil {
		return decide.Job{}, err
	}
	job, err := decide.FindJob(j.await(ctx, in, func(job *decide.Job) bool { return job.ID == id }), id)
	if err != nil || job.Running() {
		return decide.Job{}, thread.Errorf(thread.CodeUnavailable, "the stop of job %s is recorded, but the node that "+
			"runs it has not answered. The job ends when that node is back, or else with the node's lease", id)
	}
	return *job, nil
}

// await returns a thread's jobs once none that matches is still stopping, or as they are when it is too late.
func (j *Jobs) await(ctx context.Context, in thread.ID, match func(*decide.Job) bool) (jobs []*decide.Job) {
	ctx, cancel := context.WithTimeout(ctx, stopTime)
	defer cancel()
	_ = pause.Until(ctx, confirmPoll, func() bool {
		var err error
		jobs, err = j.worker.store.Jobs(ctx, in)
		return !store.Transient(err) &&
			!slices.ContainsFunc(jobs, func(job *decide.Job) bool { return job.Stopping && match(job) })
	})
	return jobs
}

// heed follows the jobs that a predecessor left, ends those that are to stop or have no running record, and
// gives up those of dead nodes.
func (j *Jobs) heed(ctx context.Context, anyRunning bool) error {
	// A process that is listed before the query had its record committed before it too.
	w := j.worker
	here := w.Machine.Jobs()
	if !anyRunning && len(here) == 0 {
		return nil
	}
	records, err := w.store.RunningJobs(ctx, w.store.Home())
	if err != nil {
		return err
	}
	for _, job := range records {
		here = slices.DeleteFunc(here, func(id thread.JobID) bool { return id == job.ID })
		// That of a dead node has no process here, and so is found to be lost.
		if f := j.reserve(job.Root, job.ID); f != nil {
			w.spawn(f.follow)
		}
		if job.Stopping {
			w.inBackground("stop "+string(job.ID), func() error { w.Machine.StopJob(job.ID); return nil })
		}
	}
	for _, id := range here {
		w.inBackground("forget "+string(id), func() error { w.forgetJob(id); return nil })
	}
	return nil
}

func (w *Worker) forgetJob(id thread.JobID) {
	for _, notice := range w.Machine.ForgetJob(id) {
		w.Log.Warn(notice, "job", id)
	}
}

// loseJobs ends the jobs of a node that others may take for dead, and so call them lost.
func (w *Worker) loseJobs() {
	var stops sync.WaitGroup
	for _, id := range w.Machine.Jobs() {
		stops.Go(func() { w.Machine.StopJob(id) })
	}
	stops.Wait()
}
