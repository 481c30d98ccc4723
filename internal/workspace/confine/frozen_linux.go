package confine

import (
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// Freezes reports whether a command can be kept from changing any file at all. See [Profile.Frozen].
func (s System) Freezes() bool { return s.Namespaces || s.Landlock >= landlockTruncate }

// freezeAttributes does for the calling thread what a read-only mount would, and Landlock does not: it keeps the
// modes, owners, times and attributes of files. The filter of sockets refuses the other tables of system calls.
func (p *Profile) freezeAttributes() error {
	if !p.Frozen || p.System.Namespaces {
		return nil
	}
	const (
		// Offsets into struct seccomp_data.
		numberAt, requestAt = 0, 24
		// The requests of other kinds than a terminal's include those that set a file's flags.
		kindBits, terminalKind = 0xff00, 'T' << 8
	)
	calls := []uint32{
		unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT,
		unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR,
		unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR,
	}
	if runtime.GOARCH == "amd64" {
		const chmod, chown, lchown, utime, utimes, futimesat = 90, 92, 94, 132, 235, 261
		calls = append(calls, chmod, chown, lchown, utime, utimes, futimesat)
	}
	allow := answer(unix.SECCOMP_RET_ALLOW)
	// Programs do without the newest calls, among which are more ways to set attributes.
	program := slices.Concat(load(numberAt), when(unix.BPF_JGE, unix.SYS_SETXATTRAT, refuse(unix.ENOSYS)))
	for _, call := range calls {
		program = append(program, when(unix.BPF_JEQ, call, refuse(unix.EROFS))...)
	}
	control := slices.Concat(load(requestAt), filter{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: kindBits}},
		when(unix.BPF_JEQ, terminalKind, allow), refuse(unix.ENOTTY))
	_, err := slices.Concat(program, when(unix.BPF_JEQ, unix.SYS_IOCTL, control), allow).install(0)
	return err
}
