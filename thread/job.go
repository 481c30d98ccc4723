package thread

import "time"

// JobID names a [Job].
type JobID string

// JobStatus is the state of a job.
type JobStatus string

// The states of a job. All but the first are final.
const (
	JobRunning JobStatus = "running"
	JobExited  JobStatus = "exited"
	JobStopped JobStatus = "stopped"
	// JobLost is a job whose processes have gone with no exit to tell of, as when the machine restarted.
	JobLost JobStatus = "lost"
)

// Job is a command that runs in the background. It belongs to its thread, and outlives the turn that started it.
type Job struct {
	// ID names the job.
	ID JobID `json:"id"`
	// ThreadID names the thread whose agent started it.
	ThreadID ID `json:"thread_id"`
	// TurnID names the turn that started it.
	TurnID TurnID `json:"turn_id"`
	// Command is the shell command.
	Command string `json:"command"`
	// Status says whether it runs, or how it ended.
	Status JobStatus `json:"status"`
	// ExitCode is nil unless the job has exited. A signal gives 128 and its number, as in a shell.
	ExitCode *int `json:"exit_code"`
	// StartedAt is when it began.
	StartedAt time.Time `json:"started_at"`
	// EndedAt is when it ended, if it has.
	EndedAt time.Time `json:"ended_at,omitzero"`
}

// JobOutput is a job, and what it has written.
type JobOutput struct {
	Job
	// Output has stdout and stderr together. Of a long one it has the start and the end, with a notice between.
	Output string `json:"output"`
	// Size counts all the bytes of output so far. Given as `since`, it leaves them out of the next answer.
	Size int64 `json:"size,omitempty"`
}
