package supervisor

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// reusable is false, since an orphan may escape notice here and would pass for the next command's.
const reusable = false

func executable() (string, error) { return os.Executable() }

func supervisorAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// becomeReaper has nothing to do: macOS gives every orphan to launchd.
func becomeReaper(Mark) error { return nil }

func markOf(pid int) Mark {
	arguments, _ := unix.SysctlRaw("kern.procargs2", pid)
	return markIn(arguments)
}

// members lists the command's processes, knowing orphans by session or mark.
func members(mark Mark) ([]int, error) {
	self := os.Getpid()
	return family(func(p process) bool {
		session, _ := unix.Getsid(p.pid)
		return p.parent == self || session == self || markOf(p.pid) == mark
	})
}

// lingering reports whether any process is left once the shell is reaped.
func lingering(mark Mark) bool {
	pids, _ := members(mark)
	return len(pids) > 0
}

// awaitOrphans polls, since only a parent can wait for a process. It asks
// cheaply after the ones that it knows before it lists all again.
func awaitOrphans(mark Mark) {
	for pids, _ := members(mark); len(pids) > 0; pids, _ = members(mark) {
		for {
			time.Sleep(termGrace / 2)
			if signalAll(pids, 0) == 0 {
				break
			}
		}
	}
}

func processes() ([]process, error) {
	const zombie = 5
	entries, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	var table []process
	for i := range entries {
		if entry := &entries[i]; entry.Proc.P_pid > 0 && entry.Proc.P_stat != zombie {
			table = append(table, process{pid: int(entry.Proc.P_pid), parent: int(entry.Eproc.Ppid)})
		}
	}
	return table, err
}

// shortPath has no shorter name to give. In a directory whose path is too long for a socket, no command lasts.
func shortPath(dir *os.File) string { return dir.Name() }

const getModes, setModes = unix.TIOCGETA, unix.TIOCSETA

// unlockTerminal returns the path of a new pseudo-terminal's other end, which has the same minor number.
func unlockTerminal(fd int) (string, error) {
	var stat unix.Stat_t
	err := errors.Join(unix.IoctlSetInt(fd, unix.TIOCPTYGRANT, 0), unix.IoctlSetInt(fd, unix.TIOCPTYUNLK, 0),
		unix.Fstat(fd, &stat))
	return fmt.Sprintf("/dev/ttys%03d", unix.Minor(uint64(stat.Rdev))), err
}
