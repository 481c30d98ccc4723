package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// The versions of Landlock that brought what the sandbox uses.
const (
	landlockRefer    = 2
	landlockTruncate = 3
	landlockScopes   = 6
	landlockSockets  = 9
)

// Listing directories is not restricted: granting it on a directory grants it on
// all below, and tools list the directories above their project.
const (
	accessRead = unix.LANDLOCK_ACCESS_FS_READ_FILE
	// accessFile is all that applies to what is not a directory.
	accessFile = accessRead | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	accessTree = accessFile | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
	accessNever = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
)

// maxSiblings bounds the rules for one directory above a hidden path.
const maxSiblings = 20000

// devices is all of /dev that commands get. The rest includes the user's
// terminals and, for root, the disks.
var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

// sockets returns those outside the writable places that a command may connect to.
func (p *Profile) sockets() fspath.Trees {
	if p.Network {
		// Name lookups go here on systems with systemd.
		return append(slices.Clip(p.Sockets), "/run/systemd/resolve")
	}
	return p.Sockets
}

// ruleset is a Landlock ruleset under construction. It keeps its first error.
type ruleset struct {
	fd      uintptr
	handled uint64
	err     error
}

// landlock restricts the calling thread. That also keeps it from tracing, or
// reading the environment and memory of, any process outside.
func (p *Profile) landlock(scratch []string) error {
	rules, err := newRuleset(p.System.Landlock)
	if err != nil {
		return err
	}
	defer unix.Close(int(rules.fd))
	// What lies in a writable tree is beyond Landlock, and left to the mounts.
	hidden := slices.DeleteFunc(p.Hidden(), func(path string) bool { return p.Writable.Has(path) })
	rules.allowReadsExcept("/", slices.Concat(hidden, p.Closed, []string{"/dev"}))
	for _, path := range p.Open {
		if p.Closed.Has(path) && !hidden.Has(path) {
			rules.allowReadsExcept(path, hidden)
		}
	}
	for _, path := range slices.Concat(p.Writable, scratch, devices) {
		rules.allow(path, accessTree)
	}
	for _, path := range p.sockets() {
		rules.allow(path, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX)
	}
	if rules.err != nil {
		return rules.err
	}
	_, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rules.fd, 0, 0)
	return failure(errno)
}

func newRuleset(version int) (*ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: accessTree | accessNever}
	if version < landlockRefer {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_REFER
	}
	if version < landlockTruncate {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if version < landlockSockets {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	if version >= landlockScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)),
		unsafe.Sizeof(attr), 0)
	return &ruleset{fd: fd, handled: attr.Handled_access_fs}, failure(errno)
}

// allowReadsExcept allows all in dir but the hidden paths. Landlock has no way to
// deny, so it allows the siblings of each step to them.
func (r *ruleset) allowReadsExcept(dir string, hidden []string) {
	steps := make(map[string][]string)
	for _, path := range hidden {
		if fspath.Within(dir, path) {
			name, _, _ := strings.Cut(strings.TrimPrefix(path[len(dir):], "/"), "/")
			steps[name] = append(steps[name], path)
		}
	}
	if len(steps) == 0 {
		r.allow(dir, accessRead)
		return
	}
	if parent, err := fspath.Open(dir); err == nil {
		for _, entry := range fspath.ReadDir(dir, maxSiblings) {
			if steps[entry.Name()] == nil && entry.Type() != os.ModeSymlink {
				r.allowAt(parent, entry.Name(), accessRead)
			}
		}
		unix.Close(parent)
	}
	for name, paths := range steps {
		if next := filepath.Join(dir, name); !slices.Contains(paths, next) {
			r.allowReadsExcept(next, paths)
		}
	}
}

// allow grants access to a file or tree. What cannot be opened stays denied, as does a path with
// a symlink: a profile's paths had none, so one that is there now was put there to redirect a grant.
func (r *ruleset) allow(path string, access uint64) { r.allowAt(unix.AT_FDCWD, path, access) }

func (r *ruleset) allowAt(dir int, path string, access uint64) {
	fd, err := fspath.OpenAt(dir, path)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if access != accessRead && !isDir(fd) {
		access &= accessFile
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access & r.handled, Parent_fd: int32(fd)}
	if rule.Allowed_access == 0 {
		return
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, r.fd, unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	// EBADFD is for the kernel's internal files, which need no rule.
	if errno != 0 && !errors.Is(errno, unix.EBADFD) && r.err == nil {
		r.err = fmt.Errorf("%s: %w", path, errno)
	}
}

func isDir(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}
