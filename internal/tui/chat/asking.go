package chat

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
)

// quiet is how long the keyboard must rest, with a prompt in view, before that
// prompt gets a key. Until then all that is typed goes to the draft.
const quiet = 400 * time.Millisecond

// asking is a request that is being put to the person.
type asking struct {
	dialog *follow.Dialog
	done   chan struct{}
	// shown is when the prompt was first drawn, and seen is set after a quiet
	// spell since then.
	shown time.Time
	seen  bool
	// focused is set while the prompt has the keyboard, and declined once the
	// person has taken it back.
	focused, declined bool

	answer editor
	// marked is the choice under the arrow, counted from 1. None is at first.
	marked int
}

func (a *asking) hasKeyboard() bool { return a != nil && a.focused }

// Ask implements [follow.Person].
func (c *chat) Ask(ctx context.Context, dialog *follow.Dialog) error {
	a := &asking{dialog: dialog, done: make(chan struct{})}
	c.update(func() {
		c.asking = a
		c.sheet.Note(dialog.Step().Intro...)
	})
	select {
	case <-a.done:
		return nil
	case <-ctx.Done():
	}
	c.update(func() {
		if typed := a.answer.text(); c.asking == a && dialog.Step().Picks(typed) == nil {
			c.restore(typed)
		}
		c.asking = nil
	})
	return ctx.Err()
}

// Keep implements [follow.Person].
func (c *chat) Keep(words string) { c.update(func() { c.restore(words) }) }

// offer gives a prompt the keyboard when that is safe, and reports whether it
// is waiting to. It never takes it from a draft: that needs Tab.
func (c *chat) offer(now time.Time) (waiting bool) {
	a := c.asking
	if a == nil || a.focused || a.declined {
		return false
	}
	a.shown = cmp.Or(a.shown, now)
	if now.Sub(a.shown) < quiet || now.Sub(c.lastKey) < quiet {
		return true
	}
	a.seen, a.focused = true, c.draft.empty()
	return false
}

func (c *chat) pressAtPrompt(key tty.Key) {
	a := c.asking
	step := a.dialog.Step()
	switch {
	case key.Name == "tab":
		a.focused, a.declined = false, true
	case key.Name == "enter":
		c.answer(step)
	case key.Name == "down" && len(step.Choices) > 0:
		a.mark(step, a.marked%len(step.Choices)+1)
	case key.Name == "up" && len(step.Choices) > 0:
		a.mark(step, cmp.Or(max(a.marked-1, 0), len(step.Choices)))
	case key.Text == " " && step.Several && a.marked > 0:
		a.toggle(step)
	default:
		a.answer.edit(key)
		a.marked = 0
	}
}

// mark moves the arrow. With one choice to make, that types its key.
func (a *asking) mark(step follow.Step, choice int) {
	if !a.answer.empty() && step.Picks(a.answer.text()) == nil {
		a.answer.cut = a.answer.text()
	}
	if a.marked = choice; !step.Several {
		a.answer.set(step.Choices[choice-1].Key)
	}
}

func (a *asking) toggle(step follow.Step) {
	picks := step.Picks(a.answer.text())
	var keys []string
	for i, choice := range step.Choices {
		if slices.Contains(picks, choice) != (i+1 == a.marked) {
			keys = append(keys, choice.Key)
		}
	}
	a.answer.set(strings.Join(keys, ","))
}

func (c *chat) answer(step follow.Step) {
	a := c.asking
	if a.answer.empty() && a.marked > 0 {
		a.toggle(step)
	}
	typed := a.answer.text()
	if findCommand(typed) != nil {
		a.answer.set("")
		c.command(typed, false)
		return
	}
	if err := a.dialog.Take(typed); err != nil {
		c.flash = err.Error() + "."
		return
	}
	labels := lists.Map(step.Picks(typed), func(choice follow.Choice) string { return choice.Label })
	if said := cmp.Or(strings.Join(labels, ", "), strings.TrimSpace(typed)); said != "" {
		c.sheet.Note(tty.Cyan.Line("  › ").And(tty.Plain, "%s", said))
	}
	a.answer, a.marked = editor{}, 0
	if a.dialog.Done() {
		c.asking = nil
		close(a.done)
		return
	}
	c.sheet.Note(a.dialog.Step().Intro...)
}
