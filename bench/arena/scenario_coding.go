//go:build linux

package main

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/flock"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

// size is a number that a variable may change.
func size(variable string, usual int) int {
	return must.Get(strconv.Atoi(cmp.Or(os.Getenv(variable), strconv.Itoa(usual))))
}

// coding runs the task in so many checkouts at once. A product that is not done by the deadline is rated by the
// steps that it has finished.
func coding(r *Run, width int) {
	project := repository{files: size("ARENA_FILES", 20_000)}
	must.Hold(project.files >= rounds*filesInPackage, "ARENA_FILES must be at least %d", rounds*filesInPackage)
	defer must.Get(flock.Lock(r.ctx, filepath.Join(r.peers, "repositories.lock"))).Close() // Runs share the checkouts.
	steps, dirs := project.steps(), project.checkouts(r.peers, width)
	steps = steps[:min(len(steps), size("ARENA_STEPS", len(steps)))]
	syscall.Sync() // No product waits for what the set-up wrote.
	r.defaults = true
	r.start()
	r.warmThreads(1)
	threads, tasks := make([]string, width), make([]*task, width)
	for i, dir := range dirs {
		r.workspace, tasks[i] = dir, &task{number: i, dir: dir, steps: steps, call: toolboxes[r.product]}
		threads[i] = r.NewThread()
	}
	r.awaitRest()
	r.mock.tasks.Store(&tasks)
	approvals := make([]int, width)
	limit, halfway := time.Duration(size("ARENA_DEADLINE", 60))*time.Second, atomic.Int64{}
	wall, cpu := r.measure(func() {
		deadline := time.Now().Add(limit)
		defer time.AfterFunc(limit/2, func() { halfway.Store(int64(lists.Sum(tasks, (*task).progress))) }).Stop()
		atOnce(width, func(i int) { approvals[i] = r.work(threads[i], tasks[i], deadline) })
	})
	r.end(syscall.SIGKILL)
	var done, sent int
	for _, t := range tasks {
		finished, bytes := t.verify(project)
		done, sent = done+finished, sent+bytes
	}
	rate, cut := float64(done)/wall.Seconds(), done < width*len(steps)
	if r.out["steps"], r.out["cut"] = done, cut; done == 0 {
		must.Hold(width > 1, "no step was finished in %s", wall)
		return
	} else if cut {
		// A turn's start is its slowest part, and must not stand for the whole.
		rate = max(rate, float64(done-int(halfway.Load()))/(wall-limit/2).Seconds())
	} else {
		// Later requests are longer, so a part of a turn would say little of this.
		r.out["model_mb_per_turn"] = round(float64(sent) / 1e6 / float64(width))
	}
	rate /= float64(len(steps))
	r.out["approvals_per_turn"] = approvals[0]
	r.out["turns_per_s"], r.out["turn_s"] = rate, round(float64(width)/rate)
	r.out["cpu_s_per_turn"] = round(cpu.Seconds() / wall.Seconds() / rate)
}

// work runs a task's turn until it ends or the deadline passes, and allows all that it asks for.
func (r *Run) work(thread string, t *task, deadline time.Time) (approvals int) {
	r.Send(thread, t.prompt())
	seen := r.watch(thread, time.Until(deadline))
	for ; seen.endsWith(Approval); seen = r.watch(thread, time.Until(deadline)) {
		r.Approve(thread, seen.text(Approval))
		approvals++
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	must.OK(t.fault)
	must.Hold(!seen.endsWith(End) || seen.text(End) == "" && t.done == len(t.steps),
		"the turn ended after %d steps: %s", t.done, seen.text(End))
	return approvals
}
