//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/process"
)

// tick is the unit of times in /proc.
const tick = 10 * time.Millisecond

// Host is where a product runs, and all that a [Driver] is given.
type Host struct {
	ctx context.Context
	// peers has the products. dir holds home/ (all state), work/ (the agent's directory) and tmp/.
	peers, dir string
	mock       *Mock
	// reconnects says that the scenario will call Disconnect.
	reconnects bool
	// defaults leaves the product its usual permissions and sandbox. Otherwise it asks before each command.
	defaults bool
	// workspace is where the next new thread works.
	workspace string
	server    *process.Process
	inboxes   sync.Map // thread -> chan Event
	// orphaned is the CPU time of the product's orphans that have ended.
	orphaned time.Duration
}

func (h *Host) path(name string) string { return filepath.Join(h.dir, name) }

func (h *Host) write(name, content string) {
	must.OK(os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
	must.OK(os.WriteFile(h.path(name), []byte(content), 0o600))
}

func (h *Host) inbox(thread string) chan Event {
	inbox, ok := h.inboxes.Load(thread)
	if !ok {
		inbox, _ = h.inboxes.LoadOrStore(thread, make(chan Event, 2048))
	}
	return inbox.(chan Event)
}

// emit must be called in the stream's order.
func (h *Host) emit(thread string, kind Kind, text string) {
	h.inbox(thread) <- Event{kind, text, time.Now()}
}

// command prepares a product with a throwaway HOME and no inherited environment.
func (h *Host) command(program string, env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(h.peers, program), args...)
	cmd.Dir, cmd.WaitDelay = h.path("work"), time.Second
	cmd.Env = append([]string{"HOME=" + h.path("home"), "PATH=" + os.Getenv("PATH")}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (h *Host) launch(cmd *exec.Cmd) { h.server = must.Get(process.Start(cmd)) }

// poll repeats a request until the server answers it.
func (h *Host) poll(request func()) {
	for err := must.Catch(request); err != nil; err = must.Catch(request) {
		must.Hold(!h.server.ExitsWithin(2*time.Millisecond) && h.ctx.Err() == nil, "the server did not start: %w", err)
	}
}

// pids lists the product's processes, parents first. They are all that this one has started or inherited.
func (h *Host) pids() (pids []int) {
	for _, pid := range children(os.Getpid()) {
		var used syscall.Rusage
		if pid != h.server.PID() {
			if ended, _ := syscall.Wait4(pid, nil, syscall.WNOHANG, &used); ended == pid {
				h.orphaned += time.Duration(used.Utime.Nano() + used.Stime.Nano())
				continue
			}
		}
		pids = append(pids, pid)
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children(pids[i])...)
	}
	return pids
}

func children(pid int) (pids []int) {
	for _, file := range must.Get(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		pids = append(pids, numbers(file)...)
	}
	return pids
}

// end signals the whole tree, and kills it if that does not do within five seconds.
func (h *Host) end(signal syscall.Signal) {
	for _, pid := range h.pids() {
		_ = syscall.Kill(pid, signal) // It may have ended by itself.
	}
	if !h.server.ExitsWithin(5*time.Second) && signal != syscall.SIGKILL {
		h.end(syscall.SIGKILL)
	}
	// What they started meanwhile must not run on beside the next product.
	for tries := 0; signal == syscall.SIGKILL && tries < 100 && len(h.pids()) > 0; tries++ {
		for _, pid := range h.pids() {
			_ = syscall.Kill(pid, signal)
		}
		time.Sleep(tick)
	}
}

// awaitRest returns once the product uses less than a tenth of a core, or after half a minute.
func (h *Host) awaitRest() {
	const period = 500 * time.Millisecond
	for range 60 {
		before := h.cpu()
		if time.Sleep(period); h.cpu()-before < period/10 {
			return
		}
	}
}

// memory sums the tree's resident MiB, and the part not backed by files.
func (h *Host) memory() (rss, anon float64) {
	mib := float64(os.Getpagesize()) / (1 << 20)
	for _, pid := range h.pids() {
		if pages := numbers(fmt.Sprintf("/proc/%d/statm", pid)); len(pages) > 2 {
			rss += float64(pages[1]) * mib
			anon += float64(pages[1]-pages[2]) * mib
		}
	}
	return round(rss), round(anon)
}

// proportional is the tree's resident MiB, with a page that several of its processes share counted once.
func (h *Host) proportional() (mib float64) {
	for _, pid := range h.pids() {
		rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)) // It may have ended.
		_, rest, _ := strings.Cut(string(rollup), "\nPss:")
		var kib float64
		_, _ = fmt.Sscan(rest, &kib)
		mib += kib / 1024
	}
	return round(mib)
}

// cpu is the tree's user and system time, that of processes which have ended included.
func (h *Host) cpu() (total time.Duration) {
	for _, pid := range h.pids() {
		if stat := numbers(fmt.Sprintf("/proc/%d/stat", pid)); len(stat) > 14 {
			total += cpuClock(pid) + time.Duration(stat[13]+stat[14])*tick
		}
	}
	return total + h.orphaned
}

// cpuClock reads a process's CPU-time clock, which is finer than a tick.
func cpuClock(pid int) time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &ts) // One that has just ended counts as zero.
	return time.Duration(ts.Nano())
}

// machineCPU is the time that all cores have spent busy or stolen.
func machineCPU() time.Duration {
	n := numbers("/proc/stat")
	return time.Duration(n[1]+n[2]+n[3]+n[6]+n[7]+n[8]) * tick
}

// numbers reads the fields of a file in /proc that follow any name in brackets.
func numbers(path string) (values []int) {
	data, _ := os.ReadFile(path) // The process may have ended.
	for field := range strings.FieldsSeq(string(data)[strings.LastIndexByte(string(data), ')')+1:]) {
		n, _ := strconv.Atoi(field) // A word counts as zero.
		values = append(values, n)
	}
	return values
}
