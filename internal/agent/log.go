package agent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// After a commit of fragments a stream rests, so that those which come faster than anyone reads share the next.
	rest = 4 * time.Millisecond
	// What is queued goes without a rest once it has these sizes.
	mergeBytes    = 16 << 10
	mergeCommands = 1024
	// commandWait is how long a command waits for those that belong with it.
	commandWait = 10 * time.Millisecond
)

// Log is a turn that also takes a stream, and lets a burst share its commits. A reply's first
// fragment goes at once, and any commit takes along what was queued before it. The source goes on
// meanwhile until the queue is full, so a slow store slows it instead of filling memory.
type Log struct {
	Turn
	// Flushed signals a commit that nobody waited for, and so a newer view.
	Flushed chan struct{}
	abort   context.CancelFunc

	// committing is held throughout a commit, and comes before mu.
	committing sync.Mutex

	mu    sync.Mutex
	queue []entry
	size  int
	// quietUntil is when the next commit is due. It is zero before a stream's first fragment.
	quietUntil time.Time
	// timer flushes the queue at the time due, which is zero again only once that flush has ended.
	timer *time.Timer
	due   time.Time
	err   error
}

// entry is a command, or else text for a message of a kind or for a call.
type entry struct {
	command Command
	kind    thread.ItemKind
	call    thread.Seq
	text    []byte
}

// NewLog also returns a context that ends if what is queued cannot be committed.
func NewLog(ctx context.Context, turn Turn) (context.Context, *Log) {
	ctx, abort := context.WithCancel(ctx)
	l := &Log{Turn: turn, Flushed: make(chan struct{}, 1), abort: abort}
	l.timer = time.AfterFunc(time.Hour, l.flush)
	l.unschedule()
	return ctx, l
}

// Say queues a fragment of a message or of reasoning.
func (l *Log) Say(kind thread.ItemKind, text string) { l.add(entry{kind: kind}, text, len(text)) }

// Output queues a fragment of a call's output.
func (l *Log) Output(call thread.Seq, text string) { l.add(entry{call: call}, text, len(text)) }

// Later queues a command that holds so many bytes. It waits a moment for those that belong with it.
func (l *Log) Later(size int, command Command) { l.add(entry{command: command}, "", size) }

func (l *Log) add(e entry, text string, size int) {
	if full := l.enqueue(e, text, size); full {
		l.flush()
	}
}

func (l *Log) enqueue(e entry, text string, size int) (full bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil || e.command == nil && text == "" {
		return false
	}
	if n := len(l.queue); n == 0 || e.command != nil || l.queue[n-1].kind != e.kind || l.queue[n-1].call != e.call {
		l.queue = append(l.queue, e)
	}
	if l.quietUntil.IsZero() && e.call != 0 {
		l.quietUntil = time.Now().Add(rest) // A quick command's output then commits with its end.
	}
	last := &l.queue[len(l.queue)-1]
	last.text, l.size = append(last.text, text...), l.size+size
	l.schedule()
	return l.size >= mergeBytes || len(l.queue) >= mergeCommands
}

// schedule sees to a flush of what is queued. It needs mu.
func (l *Log) schedule() {
	if len(l.queue) == 0 {
		return
	}
	now := time.Now()
	wait := max(l.quietUntil.Sub(now), 0)
	if wait == 0 && l.queue[len(l.queue)-1].command != nil {
		wait = commandWait
	}
	if due := now.Add(wait); l.due.IsZero() || due.Before(l.due) {
		l.due = due
		l.timer.Reset(wait)
	}
}

func (l *Log) unschedule() {
	l.timer.Stop()
	l.due = time.Time{}
}

// flush takes from the queue only once the store has got to it. So all that came while the store was busy goes
// along, instead of waiting as long again.
func (l *Log) flush() {
	l.committing.Lock()
	defer l.committing.Unlock()
	l.mu.Lock()
	empty, commands := len(l.queue) == 0, slices.ContainsFunc(l.queue, isCommand)
	if l.mu.Unlock(); empty {
		return
	}
	commit := l.Turn.Advance
	if commands {
		commit = l.Turn.Commit
	}
	taken := sync.OnceValue(func() []entry { return l.take(commands) })
	err := commit(func(step *decide.Step) { apply(step, taken()) })
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.quietUntil = time.Now().Add(rest); err != nil {
		l.err, l.queue = err, nil
		l.abort()
	}
	l.unschedule()
	l.schedule()
	pause.Wake(l.Flushed)
}

func isCommand(e entry) bool { return e.command != nil }

// take empties the queue, or takes the text before its first command.
func (l *Log) take(commands bool) (taken []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first := slices.IndexFunc(l.queue, isCommand); first >= 0 && !commands {
		taken, l.queue = l.queue[:first], l.queue[first:]
	} else {
		taken, l.queue, l.size = l.queue, nil, 0
	}
	return taken
}

func apply(step *decide.Step, entries []entry) {
	for _, e := range entries {
		switch {
		case e.command != nil:
			e.command(step)
		case e.call != 0:
			step.Output(e.call, string(e.text))
		default:
			step.Say(e.kind, string(e.text))
		}
	}
}

// Commit implements [Turn].
func (l *Log) Commit(command Command) error { return l.after(l.Turn.Commit, command) }

// Advance implements [Turn].
func (l *Log) Advance(command Command) error { return l.after(l.Turn.Advance, command) }

func (l *Log) after(commit func(Command) error, command Command) error {
	l.committing.Lock()
	defer l.committing.Unlock()
	l.mu.Lock() // Nothing is queued meanwhile, so what follows this command is a new stream.
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	l.unschedule()
	err := commit(func(step *decide.Step) {
		apply(step, l.queue)
		command(step)
	})
	// A stop refuses the command, and not what was said or done before it.
	if l.quietUntil = (time.Time{}); !errors.Is(err, decide.ErrStopping) {
		l.queue, l.size = nil, 0
	}
	return err
}

// Close commits what is still queued. It returns why some could not be committed, if that is so.
func (l *Log) Close() error {
	l.flush()
	l.abort()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}
