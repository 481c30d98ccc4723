package workspace

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/holdfast-runtime/holdfast/internal/workspace/sandbox"
	"github.com/holdfast-runtime/holdfast/internal/workspace/supervisor"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// MaxBackground is how many of a turn's commands may have processes left.
	MaxBackground = 32
	maxNotices    = 16
	// switchPrefix and a command's number name the pipe that ends its processes.
	switchPrefix = ".stop-"

	// ControlNote tells the model what to do about git's config and hooks.
	ControlNote = "Sandboxed commands cannot change git's config and hooks. Use `git -c name=value` for one command."
)

// turn is what a turn's commands hold until it is over, or what one job does. Its methods need mu, unless
// they take it.
type turn struct {
	local *local
	// active says that it has been used since its processes were last ended, and adopted that some of
	// those are an earlier daemon's.
	active, adopted, over atomic.Bool
	// removed is under the workspace's lock.
	removed bool

	mu     sync.Mutex
	record turnRecord
	// watch is set for as long as one of its sandboxed commands may have a process.
	watch *sandbox.Watch
	// commands are in the order of their starts.
	commands []*supervised
	closed   bool
}

// supervised is a command that may have a process, or whose result has yet to be saved. Its turn's lock guards it.
type supervised struct {
	*supervisor.Handle
	label
	// exited says that its shell has, lingering that this left processes, and released that its result is saved.
	exited, lingering, released bool
	// told is how many of the turn's untold notes are in its result.
	told int
}

func (c *supervised) alive() bool { return !c.exited || c.lingering }

// start starts a supervisor, which has yet to be sent its command. The lock is held
// throughout, so that end misses nothing.
func (t *turn) start(command supervisor.Command, plan *sandbox.Plan, about label) (*supervised, error) {
	// The supervisor is outside the sandbox, so it gets nothing of a caller's environment.
	setup := supervisor.Setup{Env: *t.local.env.Load(), Lock: t.local.lock.file, Pool: &t.local.pool}
	looks := about.Launch.Action.Looks
	connected, err := t.local.connect(&command, &setup, about, plan != nil && plan.Walled)
	if err != nil {
		return nil, err
	}
	defer connected()
	t.mu.Lock()
	defer t.mu.Unlock()
	temp, err := t.scratch()
	if err != nil {
		return nil, err
	}
	t.inspect()
	number := t.local.commands.Add(1)
	command.Mark, command.Env = t.local.lock.run.Mark.Command(number), append(command.Env, "TMPDIR="+temp)
	if plan != nil {
		variables, err := plan.Prepare(temp)
		if err != nil {
			return nil, err
		}
		command.Env, command.Script = append(command.Env, variables...), plan.Script(command.Script)
		command.Sandbox, about.Switch = &plan.Profile, fmt.Sprint(switchPrefix, number)
		command.Switch = filepath.Join(temp, about.Switch)
	}
	if command.Job || about.Call != "" && t.local.config.Grace > 0 {
		setup.Registry, command.Note = t.local.registry, about.encode()
	}
	if about.stdin != nil {
		command.Argv = []string{command.Shell, "-c", "--", command.Script}
		setup.Stdin, setup.Stdout = about.stdin, about.stdout
	}
	handle, err := supervisor.Start(command, setup)
	if err != nil {
		return nil, err
	}
	c := &supervised{Handle: handle, label: about}
	if t.commands = append(t.commands, c); plan != nil && !looks {
		t.setWatch(t.local.warden.Begin(plan))
	}
	return c, nil
}

// finish takes back a command whose shell has exited. It returns what the model has yet to be told.
func (t *turn) finish(c *supervised, lingering bool) (notes []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.commands = slices.DeleteFunc(t.commands, func(other *supervised) bool {
		return other.released && other.Collect()
	})
	c.exited, c.lingering = true, lingering
	if oldest := slices.IndexFunc(t.commands, func(other *supervised) bool { return other.released }); lingering &&
		oldest >= 0 && len(t.commands) > MaxBackground {
		t.commands[oldest].End()
		t.commands = slices.Delete(t.commands, oldest, oldest+1)
		t.tell(fmt.Sprintf("At most %d commands may have background processes, so those of the oldest were ended.",
			MaxBackground))
	}
	if !c.Launch.Action.Confined && t.watch != nil {
		t.local.warden.Accept(t.watch)
		t.saveWatch()
	}
	t.check()
	if notes, c.told = t.record.Untold, len(t.record.Untold); !c.Lasting() {
		t.release(c)
	}
	return notes
}

// check is inspect, and ends the watch if no process is left.
func (t *turn) check() {
	if t.inspect(); !slices.ContainsFunc(t.commands, (*supervised).alive) {
		t.setWatch(nil)
	}
}

// release lets go of a command's result, and ends a command that has none yet.
func (t *turn) release(c *supervised) {
	if c.told > 0 {
		t.record.Untold = t.record.Untold[min(c.told, len(t.record.Untold)):]
		t.save()
	}
	c.released, c.Launch, c.Secrets = true, Launch{}, nil
	at := slices.Index(t.commands, c)
	switch {
	case at < 0:
		return
	case c.lingering:
		c.Release()
		return
	case c.exited:
		t.local.pool.Put(c.Handle)
	default:
		c.End()
	}
	if t.commands = slices.Delete(t.commands, at, at+1); !slices.ContainsFunc(t.commands, (*supervised).alive) {
		t.check() // There is still a watch only if the command was adopted and never finished.
	}
}

// inspect puts back what commands have changed of git's config and hooks.
func (t *turn) inspect() {
	if t.watch == nil {
		return
	}
	made, notice := t.local.warden.Check(t.watch)
	t.record.Made = append(t.record.Made, made...)
	if notice != "" && len(t.record.Notices) < maxNotices {
		t.record.Notices = append(t.record.Notices, notice)
		t.tell(notice + " " + ControlNote)
	}
	if len(made) > 0 || notice != "" {
		t.save()
		t.saveWatch()
	}
}

func (t *turn) setWatch(next *sandbox.Watch) {
	if t.watch != next {
		t.local.warden.End(t.watch)
		t.watch = next
		t.saveWatch()
	}
}

// tell adds to the next command's result.
func (t *turn) tell(note string) {
	if len(t.record.Untold) < maxNotices {
		t.record.Untold = append(t.record.Untold, note)
	}
}

// end ends the turn's processes. If the turn is over, it removes its files too.
func (t *turn) end(closing bool) (removed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return t.over.Load()
	}
	inParallel(t.commands, (*supervised).End)
	t.commands = nil
	t.check()
	t.active.Store(false)
	t.adopted.Store(false)
	if removed = t.over.Load(); removed {
		for _, notice := range t.record.Notices {
			t.local.config.Log.Warn(notice, "turn", t.record.ID)
		}
		if t.local.remove(t) {
			removeTempDir(t.record.Temp)
		}
		_ = os.Remove(t.path())
	}
	t.closed = closing || removed
	return removed
}

// remove reports whether a turn or job was the last to use its temporary directory.
func (w *local) remove(t *turn) (last bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t.removed = true
	for _, job := range w.jobs {
		if job.record.ID == t.record.ID && !job.removed {
			return false
		}
	}
	return w.turns[t.record.ID] == nil || w.turns[t.record.ID].removed
}

// watchSuffix marks the file with a turn's watch. That comes and goes with each command, and
// replacing the record as often would make the file system flush it.
const watchSuffix = ".watch"

// turnRecord is what of a turn outlives the daemon, in a file beside the lock.
type turnRecord struct {
	// ID is, for a job, that of the turn which started it and whose Temp it shares.
	ID  thread.TurnID
	Job thread.JobID
	// Root is set for a job.
	Root thread.ID
	Temp string
	// Made lists the git directories and keys that its commands created.
	Made []string
	// Notices have yet to reach the user, and Untold the model.
	Notices, Untold []string
}

// name is short because it goes into TMPDIR, and the path of a Unix socket must be.
func (t *turn) name() string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(string(t.record.ID)+string(t.record.Job))))
}

func (t *turn) path() string { return filepath.Join(t.local.records(), t.name()) }

func (w *local) records() string { return filepath.Join(filepath.Dir(w.config.LockPath), "turns") }

func (t *turn) save() { t.write(t.path(), t.record) }

func (t *turn) saveWatch() {
	if t.watch == nil {
		_ = os.Remove(t.path() + watchSuffix)
	} else {
		t.write(t.path()+watchSuffix, t.watch)
	}
}

// write does its best, since a full disk must not stop the command that would free it.
func (t *turn) write(path string, value any) {
	var data bytes.Buffer
	if !t.closed && t.local.warden.Encode(&data, value) == nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil &&
		os.WriteFile(path+".new", data.Bytes(), 0o600) == nil {
		_ = os.Rename(path+".new", path)
	}
}

// lostNote tells the model that its scratch files have gone.
const lostNote = "The files that were in $TMPDIR are gone, since the machine restarted or something removed them. " +
	"Make again those that you need."

func (w *local) scratch(id thread.TurnID) (string, error) {
	t, err := w.turn(id)
	if err != nil {
		return "", err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.scratch()
}

// scratch returns the turn's TMPDIR, and makes it if need be. Its path follows from the turn's id,
// so that another node on the same machine finds it too.
func (t *turn) scratch() (_ string, err error) {
	if t.closed {
		return "", errors.New("the turn has ended")
	}
	t.active.Store(true)
	if ownDir(t.record.Temp) {
		return t.record.Temp, nil
	}
	root := t.local.config.Temp
	dir := filepath.Join(root, t.name())
	if !makeOwnDir(root) || !makeOwnDir(dir) {
		if dir, err = os.MkdirTemp(filepath.Dir(root), "holdfast-"); err != nil {
			return "", fmt.Errorf("make a temporary directory: %w", err)
		}
	}
	if t.record.Temp != "" {
		t.tell(lostNote)
	}
	t.record.Temp = dir
	t.save()
	return dir, nil
}

func makeOwnDir(path string) bool {
	_ = os.Mkdir(path, 0o700) // It may be there already.
	return ownDir(path)
}

// ownDir guards against a name in the shared directory that a cleaner freed
// and someone else took.
func ownDir(path string) bool {
	var stat syscall.Stat_t
	return syscall.Lstat(path, &stat) == nil &&
		stat.Mode&syscall.S_IFMT == syscall.S_IFDIR && int(stat.Uid) == os.Geteuid()
}

// removeTempDir does its best; what stays is left to the system's cleaner.
func removeTempDir(dir string) {
	if !ownDir(dir) || os.RemoveAll(dir) == nil {
		return
	}
	// Tools such as go leave directories that are not writable.
	_ = os.Chmod(dir, 0o700)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
