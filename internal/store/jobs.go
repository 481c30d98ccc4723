package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A job's home is set only while it runs.
const jobsSQL = `
	CREATE TABLE IF NOT EXISTS jobs (
		id TEXT NOT NULL PRIMARY KEY, root_id TEXT NOT NULL, home TEXT, stopping BIGINT NOT NULL,
		record {bytes} NOT NULL, output {bytes});
	CREATE INDEX IF NOT EXISTS jobs_by_root ON jobs (root_id);
	CREATE INDEX IF NOT EXISTS jobs_running ON jobs (home) WHERE home IS NOT NULL;`

// AtHome and a home stand in the place of a workspace, for turns that only that home's node may run.
const AtHome = "@"

func (tx Tx) saveJobs(changes *decide.Changes, im *image) {
	for _, job := range changes.Jobs {
		record := tx.Encode(job)
		im.put(&liveRow{kind: jobRow, id: string(job.ID), row: row{thread: changes.Root, data: record}}, true)
		tx.Exec(`INSERT INTO jobs (record, id, root_id, home, stopping) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (id) DO UPDATE SET record = $1, home = $4, stopping = $5`,
			record, job.ID, changes.Root, nullUnless(job.Running(), job.Home), flag(job.Stopping))
	}
	for _, id := range changes.Forgotten {
		im.put(&liveRow{kind: jobRow, id: string(id)}, false)
		tx.Exec(`DELETE FROM jobs WHERE id = $1`, id)
	}
}

func decodeJob(tx Tx, r row) *decide.Job {
	job := new(decide.Job)
	tx.Decode(r.data, job, "a job of thread %s", r.thread)
	return job
}

func sortJobs(jobs []*decide.Job) []*decide.Job {
	slices.SortFunc(jobs, func(a, b *decide.Job) int { return cmp.Compare(a.N, b.N) })
	return jobs
}

// jobs lists a thread's own, and on a root those of its whole tree, oldest first.
func (tx Tx) jobs(id thread.ID) []*decide.Job {
	root := tx.Thread(id).Root()
	jobs := all(rows(tx, decodeJob, `SELECT root_id, 0, record, NULL FROM jobs WHERE root_id = $1`, root))
	return sortJobs(slices.DeleteFunc(jobs, func(job *decide.Job) bool { return id != root && id != job.ThreadID }))
}

// Jobs lists a thread's own, and on a root those of its whole tree, oldest first.
func (s *Store) Jobs(ctx context.Context, id thread.ID) ([]*decide.Job, error) {
	return Read(ctx, s, func(tx Tx) []*decide.Job { return tx.jobs(id) })
}

// Job returns one of [Store.Jobs], with its output.
func (s *Store) Job(ctx context.Context, in thread.ID, id thread.JobID) (job *decide.Job,
	out decide.JobOutput, _ error) {
	err := s.db.Read(ctx, func(tx *db.Tx) {
		var err error
		job, err = decide.FindJob(Tx{tx}.jobs(in), id)
		tx.Fail(err)
		tx.Query(`SELECT output FROM jobs WHERE id = $1 AND output IS NOT NULL`, id).Decode(&out, "job %s", id)
	})
	return job, out, err
}

// SaveJobOutput replaces a job's output.
func (s *Store) SaveJobOutput(ctx context.Context, id thread.JobID, output decide.JobOutput) error {
	return db.Do(ctx, s.db, func(tx *db.Tx) {
		tx.Exec(`UPDATE jobs SET output = $2 WHERE id = $1`, id, tx.Encode(output))
	})
}

// RunningJob is what a node must know of a job to do its part.
type RunningJob struct {
	ID       thread.JobID
	Root     thread.ID
	Home     string
	Stopping bool
}

// RunningJobs lists those of a home, and those whose home has no node.
func (s *Store) RunningJobs(ctx context.Context, home string) ([]RunningJob, error) {
	return Read(ctx, s, func(tx Tx) (jobs []RunningJob) {
		var job RunningJob
		for range tx.Query(`SELECT id, root_id, home, stopping = 1 FROM jobs WHERE home IS NOT NULL AND (home = $1 OR `+
			tx.Pick(`TRUE)`, `home NOT IN (SELECT home FROM nodes))`), home,
		).Each(&job.ID, &job.Root, &job.Home, &job.Stopping) {
			jobs = append(jobs, job)
		}
		return jobs
	})
}

// Home names this process's data directory, as the list of nodes does. It is empty on SQLite.
func (s *Store) Home() string {
	if shared, ok := s.db.(*postgres.DB); ok {
		return shared.Home
	}
	return ""
}
