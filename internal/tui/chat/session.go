package chat

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	recapTurns     = 20
	reconnectDelay = time.Second
	tidyTimeout    = 2 * time.Second
)

type opening struct {
	id thread.ID
	// turns is how many to show again.
	turns int
	fresh bool
	// how says where the thread came from, if that is news.
	how string
}

// open leaves the current thread for another.
func (c *chat) open(ctx context.Context, to opening) error {
	snapshot, err := c.recent(ctx, to.id)
	if err != nil {
		return err
	}
	c.closeThread()
	c.update(func() {
		c.sheet.Print()
		c.sayWayBack()
		c.state, c.files = state{Live: follow.NewLive(snapshot)}, fileIndex{}
		th := snapshot.Thread
		banner := []tty.Line{tty.Bold.Line("holdfast").And(tty.Dim, "  %s  %s", th.ID, th.Workspace)}
		hidden := max(len(snapshot.Turns)-to.turns, 0)
		if to.how != "" {
			banner = append(banner, tty.Dim.Text(to.how))
		} else if hidden > 0 {
			banner = append(banner, nil, tty.Dim.Text("Earlier turns are left out here. holdfast show has them all."))
		}
		c.sheet.Aside(banner...)
		snapshot.Turns = snapshot.Turns[hidden:]
		c.history.seed(snapshot.Items)
	})

	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	c.Thread, c.Fresh, c.unfollow = to.id, to.fresh, func() {
		stop()
		running.Wait()
	}
	follower := follow.New(follow.Config{
		Client: c.Client, Terminal: c.Terminal, Thread: to.id, Page: c, Person: c, Observe: c.observe,
	})
	follower.Recap(snapshot)
	running.Go(func() { c.follow(ctx, follower) })
	running.Go(func() { c.watchCost(ctx) })
	running.Go(func() { c.loadCommands(ctx) })
	return nil
}

// recent returns the last turns, and reaches past a long queue to the active one.
func (c *chat) recent(ctx context.Context, id thread.ID) (thread.Snapshot, error) {
	for turns := recapTurns + 1; ; turns *= 2 {
		snapshot, err := c.Client.Snapshot(ctx, id, client.Window{Turns: turns})
		isLatest := func(turn thread.Turn) bool { return turn.ID == snapshot.Thread.LatestTurnID }
		if err != nil || len(snapshot.Turns) < turns || slices.ContainsFunc(snapshot.Turns, isLatest) {
			return snapshot, err
		}
	}
}

// closeThread stops following, and deletes a thread that was made for nothing.
func (c *chat) closeThread() {
	if c.unfollow == nil {
		return
	}
	if c.unfollow(); !c.Fresh {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), tidyTimeout)
	defer cancel()
	if th, err := c.Client.Thread(ctx, c.Thread); err == nil && th.LatestTurnID == "" {
		_ = c.Client.DeleteThread(ctx, c.Thread) // An empty thread that stays does no harm.
	}
}

// follow outlasts a daemon that is away for longer than the client waits.
func (c *chat) follow(ctx context.Context, follower *follow.Follower) {
	for {
		_, err := follower.Run(ctx)
		if ctx.Err() != nil {
			return
		} else if thread.CodeOf(err) == thread.CodeNotFound {
			c.update(c.noteDeletion)
			return
		}
		c.update(func() {
			c.state.offline = true
			c.sheet.Aside(tty.Yellow.Line("• Disconnected: %v. Your draft is kept.", err))
		})
		for err != nil && thread.CodeOf(err) != thread.CodeNotFound {
			if !pause.For(ctx, reconnectDelay) {
				return
			}
			_, err = c.Client.Thread(ctx, follower.Thread)
		}
		c.update(func() {
			c.state.offline = false
			c.sheet.Aside(tty.Dim.Line("• Connected again."))
		})
	}
}

func (c *chat) observe(event thread.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.state.Apply(event) // The follower passes on only what fits the same snapshot.
	// Of the deltas, the live rows show only a command's, so the others need no frame.
	if delta, ok := event.Payload.(*thread.DeltaPayload); !ok || delta.Kind == thread.KindCommand {
		pause.Wake(c.changed)
	}
	switch event.Name {
	case thread.ThreadDeleted:
		c.noteDeletion()
	case thread.ItemCompleted, thread.ApprovalRequired, thread.AgentProgress, thread.TurnCompleted:
		c.noteSpending()
	}
}

func (c *chat) noteSpending() { pause.Wake(c.spent) }

func (c *chat) noteDeletion() {
	if !c.state.deleted {
		c.state.Thread.LatestTurnID = ""
		c.state = state{Live: follow.NewLive(thread.Snapshot{Thread: c.state.Thread}), deleted: true}
		c.sheet.Aside(tty.Yellow.Line("• This thread has been deleted. /new starts another."))
	}
}

// watchCost keeps the thread's cost fresh, with one call at a time.
func (c *chat) watchCost(ctx context.Context) {
	query := thread.UsageQuery{Thread: c.Thread, GroupBy: thread.ByThread}
	for ctx.Err() == nil {
		// On a failure the old figure stays, and the follower tells of the cause.
		if report, err := c.Client.Usage(ctx, query); err == nil {
			c.update(func() { c.state.cost = c.Cost(report.Totals) })
		}
		select {
		case <-c.spent:
			pause.For(ctx, tick)
		case <-ctx.Done():
		}
	}
}
