package confine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Commands with the network off reach each other only in one network namespace. To enter one, a
// process must first enter the user namespace that owns it, which it cannot with more than one thread.
// So a go-between forks, and its child enters both and becomes the helper. That is the daemon's own child.
// No process can move itself to a new table of processes, so for walls that child forks once more.

// joinName is the argv[0] of the go-between.
const joinName = "holdfast-sandbox-join"

func init() {
	if len(os.Args) > 4 && os.Args[0] == joinName {
		syscall.Exit(goBetween(os.Args[1], os.Args[2] == "true", os.Args[3], os.Args[4:]))
	}
}

// Proxies reports whether a command can be given a proxy as its only way out.
func (s System) Proxies() bool { return s.Namespaces }

// Loopback is the network of a helper whose command has no other.
type Loopback struct{ net, user *os.File }

// LoopbackOf opens a helper's. The caller must close it, and check that the helper still lives, since only
// then has its number not gone to another process.
func LoopbackOf(pid int) (*Loopback, error) {
	net, netErr := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	user, userErr := os.Open(fmt.Sprintf("/proc/%d/ns/user", pid))
	l := &Loopback{net, user}
	theirs, _ := net.Stat()
	own, err := os.Stat("/proc/self/ns/net")
	if err = errors.Join(netErr, userErr, err); err == nil && os.SameFile(own, theirs) {
		err = errors.New("it has the machine's network")
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Close may be called on nil.
func (l *Loopback) Close() {
	if l != nil {
		l.net.Close()
		l.user.Close()
	}
}

// Start starts a helper as [Profile.Isolate] would, but in this network. Its process is not the command's.
func (l *Loopback) Start(helper *exec.Cmd, walled bool) (*os.Process, error) {
	answer, sink, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	const firstExtra = 3
	first := strconv.Itoa(firstExtra + len(helper.ExtraFiles))
	helper.Args = append([]string{joinName, first, strconv.FormatBool(walled), helper.Path}, helper.Args...)
	helper.ExtraFiles = append(slices.Clip(helper.ExtraFiles), l.net, l.user, sink)
	err = helper.Run()
	sink.Close()
	var pid int
	if err == nil {
		pid, err = helperOf(answer, walled)
	}
	if err != nil {
		return nil, fmt.Errorf("join the network of the thread's jobs: %w", err)
	}
	return os.FindProcess(pid)
}

// helperOf reads the number of the go-between's child and, as a negative one, that of the child's own fork.
func helperOf(answer *os.File, walled bool) (int, error) {
	var first, second int64
	if err := binary.Read(answer, binary.NativeEndian, &first); err != nil || !walled {
		return int(first), err
	}
	err := binary.Read(answer, binary.NativeEndian, &second)
	if child := max(first, second); child > 0 {
		if process, err := os.FindProcess(int(child)); err == nil {
			_, _ = process.Wait() // Its exit says no more than its answer.
		}
	}
	return int(-min(first, second)), err
}

// entry is all that the forked child needs, since it can allocate nothing.
type entry struct {
	net, user  uintptr
	answer     uintptr
	sameUser   bool
	walled     bool
	forked     int64
	header     unix.CapUserHeader
	sets       [2]unix.CapUserData
	path       *byte
	argv, envv []*byte
}

func goBetween(first string, walled bool, path string, argv []string) int {
	net, _ := strconv.Atoi(first)
	user, answer := net+1, net+2
	for _, fd := range []int{net, user, answer} {
		syscall.CloseOnExec(fd)
	}
	// Go has raised the limit on open files, and puts it back before an exec, even one that fails.
	_ = syscall.Exec("", nil, nil)
	const needed = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN
	e := &entry{net: uintptr(net), user: uintptr(user), answer: uintptr(answer), walled: walled}
	e.header.Version = unix.LINUX_CAPABILITY_VERSION_3
	e.sets[0] = unix.CapUserData{Effective: needed, Permitted: needed, Inheritable: needed}
	var own, theirs unix.Stat_t
	var errs [5]error
	errs[0], errs[1] = unix.Stat("/proc/self/ns/user", &own), unix.Fstat(user, &theirs)
	e.sameUser = own.Ino == theirs.Ino
	e.path, errs[2] = syscall.BytePtrFromString(path)
	e.argv, errs[3] = syscall.SlicePtrFromStrings(argv)
	e.envv, errs[4] = syscall.SlicePtrFromStrings(os.Environ())
	if errors.Join(errs[:]...) != nil {
		return 1
	}
	pid, errno := e.fork()
	if errno != 0 {
		return 1
	}
	_, _ = syscall.Write(answer, binary.NativeEndian.AppendUint64(nil, uint64(pid)))
	return 0
}

// fork returns only in the parent. The child has no runtime to grow its stack, and only makes system calls.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (e *entry) fork() (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall(unix.SYS_CLONE, unix.CLONE_PARENT|uintptr(unix.SIGCHLD), 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	if !e.sameUser {
		must(unix.SYS_SETNS, e.user, unix.CLONE_NEWUSER, 0)
		must(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&e.header)), uintptr(unsafe.Pointer(&e.sets)), 0)
		must(unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, unix.CAP_SYS_ADMIN)
		must(unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, unix.CAP_NET_ADMIN)
	}
	must(unix.SYS_SETNS, e.net, unix.CLONE_NEWNET, 0)
	if e.walled {
		if pid, _, errno = syscall.RawSyscall(unix.SYS_CLONE, unix.CLONE_PARENT|wallFlags, 0, 0); errno != 0 {
			must(unix.SYS_EXIT_GROUP, 1, 0, 0)
		} else if e.forked = -int64(pid); pid != 0 {
			must(unix.SYS_WRITE, e.answer, uintptr(unsafe.Pointer(&e.forked)), unsafe.Sizeof(e.forked))
			must(unix.SYS_EXIT_GROUP, 0, 0, 0)
		}
	}
	must(unix.SYS_SETSID, 0, 0, 0)
	must(unix.SYS_UNSHARE, unix.CLONE_NEWNS, 0, 0)
	must(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGCONT), 0)
	must(unix.SYS_EXECVE, uintptr(unsafe.Pointer(e.path)), uintptr(unsafe.Pointer(&e.argv[0])),
		uintptr(unsafe.Pointer(&e.envv[0])))
	return 0, 0
}

//go:nosplit
//go:norace
func must(call, a, b, c uintptr) {
	if _, _, errno := syscall.RawSyscall6(call, a, b, c, 0, 0, 0); errno != 0 {
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 1, 0, 0)
	}
}
