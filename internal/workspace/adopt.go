package workspace

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/workspace/supervisor"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Succession is the part of a [Workspace] by which commands and jobs pass from one daemon to the next.
// [Open] adopts all that have waited for less than [Config.Grace].
type Succession interface {
	// Lease says by when processes must be gone if this daemon is, whatever their grace. The zero time sets
	// no such limit. Until the first call, that of the daemon before holds, also for what has been adopted.
	Lease(until time.Time)
	// Lasting reports whether Leave would leave anything.
	Lasting() bool
	// Leave is Close, but for the processes that the next daemon could adopt.
	Leave()
	// Holds reports whether a call has a command that the next daemon could adopt and resume.
	Holds(id thread.TurnID, call thread.ItemID) bool
	// Calls lists all such calls. Each needs [Commands.Release] in the end.
	Calls() []Call
	// Kept reports whether what a turn left running under the daemon before was adopted. It does not block.
	Kept(id thread.TurnID) bool
	// Secrets returns those that a turn's unreleased commands were given, which this daemon may not know.
	Secrets(id thread.TurnID) []string
}

// Call names a tool call.
type Call struct {
	Root thread.ID
	Turn thread.TurnID
	Item thread.ItemID
}

// label is what a supervisor remembers for the next daemon, which may be a later release.
type label struct {
	Root   thread.ID     `json:"root"`
	Turn   thread.TurnID `json:"turn"`
	Call   thread.ItemID `json:"call"`
	Job    thread.JobID  `json:"job"`
	Launch Launch        `json:"launch"`
	// Switch is as in [Outcome], and Offline says that its sandbox has no network but a proxy for Hosts.
	Switch  string   `json:"switch"`
	Offline bool     `json:"offline"`
	Hosts   []string `json:"hosts"`
	Secrets []string `json:"secrets"`
	// stdin and stdout are a hook's, whose output is then only its stderr.
	stdin, stdout *os.File
}

func (l label) encode() []byte {
	data, _ := json.Marshal(l) // It always encodes.
	return data
}

func registryPath(lockPath string) string { return filepath.Join(filepath.Dir(lockPath), "commands") }

// EndLeft ends what the last daemon with this [Config.LockPath] has left for the next.
func EndLeft(ctx context.Context, lockPath string) error {
	if len(supervisor.Entered(registryPath(lockPath))) == 0 {
		return nil
	}
	w, err := Open(ctx, Config{LockPath: lockPath})
	if err == nil {
		w.Close()
	}
	return err
}

// recover takes up the turns and jobs of earlier runs, and ends the processes that cannot be adopted.
func (w *local) recover() error {
	w.loadRecords()
	if w.lock.inherited {
		adopted := w.registry.Adopt()
		for _, handle := range adopted {
			w.adopt(handle)
		}
		if err := w.lock.run.Mark.Sweep(adopted); err != nil {
			return err
		}
	}
	for _, t := range w.holders() {
		if len(t.commands) > 0 {
			w.warden.Resume(t.watch)
		} else if t.end(false) {
			delete(w.jobs, t.record.Job)
		}
	}
	return nil
}

func (w *local) loadRecords() {
	load := func(path string, into any) bool {
		data, _ := os.ReadFile(path)
		return gob.NewDecoder(bytes.NewReader(data)).Decode(into) == nil
	}
	entries, _ := os.ReadDir(w.records())
	watches := map[string]bool{}
	// A record comes before its watch.
	for _, entry := range entries {
		path, t := filepath.Join(w.records(), entry.Name()), &turn{local: w}
		if watches[path] {
			continue
		} else if !load(path, &t.record) || t.path() != path {
			_ = os.Remove(path)
			continue
		}
		watches[path+watchSuffix] = load(path+watchSuffix, &t.watch)
		w.hold(t)
	}
}

// hold lists a turn or job. It needs mu once the workspace is open. A job never goes on without its processes.
func (w *local) hold(t *turn) {
	if t.record.Job == "" {
		w.turns[t.record.ID] = t
	} else {
		w.jobs[t.record.Job] = t
		t.over.Store(true)
	}
}

func (w *local) adopt(handle *supervisor.Handle) {
	c := &supervised{Handle: handle, released: handle.Released, exited: handle.Exit != nil}
	if c.lingering = c.exited && handle.Exit.Lingering; json.Unmarshal(handle.Note, &c.label) != nil {
		handle.End()
		return
	}
	handle.Note = nil
	// A supervisor keeps the mark of its first command.
	number, _ := strconv.ParseUint(strings.TrimPrefix(c.Switch, switchPrefix), 10, 64)
	w.commands.Store(max(w.commands.Load(), handle.Mark.Number(), number))
	t := w.turns[c.Turn]
	if c.Job != "" {
		t = w.jobs[c.Job]
	}
	if t == nil { // Its record met a full disk.
		t = &turn{local: w, record: turnRecord{ID: c.Turn, Job: c.Job}}
		w.hold(t)
	}
	t.commands = append(t.commands, c)
	t.active.Store(true)
	t.adopted.Store(true)
}

// leave lets the next daemon have the processes, and with them the last check of what they did.
func (t *turn) leave() {
	t.mu.Lock()
	left := slices.ContainsFunc(t.commands, (*supervised).Lasting) && (t.record.Job != "" || !t.over.Load())
	if left {
		inParallel(t.commands, (*supervised).Leave)
		t.closed = true
	}
	if t.mu.Unlock(); !left {
		t.end(true)
	}
}

func (w *local) Lease(until time.Time) { w.registry.Lease(until) }

func (w *local) Lasting() bool {
	return slices.ContainsFunc(w.holders(), func(t *turn) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return slices.ContainsFunc(t.commands, (*supervised).Lasting)
	})
}

func (w *local) Holds(id thread.TurnID, call thread.ItemID) (lasting bool) {
	w.withCall(id, call, func(_ *turn, c *supervised) { lasting = c.Lasting() })
	return lasting
}

func (w *local) Calls() (calls []Call) {
	for _, id := range w.Turns() {
		w.with(id, func(t *turn) {
			for _, c := range t.commands {
				if !c.released {
					calls = append(calls, Call{c.Root, id, c.Call})
				}
			}
		})
	}
	return calls
}

func (w *local) Kept(id thread.TurnID) bool {
	t := w.find(id)
	return t != nil && t.adopted.Load()
}

func (w *local) Secrets(id thread.TurnID) (secrets []string) {
	w.with(id, func(t *turn) {
		for _, c := range t.commands {
			secrets = append(secrets, c.Secrets...)
		}
	})
	return secrets
}
