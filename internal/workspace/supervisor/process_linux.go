package supervisor

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// reusable says that a supervisor can tell for sure when its command has left no process.
const reusable = true

// executable names this binary even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

func supervisorAttr() *syscall.SysProcAttr {
	// A stopped supervisor must wake to see that the daemon has died.
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGCONT}
}

// becomeReaper makes this process the parent of the command's orphans, and copies the
// mark into RLIMIT_LOCKS. The kernel does not enforce that limit, and unlike
// the environment it survives `env -i` and servers that rewrite their title.
func becomeReaper(mark Mark) error {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) == nil {
		limit.Cur = uint64(mark)
		_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) // Under a hard limit the environment has to do.
	}
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0) // Or ps would call it "exe".
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

func markOf(pid int) Mark {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil && limit.Cur>>62 == 1 {
		return Mark(limit.Cur)
	}
	environ, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return markIn(environ)
}

// members lists the command's processes.
func members(Mark) ([]int, error) {
	self := os.Getpid()
	return family(func(p process) bool { return p.parent == self })
}

// lingering reports whether any process is left once the shell is reaped.
func lingering(Mark) bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return !errors.Is(err, unix.ECHILD)
}

// awaitOrphans has nothing to wait for: a subreaper's orphans are its children.
func awaitOrphans(Mark) {}

func processes() ([]process, error) {
	entries, err := os.ReadDir("/proc")
	var table []process
	for _, entry := range entries {
		if p, ok := readProcess(entry.Name()); ok {
			table = append(table, p)
		}
	}
	return table, err
}

func readProcess(name string) (process, bool) {
	// Positions in /proc/PID/stat, counted from the end of the program's name.
	const state, parent, threads = 0, 1, 17
	pid, err := strconv.Atoi(name)
	if err != nil {
		return process{}, false
	}
	stat, _ := os.ReadFile("/proc/" + name + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	// A process whose first thread has exited shows as a zombie, yet runs.
	if len(fields) <= threads || string(fields[state]) == "Z" && string(fields[threads]) == "1" {
		return process{}, false
	}
	ppid, err := strconv.Atoi(string(fields[parent]))
	return process{pid: pid, parent: ppid}, err == nil
}

// shortPath names an open directory so that a socket's address has room for it.
func shortPath(dir *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) }

const getModes, setModes = unix.TCGETS, unix.TCSETS

// unlockTerminal returns the path of a new pseudo-terminal's other end.
func unlockTerminal(fd int) (string, error) {
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	return "/dev/pts/" + strconv.Itoa(int(number)), errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
}
