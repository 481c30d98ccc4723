package agent

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// After a commit of fragments, a stream rests for as long as that took, within these bounds. So they are
	// gathered only while the store is busy, or when they come faster than anyone reads.
	leastRest, mostRest = 4 * time.Millisecond, 25 * time.Millisecond
	// What is queued goes without a rest once it has these sizes.
	mergeBytes    = 16 << 10
	mergeCommands = 1024
	// commandWait is how long a command waits for those that belong with it.
	commandWait = 10 * time.Millisecond
)

// Log is a turn that also takes a stream, and lets a burst share its commits. A reply's first
// fragment goes at once, and any commit takes along what was queued before it. Nothing can be
// queued while a commit is under way, so a slow store slows the source instead of filling memory.
type Log struct {
	Turn
	// Flushed signals a commit that nobody waited for, and so a newer view.
	Flushed chan struct{}
	abort   context.CancelFunc

	mu    sync.Mutex
	queue []entry
	size  int
	// quietUntil is when the next commit is due. It is zero before a stream's first fragment.
	quietUntil time.Time
	timer      *time.Timer
	err        error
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
	return ctx, &Log{Turn: turn, Flushed: make(chan struct{}, 1), abort: abort}
}

// Say queues a fragment of a message or of reasoning.
func (l *Log) Say(kind thread.ItemKind, text string) { l.add(entry{kind: kind}, text, len(text)) }

// Output queues a fragment of a call's output.
func (l *Log) Output(call thread.Seq, text string) { l.add(entry{call: call}, text, len(text)) }

// Later queues a command that holds so many bytes. It waits a moment for those that belong with it.
func (l *Log) Later(size int, command Command) { l.add(entry{command: command}, "", size) }

func (l *Log) add(e entry, text string, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil || e.command == nil && text == "" {
		return
	}
	if n := len(l.queue); n == 0 || e.command != nil || l.queue[n-1].kind != e.kind || l.queue[n-1].call != e.call {
		l.queue = append(l.queue, e)
	}
	if l.quietUntil.IsZero() && e.call != 0 {
		l.quietUntil = time.Now().Add(leastRest) // A quick command's output then commits with its end.
	}
	last, wait := &l.queue[len(l.queue)-1], time.Until(l.quietUntil)
	last.text, l.size = append(last.text, text...), l.size+size
	if wait <= 0 && e.command == nil || l.size >= mergeBytes || len(l.queue) >= mergeCommands {
		l.flush()
	} else if l.timer == nil {
		l.timer = time.AfterFunc(cmp.Or(max(wait, 0), commandWait), func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.flush()
			pause.Wake(l.Flushed)
		})
	}
}

func (l *Log) flush() {
	if len(l.queue) == 0 {
		return
	}
	commit, began := l.Turn.Advance, time.Now()
	for _, e := range l.queue {
		if e.command != nil {
			commit = l.Turn.Commit
		}
	}
	if l.err = commit(l.take(Nothing)); l.err != nil {
		l.abort()
	}
	l.quietUntil = time.Now().Add(min(max(time.Since(began), leastRest), mostRest))
}

// take empties the queue into a command that ends with last.
func (l *Log) take(last Command) Command {
	if l.timer != nil {
		l.timer.Stop()
	}
	queue := l.queue
	l.queue, l.size, l.timer, l.quietUntil = nil, 0, nil, time.Time{}
	return func(step *decide.Step) {
		for _, e := range queue {
			switch {
			case e.command != nil:
				e.command(step)
			case e.call != 0:
				step.Output(e.call, string(e.text))
			default:
				step.Say(e.kind, string(e.text))
			}
		}
		last(step)
	}
}

// Commit implements [Turn].
func (l *Log) Commit(command Command) error { return l.after(l.Turn.Commit, command) }

// Advance implements [Turn].
func (l *Log) Advance(command Command) error { return l.after(l.Turn.Advance, command) }

func (l *Log) after(commit func(Command) error, command Command) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	queue := l.queue
	err := commit(l.take(command))
	if errors.Is(err, decide.ErrStopping) {
		l.queue = queue // A stop refuses the command, and not what was said or done before it.
	}
	return err
}

// Close commits what is still queued. It returns why some could not be committed, if that is so.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
	l.abort()
	return l.err
}
