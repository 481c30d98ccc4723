// Package chat is a conversation at a terminal. What is finished goes to the
// terminal's own scrollback, and only the last rows are redrawn.
//
// Three things run at once: the loop that reads keys and draws, a follower of
// the thread's events, and a worker that makes the person's calls in order. They
// share one lock, and none holds it while it waits for the daemon.
package chat

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	tick       = 100 * time.Millisecond
	maxActions = 64
)

// Config says what to talk to.
type Config struct {
	Client   *client.Client
	Terminal *tty.Terminal
	Thread   thread.ID
	// Fresh says that the thread was made for this chat, which deletes it if it
	// stays unused.
	Fresh bool
	// Prompt holds what each prompt is sent with.
	Prompt thread.Prompt
	// Wake starts the daemon if it was stopped and is ours to start.
	Wake func(context.Context) error
	// ReadImage turns a file's name into what a prompt takes.
	ReadImage func(source string) (string, error)
	Desk      Desk
	// Cost words what a thread has spent.
	Cost func(thread.UsageTotals) string
	// Resume returns the command that leads back to a thread.
	Resume func(thread.ID) string
}

// action is a call that the person asked for.
type action struct {
	do func(context.Context) error
	// typed goes back to the draft if the call fails.
	typed string
}

type chat struct {
	Config
	actions chan action
	// changed asks for a frame, spent for the cost, and leave ends the loop.
	changed, spent chan struct{}
	leave          func()
	// unfollow, if set, ends the following of the thread. The worker owns it, and the Config.
	unfollow func()
	// forgetful, which the worker owns too, says that the history could not be saved.
	forgetful bool
	// background is what goes on beside the worker, until the loop ends.
	background sync.WaitGroup

	mu      sync.Mutex
	screen  *tty.Screen
	sheet   follow.Sheet
	state   state
	draft   editor
	history history
	asking  *asking
	files   fileIndex
	// own are the repository's commands.
	own []command
	// shell is the person's command that is running, and ran are those that the model has yet to hear of.
	shell *shell
	ran   []follow.Attachment
	// behind is what was typed for each of the actions.
	behind []string
	// stopAside is set while a side question has no answer.
	stopAside func()
	// flash stands in for the status line until the next key.
	flash   string
	lastKey time.Time
	// warned is set by a Ctrl-C that had nothing to stop, and leaving by the order to leave.
	warned, leaving bool
}

// Run talks until the person leaves. A turn that is running then goes on.
func Run(ctx context.Context, cfg Config) (err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	c := newChat(cfg)
	c.history.entries = cfg.Desk.History()
	ctx, c.leave = context.WithCancel(ctx)
	if c.screen, err = cfg.Terminal.OpenScreen(c.Aside); err != nil {
		return err
	}
	var worker errgroup.Group
	worker.Go(func() error { return c.work(ctx) })
	err = c.loop(ctx)
	err = cmp.Or(worker.Wait(), err)
	c.background.Wait()
	c.update(func() {
		c.farewell()
		err = cmp.Or(err, c.screen.Draw(tty.Frame{Done: c.sheet.Done}), c.screen.Close())
	})
	return err
}

func newChat(cfg Config) *chat {
	return &chat{
		Config: cfg, sheet: follow.Sheet{Width: cfg.Terminal.Columns},
		actions: make(chan action, maxActions), changed: make(chan struct{}, 1), spent: make(chan struct{}, 1),
	}
}

// update changes what is shown.
func (c *chat) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	pause.Wake(c.changed)
}

func (c *chat) loop(ctx context.Context) error {
	defer c.leave()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	keys := c.screen.Keys(ctx)
	for {
		next, err := c.draw(time.Now())
		if err != nil {
			return err
		}
		select {
		case key, ok := <-keys:
			if !ok {
				return nil
			}
			c.mu.Lock()
			// The keys that came together share a frame.
			c.press(key, time.Now())
			for range len(keys) {
				c.press(<-keys, time.Now())
			}
			c.listFiles(ctx, time.Now())
			c.mu.Unlock()
		case <-c.changed:
		case <-resized:
		case <-next:
		case <-ctx.Done():
			return nil
		}
	}
}

// draw returns a channel that fires when time alone will have changed the frame.
func (c *chat) draw(now time.Time) (next <-chan time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.offer(now) || c.shell != nil || c.asking == nil && c.state.busy() && len(c.state.parked()) == 0 {
		next = time.After(tick)
	}
	columns, rows := c.screen.Size()
	frame := c.frame(now, columns, rows)
	frame.Done, frame.Undone, c.sheet.Done, c.sheet.Undone = c.sheet.Done, c.sheet.Undone, nil, 0
	return next, c.screen.Draw(frame)
}

// act has the worker make a call, after those before it.
func (c *chat) act(typed string, do func(context.Context) error) {
	select {
	case c.actions <- action{do, typed}:
		c.behind = append(c.behind, typed)
	default:
		c.restore(typed)
		c.flash = "The daemon has yet to take what you sent before."
	}
}

// work fails only if the first thread cannot be opened.
func (c *chat) work(ctx context.Context) error {
	defer c.leave()
	defer c.closeThread()
	if err := c.open(ctx, opening{id: c.Thread, turns: recapTurns, fresh: c.Fresh}); err != nil && ctx.Err() == nil {
		return err
	}
	for ctx.Err() == nil {
		select {
		case next := <-c.actions:
			c.update(func() { c.behind = c.behind[1:] })
			if err := next.do(ctx); err != nil {
				c.update(func() {
					c.restore(next.typed)
					c.sheet.Aside(tty.Red.Line("• %v", err))
				})
			}
		case <-ctx.Done():
		}
	}
	return nil
}

// restore puts text back in the draft, after anything that was typed since.
func (c *chat) restore(typed string) {
	if typed != "" && c.draft.text() != "" {
		typed = "\n" + typed
	}
	c.draft.set(c.draft.text() + typed)
}

// quit lets the calls that are waiting go first, unless it is asked for again.
func (c *chat) quit() {
	if c.leaving {
		c.leave()
	} else if c.shell != nil {
		c.shell.stop()
	}
	c.leaving, c.flash = true, "Leaving once the daemon has answered. Ctrl-C leaves now."
	c.act("", func(ctx context.Context) error { return c.leaveNow(ctx, "") })
}

func (c *chat) farewell() {
	c.sheet.Print()
	for len(c.actions) > 0 {
		c.restore((<-c.actions).typed)
	}
	if unsent := c.draft.text(); unsent != "" {
		// It is left unwrapped, to be copied.
		c.sheet.Done = append(c.sheet.Done, nil, tty.Dim.Line("Not sent: ").And(tty.Plain, "%s", unsent))
	}
	c.sayWayBack()
}

func (c *chat) sayWayBack() {
	switch th := c.state.Thread; {
	case c.state.busy():
		c.sheet.Aside(tty.Dim.Line("The turn goes on. To come back: %s", c.Resume(th.ID)))
	case th.LatestTurnID != "":
		c.sheet.Aside(tty.Dim.Line("To continue: %s", c.Resume(th.ID)))
	}
}

// The methods that make a chat the follower's page.

func (*chat) Live() bool                { return true }
func (c *chat) Stream(fragment string)  { c.update(func() { c.sheet.Stream(fragment) }) }
func (c *chat) Retract()                { c.update(c.sheet.Retract) }
func (c *chat) Print(lines ...tty.Line) { c.update(func() { c.sheet.Print(lines...) }) }
func (c *chat) Note(lines ...tty.Line)  { c.update(func() { c.sheet.Note(lines...) }) }
func (c *chat) Aside(lines ...tty.Line) { c.update(func() { c.sheet.Aside(lines...) }) }
