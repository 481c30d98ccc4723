package service

import (
	"context"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Jobs lists a thread's jobs, and on a root those of its child agents too, oldest first.
func (s *Service) Jobs(ctx context.Context, who Caller, id thread.ID) ([]thread.Job, error) {
	return serve(ctx, s, who, toRead, id, func() ([]thread.Job, error) {
		jobs, err := s.store.Jobs(ctx, id)
		public := make([]thread.Job, len(jobs))
		for i, job := range jobs {
			public[i] = job.Job
		}
		return public, err
	})
}

// JobQuery says how much of a job's output to give.
type JobQuery struct {
	Since int64 `query:"since" minimum:"0" maximum:"9007199254740991" doc:"Only what follows an answer of this size."`
}

// Job returns a job with its output.
func (s *Service) Job(ctx context.Context, who Caller, id thread.ID, job thread.JobID, query JobQuery,
) (thread.JobOutput, error) {
	return serve(ctx, s, who, toRead, id, func() (thread.JobOutput, error) {
		found, output, err := s.worker.Jobs.Read(ctx, id, job)
		return thread.JobOutput{Job: found.Job, Output: output.Since(query.Since), Size: output.Size()}, err
	})
}

// StopJob answers once a job's processes are gone. One that has ended stays as it is.
func (s *Service) StopJob(ctx context.Context, who Caller, id thread.ID, job thread.JobID) (thread.Job, error) {
	return serve(ctx, s, who, toPrompt, id, func() (thread.Job, error) {
		ended, err := s.worker.Jobs.Stop(ctx, id, job)
		return ended.Job, err
	})
}
