package workload

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

var (
	startedMark = regexp.MustCompile(`Started job (\w+)`)
	// endedMark has a bracket if the end came as news, and not as a call's result.
	endedMark = regexp.MustCompile(`(\[?)Job (job_\w+) (?:exited|was stopped|is lost)`)
	ranMark   = regexp.MustCompile(`ran-\d+`)
)

// detach waits for the history's last job if that has yet to end, and otherwise starts one.
func detach(history, number string) []scripted.Call {
	if started := startedMark.FindAllStringSubmatch(history, -1); started != nil {
		if id := started[len(started)-1][1]; !strings.Contains(history, "Job "+id) {
			return []scripted.Call{{Name: "wait", Arguments: fmt.Sprintf(`{"job":%q}`, id)}}
		}
	}
	return []scripted.Call{{Name: "bash", Arguments: fmt.Sprintf(
		`{"command":"echo ran >> ran-%s; echo begun; sleep 0.2; echo finished; exit 3","background":true}`, number)}}
}

// staleNews returns a job whose end a history has as news, after it has had it already.
func staleNews(history string) string {
	told := map[string]bool{}
	for _, mark := range endedMark.FindAllStringSubmatch(history, -1) {
		if told[mark[2]] && mark[1] != "" {
			return mark[2]
		}
		told[mark[2]] = true
	}
	return ""
}

// checkJobs requires that each job ends and ran at most once, and that one which exited is whole.
func (s *session) checkJobs() {
	must.Hold(s.model.stale == "" || s.opts.Liar != nil, "jobs: the end of %s was news twice", s.model.stale)
	for _, listed := range must.Get(s.api.Jobs(s.ctx, s.id)) {
		var job thread.JobOutput
		s.await(func() error {
			if job = must.Get(s.api.Job(s.ctx, s.id, listed.ID)); job.Status == thread.JobRunning {
				return fmt.Errorf("jobs: %w from %s, which is still running", errNotYet, job.ID)
			}
			return nil
		})
		runs := s.runs(ranMark.FindString(job.Command))
		whole := job.Status != thread.JobExited || *job.ExitCode == 3 && job.Output == "begun\nfinished\n"
		must.Hold(s.opts.Liar != nil || whole && runs <= 1,
			"jobs: %s is %s, said %q and ran %d times", job.ID, job.Status, job.Output, runs)
		known := job.Status == thread.JobExited || job.Status == thread.JobLost && runs == 0 ||
			job.Status == thread.JobStopped && len(s.stopped) > 0
		must.Hold(known || s.opts.Night == nil, "known: %s is %s, and ran %d times", job.ID, job.Status, runs)
		s.Note("job:" + string(job.Status))
		if n := s.opts.Night; n != nil && job.ExitCode != nil && n.killedBetween(job.StartedAt, job.EndedAt) {
			s.Note("job:outlived a kill")
		}
	}
}
