package chat

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// press handles a key. The caller holds the lock.
func (c *chat) press(key tty.Key, now time.Time) {
	warned := c.warned
	c.lastKey, c.flash, c.warned = now, "", false
	field := &c.draft
	if c.asking.hasKeyboard() {
		field = &c.asking.answer
	}
	switch {
	case key.Name == "ctrl+c":
		c.cancel(field, warned)
	case key.Name == "ctrl+d" && field.empty():
		c.quit()
	case key.Name == "esc":
		c.stop()
	case key.Name == "ctrl+o" && c.state.LastCall.ID == "":
		c.flash = "No tool call has ended yet."
	case key.Name == "ctrl+o":
		c.sheet.Aside(follow.Unfold(c.state.LastCall)...)
	case key.Name == "ctrl+l":
		_ = c.screen.Clear() // The next frame meets the same failure.
	case key.Name == "ctrl+z":
		_ = c.screen.Suspend() // Likewise.
	case c.asking.hasKeyboard():
		c.pressAtPrompt(key)
	default:
		c.pressInDraft(key)
	}
}

func (c *chat) pressInDraft(key tty.Key) {
	switch key.Name {
	case "enter":
		if before, ok := strings.CutSuffix(c.draft.before, `\`); ok {
			c.draft.before = before + "\n"
		} else {
			c.submit(false)
		}
	case "ctrl+q":
		c.submit(true)
	case "tab":
		if !c.completeMention() && !c.completeCommand() && c.asking != nil && c.asking.seen {
			c.asking.focused = true
		}
	case "up", "ctrl+p":
		c.history.move(&c.draft, 1)
	case "down", "ctrl+n":
		c.history.move(&c.draft, -1)
	default:
		c.draft.edit(key)
	}
}

// cancel does the least that Ctrl-C could mean: clear, then stop, then leave.
func (c *chat) cancel(field *editor, warned bool) {
	switch {
	case c.leaving, warned:
		c.quit()
	case !field.empty():
		c.history.add(field.text())
		field.set("")
	default:
		c.stop()
		c.warned, c.flash = true, "Ctrl-C again leaves."
	}
}

func (c *chat) submit(queue bool) {
	typed := c.draft.text()
	if strings.TrimSpace(typed) == "" {
		return
	}
	c.draft.set("")
	if c.asking != nil && c.asking.dialog.Step().Picks(typed) != nil {
		// It was meant for a prompt, though perhaps not this one.
		c.flash, c.asking.declined = "That came before the prompt took the keyboard, so it was not sent.", false
		return
	}
	c.remember(typed)
	line, isShell := strings.CutPrefix(typed, "!")
	switch _, _, isCommand := splitCommand(typed); {
	case isCommand:
		c.command(typed, queue)
	case isShell && strings.TrimSpace(line) != "":
		c.act(typed, func(ctx context.Context) error { return c.runShell(ctx, strings.TrimSpace(line)) })
	default:
		c.act(typed, func(ctx context.Context) error { return c.send(ctx, typed, queue) })
	}
}

// send sends a message with the files that it mentions, and the output of the commands before it.
func (c *chat) send(ctx context.Context, typed string, queue bool) error {
	texts, files := c.gather(c.thread(), typed)
	prompt := c.Prompt
	prompt.Files = slices.Concat(prompt.Files, files)
	c.update(func() { prompt.Prompt = follow.Attach(typed, slices.Concat(c.ran, texts)...) })
	if prompt.Prompt != typed {
		prompt.InputSummary = typed
	}
	err := c.deliver(ctx, prompt, queue)
	if err == nil {
		c.update(func() { c.ran = nil })
	}
	return err
}

// deliver steers the active turn if it can, and otherwise starts or queues one. It
// asks the daemon which turn that is, since the events may be behind.
func (c *chat) deliver(ctx context.Context, prompt thread.Prompt, queue bool) error {
	if err := c.Wake(ctx); err != nil {
		return err
	}
	th, err := c.Client.Thread(ctx, c.Thread)
	if err != nil {
		return err
	}
	if !queue && th.LatestTurnID != "" && len(prompt.Images)+len(prompt.Files) == 0 {
		_, err := c.Client.Steer(ctx, th.ID, th.LatestTurnID, thread.Steer{Prompt: prompt.Prompt})
		if code := thread.CodeOf(err); code != thread.CodeTurnNotActive && code != thread.CodeConflict {
			return err
		}
	}
	prompt.Queue = true
	started, err := c.Client.StartTurn(ctx, th.ID, prompt)
	if err == nil {
		c.Prompt.Images, c.Prompt.Files, c.Fresh = nil, nil, false
		c.update(func() { c.state.Thread.LatestTurnID = started.Thread.LatestTurnID })
	}
	return err
}

// stop ends what the person began last: their own command, their side question, the turn that is
// on the screen, or else one that was just sent.
func (c *chat) stop() {
	if c.shell != nil {
		c.shell.stop()
		return
	} else if c.stopAside != nil {
		c.stopAside()
		return
	}
	shown := c.state.Active().ID
	c.act("", func(ctx context.Context) error {
		var id thread.ID
		c.update(func() { id, shown = c.state.Thread.ID, cmp.Or(shown, c.state.Thread.LatestTurnID) })
		if shown == "" {
			return nil
		}
		if _, err := c.Client.Interrupt(ctx, id, shown); thread.CodeOf(err) != thread.CodeTurnNotActive {
			return err
		}
		return nil
	})
}
