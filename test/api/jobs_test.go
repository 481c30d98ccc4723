package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func asJob(command string) scripted.Reply {
	return use("bash", fmt.Sprintf(`{"command":%s,"background":true}`, harness.JSON(command)))
}

func onJob(job thread.Job, action, text string) scripted.Reply {
	return use("job", harness.JSON(map[string]string{"id": string(job.ID), "action": action, "text": text}))
}

func jobPath(job thread.Job) string {
	return harness.ThreadPath(job.ThreadID) + "/jobs/" + string(job.ID)
}

// startJob has a turn of its own start a job.
func (r *rig) startJob(id thread.ID, call scripted.Reply) thread.Job {
	r.t.Helper()
	k := r.run(id, call)
	jobs := r.Jobs(id)
	k.told(string(jobs[len(jobs)-1].ID))
	return jobs[len(jobs)-1]
}

// alive reports whether a job still reads the FIFO "hold".
func (r *rig) alive() bool {
	file, err := os.OpenFile(filepath.Join(r.site.Workspace, "hold"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	file.Close()
	return err == nil
}

const holding = `trap '' TERM; rm -f hold; mkfifo hold; exec 3<>hold; (sleep 600 &); echo holding; sleep 600`

func TestAJobOutlivesItsTurnAndItsExitIsToldOnce(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id := r.NewThread(fullAccess)
		r.site.Write("key", harness.ModelKey)
		r.is(r.Get(harness.ThreadPath(id)+"/jobs"), http.StatusOK, `[]`)
		job := r.startJob(id, asJob(
			`head -c 9 key; read a; tail -c +10 key; echo " got $a"; read b; head -c 9000000 /dev/zero | tr '\0' x; `+
				`echo "the $b"; exit 7`))
		r.is(r.Get(jobPath(job)), http.StatusOK, `{"status":"running","exit_code":null}`)
		r.run(id, onJob(job, "input", "one\n")).told("Sent 4 bytes")
		r.AwaitJob(job, thread.JobRunning, "[redacted] got one\n")
		r.is(r.Get(jobPath(job)+"?since=15"), http.StatusOK, `{"output":"one\n","size":19}`)
		r.run(id, onJob(job, "output", ""), onJob(job, "output", "")).
			told("is running. Its new output:\n[redacted] got one\n", "no new output")

		r.run(id, onJob(job, "input", "end\n"))
		ended := r.AwaitJob(job, thread.JobExited, "xthe end\n")
		if *ended.ExitCode != 7 || ended.EndedAt.IsZero() || len(ended.Output) > 73<<10 {
			t.Errorf("the job ended as %+v, with %d bytes of output", ended.Job, len(ended.Output))
		}
		contains(t, ended.Output, "got one", "bytes of output cut")
		r.run(id)
		history := string(r.run(id).last().Body)
		equal(t, strings.Count(history, "exited with code 7"), 1)
		lacks(t, history, harness.ModelKey[:9])
		r.is(r.Do(http.MethodDelete, jobPath(job), ""), http.StatusOK, `{"status":"exited","exit_code":7}`)

		// A fork has the history, and not the job.
		fork := harness.As[thread.Thread](r.Post(harness.ThreadPath(id)+"/fork", ""), http.StatusCreated)
		r.run(fork.ID, onJob(job, "output", "")).told("has no job")
		job.ID = "job_other"
		r.run(id, onJob(job, "stop", "")).told("use one of " + string(ended.ID))
		r.Do(http.MethodDelete, jobPath(job), "").Refused(http.StatusNotFound, "use one of "+string(ended.ID))
	})
}

func TestWhatEndsAJob(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id := r.NewThread(fullAccess)
		start := func() thread.Job {
			return r.AwaitJob(r.startJob(id, asJob(holding)), thread.JobRunning, "holding").Job
		}
		stopped := func(job thread.Job) {
			t.Helper()
			r.is(r.Get(jobPath(job)), http.StatusOK, `{"status":"stopped","exit_code":null}`)
			equal(t, r.alive(), false)
		}
		job := start()
		r.stop(r.Start(id, r.task(forever(say("..."))).prompt), "interrupt")
		equal(t, r.alive(), true)
		r.is(r.Do(http.MethodDelete, jobPath(job), ""), http.StatusOK, `{"status":"stopped"}`)
		stopped(job)

		job = start()
		r.run(id, onJob(job, "stop", "")).told("was stopped. Its new output:\nholding")
		stopped(job)

		thinking := r.gate()
		turn := r.Start(id, r.task(asJob(holding), thinking.holds(say("..."))).prompt)
		thinking.await()
		job = r.AwaitJob(r.Jobs(id)[2], thread.JobRunning, "holding").Job
		r.stop(turn, "cancel")
		stopped(job)

		job = start()
		r.is(r.patch(id, `{"archived":true}`), http.StatusOK, `{}`)
		stopped(r.AwaitJob(job, thread.JobStopped, "").Job)

		id = r.NewThread(fullAccess)
		r.AwaitJob(r.startJob(id, asJob(`echo "to be" erased; `+holding)), thread.JobRunning, "holding")
		equal(t, r.Do(http.MethodDelete, harness.ThreadPath(id), "").Status, http.StatusNoContent)
		dbtest.Eventually(t, "the job of a deleted thread to end", func() bool { return !r.alive() })
		r.Stop() // A daemon that stops has erased all that was deleted.
		equal(t, dbtest.Traces(t, r.site.Data, r.site.Database, "to be erased"), nil)
	})
}

func TestRetentionSparesAThreadWhoseJobRuns(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		r := newTimetable(t, `retention = "24h"`, `command_grace = "1h"`, `lease_ttl = "1h"`)
		job := r.startJob(r.NewThread(fullAccess), asJob(holding))
		r.set(noon.Add(time.Minute))
		later := harness.ThreadPath(r.NewThread(""))
		r.set(noon.Add(48 * time.Hour))
		r.serve(r.clock)
		dbtest.Eventually(t, "the later thread to go", func() bool {
			return r.Get(later).Status == http.StatusNotFound
		})
		r.is(r.Do(http.MethodDelete, jobPath(job), ""), http.StatusOK, `{"status":"stopped"}`)
	})
}

func TestAWaitGetsAJobsExit(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id := r.NewThread(fullAccess)
		job := r.startJob(id, asJob(`mkfifo go; echo ready; cat go; kill -TERM $$`))
		r.AwaitJob(job, thread.JobRunning, "ready")
		k := r.task(use("wait", fmt.Sprintf(`{"job":%q}`, job.ID)))
		turn := r.Start(id, k.prompt)
		r.parked(turn)
		r.is(r.Get(harness.TurnPath(turn)), http.StatusOK, `{"waiting_for":[{"kind":"job"}]}`)
		r.site.Write("go", "last words")
		r.Ends(turn, thread.Completed)
		k.told("exited with code 143. Its output ended with:\nready\nlast words")
		equal(t, strings.Count(string(r.run(id).last().Body), "exited with code"), 1)
	})
}

func TestAJobAndItsInputPassTheGate(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		id := r.NewThread(`{"permission_posture":"full_access","rules":[{"effect":"deny","command":"touch"}]}`)
		r.run(id, asJob("touch denied")).told("Denied")
		turn := r.Start(id, r.task(use("bash", `{"command":"bash --norc","background":true,"tty":true}`)).prompt)
		approval := r.Approval(turn)
		equal(t, len(r.Jobs(id)), 0)
		r.Allow(approval.ID)
		r.Ends(turn, thread.Completed)
		job := r.Jobs(id)[0]

		r.run(id, onJob(job, "input", "touch denied\n"), onJob(job, "input", ""), onJob(job, "output", "")).
			told("Denied", "needs some", "is running")
		turn = r.Start(id, r.task(onJob(job, "input", "test -t 0 && echo ter''minal; : >../outside\n")).prompt)
		approval = r.Approval(turn)
		contains(t, approval.Description, "echo ter", "The job runs: bash --norc")
		r.Allow(approval.ID)
		r.Ends(turn, thread.Completed)
		contains(t, r.AwaitJob(job, thread.JobRunning, "../outside: ").Output, "terminal")
	})
}

func TestOnlyItsOwnTreeReachesAJobWithTheNetworkOff(t *testing.T) {
	once(t, func(_ *testing.T, r *rig) {
		const offline = `{"permission_posture":"full_access","network":false}`
		id, fetch := r.NewThread(offline), bash(`head -1 </dev/tcp/127.0.0.1/8000`)
		r.site.Write("serve.py", "import socket\ns = socket.create_server(('127.0.0.1', 8000))\nprint('up')\n"+
			"while True: s.accept()[0].send(b'served\\n')\n")
		job := r.startJob(id, asJob("python3 -u serve.py"))
		r.AwaitJob(job, thread.JobRunning, "up")
		child := r.task(fetch)
		r.run(id, fetch, use("spawn_agent", fmt.Sprintf(`{"prompt":%q}`, child.prompt))).told("served", "completed")
		child.told("served")
		r.run(r.NewThread(offline), fetch).told("refused")
	}, `sandbox = "required"`)
}

func TestAJobThatRanIsLostInAStoreThatHasMoved(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		job := r.startJob(r.NewThread(fullAccess), asJob(holding))
		r.AwaitJob(job, thread.JobRunning, "holding")
		r.Stop()
		r.site.Database = dbtest.Postgres(t, "")
		_, err := store.Move(t.Context(), r.site.Data, r.site.Database, func(store.Moved) {})
		harness.Check(t, err)
		r.site = r.site.Another()
		r.serve().AwaitJob(job, thread.JobLost, "holding")
	}, `command_grace = "1h"`)
}
