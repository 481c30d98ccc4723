package confine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Before version 9, Landlock lets a command connect to any Unix socket. There the helper
// makes its connections: a call that was only checked could be changed before it ran.

// ownDescriptors is the helper's working directory, so that a descriptor's number is
// a path. The whole one is masked.
const ownDescriptors = "/proc/self/fd"

// maxConnects bounds the connections that are under way.
const maxConnects = 64

// connectCall is struct seccomp_notif.
type connectCall struct {
	id                  uint64
	thread, _, _, _     uint32
	_, fd, address, len uint64
	_                   [3]uint64
}

// errProceed lets a call go on as it was made.
var errProceed = errors.New("proceed")

func ioctl[T any](fd int, request uintptr, argument *T) error {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(argument)))
		if errno != unix.EINTR {
			return failure(errno)
		}
	}
}

// failure is nil for a system call that succeeded.
func failure(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}

// answerConnects returns when the command's last process has gone.
func (p *Profile) answerConnects(listener int) {
	slots := make(chan struct{}, maxConnects)
	defer func() {
		for range maxConnects {
			slots <- struct{}{}
		}
		unix.Close(listener)
		close(p.answering)
	}()
	for ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}; ready[0].Revents&unix.POLLHUP == 0; {
		var call connectCall
		if _, err := unix.Poll(ready, -1); err != nil || ready[0].Revents&unix.POLLIN == 0 ||
			ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &call) != nil {
			continue
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			reply := struct {
				id, _        uint64
				errno, flags int32
			}{id: call.id}
			if err := p.connect(listener, call); errors.Is(err, errProceed) {
				reply.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
			} else if errno := unix.EACCES; errors.As(err, &errno) || err != nil {
				reply.errno = -int32(errno)
			}
			_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &reply) // The caller may have died.
		}()
	}
}

func (p *Profile) connect(listener int, call connectCall) error {
	address, err := call.readAddress()
	local := err == nil && binary.NativeEndian.Uint16(address) == unix.AF_UNIX
	switch {
	case !local && p.Network:
		return errProceed
	case err != nil:
		return err
	case p.join() != nil:
		return unix.EACCES
	case local && address[2] == 0 && (p.Network || !p.System.Namespaces):
		// The abstract name is the machine's, and only Landlock knows whose it is.
		if p.Network && p.System.Landlock >= landlockScopes {
			return errProceed
		}
		return unix.EACCES
	case local && address[2] != 0:
		target, err := p.openSocket(call.thread, unix.ByteSliceToString(address[2:]))
		if err != nil {
			return err
		}
		defer unix.Close(target)
		address = strconv.AppendInt(address[:2], int64(target), 10)
	}
	socket, err := call.borrowSocket()
	if err != nil && local {
		return call.replaceSocket(listener, address)
	} else if err != nil {
		return err
	}
	defer unix.Close(socket)
	// The thread's number may since have gone to another.
	if err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id); err != nil {
		return err
	}
	return connectRaw(socket, address)
}

func (c connectCall) readAddress() ([]byte, error) {
	const least, most = 3, 128
	size := int(int32(c.len))
	if size < least || size > most {
		return nil, unix.EINVAL
	}
	address := make([]byte, size)
	_, err := unix.ProcessVMReadv(int(c.thread), []unix.Iovec{{Base: &address[0], Len: uint64(size)}},
		[]unix.RemoteIovec{{Base: uintptr(c.address), Len: size}}, 0)
	return address, err
}

// openSocket finds a path as a thread would, if that leads to a place which is the command's.
func (p *Profile) openSocket(thread uint32, path string) (int, error) {
	if rest, ok := strings.CutPrefix(path, "/proc/self/"); ok {
		path = fmt.Sprintf("/proc/%d/%s", thread, rest)
	} else if !strings.HasPrefix(path, "/") {
		path = fmt.Sprintf("/proc/%d/cwd/%s", thread, path)
	}
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if path, err = os.Readlink(strconv.Itoa(fd)); err != nil ||
		!slices.Concat(p.Writable, p.sockets()).Has(path) {
		unix.Close(fd)
		return 0, unix.EACCES
	}
	return fd, nil
}

// field returns a number from one of a thread's files in /proc.
func (c connectCall) field(file, name string, base int) (int, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", c.thread, file))
	if err != nil {
		return 0, unix.EBADF
	}
	_, rest, _ := strings.Cut(string(text), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	number, err := strconv.ParseInt(value, base, 0)
	return int(number), err
}

func (c connectCall) borrowSocket() (int, error) {
	pid, err := c.field("status", "Tgid", 10)
	if err != nil {
		return 0, err
	}
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, int(int32(c.fd)), 0)
}

// replaceSocket puts a connected socket in place of the caller's, which containers
// do not let the helper borrow.
func (c connectCall) replaceSocket(listener int, address []byte) error {
	flags, err := c.field(fmt.Sprint("fdinfo/", int32(c.fd)), "flags", 8)
	if err != nil {
		return err
	}
	try := func(kind int) error {
		socket, err := unix.Socket(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC|flags&unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer unix.Close(socket)
		if err := connectRaw(socket, address); err != nil {
			return err
		}
		return ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, &struct {
			id                                 uint64
			flags, source, target, targetFlags uint32
		}{c.id, unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(socket), uint32(c.fd), uint32(flags & unix.O_CLOEXEC)})
	}
	for _, kind := range []int{unix.SOCK_STREAM, unix.SOCK_SEQPACKET, unix.SOCK_DGRAM} {
		if err = try(kind); !errors.Is(err, unix.EPROTOTYPE) {
			break
		}
	}
	return err
}

func connectRaw(socket int, address []byte) error {
	_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&address[0])),
		uintptr(len(address)))
	return failure(errno)
}

// RaiseLoopback lets a command in a new network namespace talk to itself.
func RaiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// filterSockets does for the calling thread what neither Landlock nor a namespace does
// here. Landlock's own network rules miss UDP on most kernels, and other protocols on all.
func (p *Profile) filterSockets() error {
	if p.System.Landlock < landlockSockets {
		// Before Linux 5.19 a signal can make a call come twice, which programs put up with.
		for _, flags := range []uintptr{unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0} {
			listener, err := p.socketFilter(true).install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | flags)
			if err == nil {
				p.answering = make(chan struct{})
				go p.answerConnects(listener)
				return nil
			}
		}
	}
	if p.Network || p.System.Namespaces && p.System.Landlock >= landlockSockets {
		return nil
	}
	_, err := p.socketFilter(false).install(0)
	return err
}

// socketFilter returns a filter that refers each connect to the helper, or else
// allows no Unix socket that Landlock would not hold in.
func (p *Profile) socketFilter(referred bool) filter {
	const (
		// Offsets into struct seccomp_data.
		numberAt, archAt, familyAt, typeAt = 0, 4, 16, 24
		x32Calls, typeBits                 = 1 << 30, 0xf
	)
	allow := answer(unix.SECCOMP_RET_ALLOW)
	connect, pair, local, remote, other := allow, allow, allow, allow, allow
	if !p.Network {
		// Other system call tables and io_uring are other ways to make a socket.
		other = refuse(unix.ENOSYS)
		if !p.System.Namespaces {
			remote = refuse(unix.ENETUNREACH)
		}
	}
	if !p.Network && p.System.Landlock < landlockSockets {
		// A datagram can go anywhere without a connect.
		pair = slices.Concat(load(typeAt), filter{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: typeBits}},
			when(unix.BPF_JEQ, unix.SOCK_STREAM, allow), when(unix.BPF_JEQ, unix.SOCK_SEQPACKET, allow),
			refuse(unix.EACCES))
		if local = pair; !referred {
			local = refuse(unix.EACCES)
		}
	}
	if referred {
		connect = answer(unix.SECCOMP_RET_USER_NOTIF)
	}
	socket := slices.Concat(load(familyAt),
		when(unix.BPF_JEQ, unix.AF_UNIX, local), when(unix.BPF_JEQ, unix.AF_NETLINK, allow), remote)
	native := slices.Concat(load(numberAt),
		when(unix.BPF_JGE, x32Calls, other), when(unix.BPF_JEQ, unix.SYS_IO_URING_SETUP, other),
		when(unix.BPF_JEQ, unix.SYS_SOCKET, socket), when(unix.BPF_JEQ, unix.SYS_SOCKETPAIR, pair),
		when(unix.BPF_JEQ, unix.SYS_CONNECT, connect), allow)
	return slices.Concat(load(archAt), when(unix.BPF_JEQ, auditArch(), native), other)
}

func auditArch() uint32 {
	return map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
}

// filter is a seccomp program, or a part of one.
type filter []unix.SockFilter

func load(offset uint32) filter {
	return filter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}
func answer(action uint32) filter    { return filter{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }
func refuse(errno unix.Errno) filter { return answer(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// when runs a part, which must end in an answer, if what was last loaded passes a test.
func when(test uint16, value uint32, then filter) filter {
	return append(filter{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(then))}}, then...)
}

// install returns the listener, if the flags ask for one.
func (f filter) install(flags uintptr) (int, error) {
	if auditArch() == 0 {
		return 0, fmt.Errorf("filter system calls on %s: %w", runtime.GOARCH, errors.ErrUnsupported)
	}
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags,
		uintptr(unsafe.Pointer(&program)))
	return int(fd), failure(errno)
}
