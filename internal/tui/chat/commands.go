package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// command is a slash command. The worker runs it, unless it is the repository's.
type command struct {
	name, takes, help string
	run               func(c *chat, ctx context.Context, argument string) error
}

func commands() []command {
	return []command{
		{"help", "", "list the commands and the keys", (*chat).help},
		{"mode", "MODE", "agent, plan, operate or yolo", set("Mode", "mode")},
		{"posture", "POSTURE", "ask, auto_review or full_access", set("Posture", "permission_posture")},
		{"model", "[PROVIDER] MODEL", "change the model", set("Model", "model")},
		{"effort", "LEVEL", "change how hard the model reasons", set("Effort", "reasoning_effort")},
		{"title", "[TEXT]", "name the thread", set("Title", "title")},
		{"image", "FILE", "attach an image to the next prompt", (*chat).attachImage},
		{"drop", "", "attach no image or output after all", (*chat).dropAttached},
		{"btw", "QUESTION", "ask on the side; the thread is not told", (*chat).askAside},
		{"diff", "[last]", "show what the thread, or its last turn, changed", (*chat).showDiff},
		{"todo", "", "show the agent's to-do list", (*chat).showTodos},
		{"queue", "TEXT", "send after this turn, as Ctrl-Q does", (*chat).enqueue},
		{"unqueue", "", "take back the last queued prompt", (*chat).unqueue},
		{"wake", "[[PROVIDER] MODEL]", "end the turn's wait, or move it to a model", (*chat).wakeTurn},
		{"compact", "[FOCUS]", "replace the history with a summary", (*chat).compact},
		{"fork", "", "go on in a copy of this thread", (*chat).fork},
		{"undo", "[N] [files]", "drop the last N prompts; files: their edits too", (*chat).undo},
		{"retry", "[PROMPT]", "run the last prompt again, in a fork", (*chat).retry},
		{"new", "", "start a thread with these settings", (*chat).startNew},
		{"quit", "", "leave; a running turn goes on", (*chat).leaveNow},
	}
}

// commandName is a word. A repository's may have parts, as in review:security or fix-issue.
var commandName = text.Lazy(`^(\pL[\pL\pN:_-]*)?$`)

// splitCommand lets a message start with a path, such as /etc/hosts.
func splitCommand(typed string) (name, argument string, isCommand bool) {
	rest, slashed := strings.CutPrefix(typed, "/")
	after := strings.TrimLeftFunc(rest, isNotSpace)
	name = strings.TrimSuffix(rest, after)
	return name, strings.TrimSpace(after), slashed && commandName().MatchString(name)
}

func findIn(list []command, name string) *command {
	if i := slices.IndexFunc(list, func(cmd command) bool { return strings.EqualFold(cmd.name, name) }); i >= 0 {
		return &list[i]
	}
	return nil
}

// findCommand finds one of the chat's own.
func findCommand(typed string) *command {
	if name, _, isCommand := splitCommand(typed); isCommand {
		return findIn(commands(), name)
	}
	return nil
}

// suggestions lists the commands that a draft may become.
func (c *chat) suggestions(typed string) []command {
	name, _, isCommand := splitCommand(typed)
	if !isCommand {
		return nil
	}
	return slices.DeleteFunc(append(commands(), c.own...), func(cmd command) bool {
		return cmd.name != name && !strings.HasPrefix("/"+cmd.name, typed)
	})
}

func (c *chat) command(typed string, queue bool) {
	_, argument, _ := splitCommand(typed)
	switch cmd := findCommand(typed); {
	case cmd == nil:
		c.act(typed, func(ctx context.Context) error { return c.sendCommand(ctx, typed, queue) })
	case argument == "" && cmd.takes != "" && !strings.HasSuffix(cmd.takes, "]"):
		c.restore("/" + cmd.name + " ")
	case argument != "" && cmd.takes == "":
		c.restore(typed)
		c.flash = fmt.Sprintf("/%s takes nothing after it.", cmd.name)
	default:
		c.act(typed, func(ctx context.Context) error { return cmd.run(c, ctx, argument) })
	}
}

// sendCommand sends one of the repository's as it is, for the daemon to expand. Anything attached
// to it would become its arguments.
func (c *chat) sendCommand(ctx context.Context, typed string, queue bool) error {
	if err := c.Wake(ctx); err != nil {
		return err
	}
	c.loadCommands(ctx)
	name, _, _ := splitCommand(typed)
	var cmd *command
	c.update(func() {
		if cmd = findIn(c.own, name); cmd == nil {
			c.restore(typed)
			c.flash = fmt.Sprintf("There is no /%s: see /help. To send it as a message, start with a space.", name)
		}
	})
	if cmd == nil {
		return nil
	}
	prompt := c.Prompt
	prompt.Prompt = "/" + cmd.name + typed[1+len(name):]
	return c.deliver(ctx, prompt, queue)
}

func commandLines(list []command) []tty.Line {
	var table tty.Table
	for _, cmd := range list {
		table.Add(tty.Cyan.Line("  /%s", cmd.name).And(tty.Dim, " %s", cmd.takes), tty.Plain.Text(cmd.help))
	}
	return table.Lines()
}

func (c *chat) help(ctx context.Context, _ string) error {
	var table tty.Table
	for _, key := range [][2]string{
		{"Enter", "send, or steer the running turn"},
		{"Ctrl-Q", "send after the running turn"},
		{`Ctrl-J, \ Enter`, "start a new line"},
		{"@FILE", "attach a file, a directory or an image"},
		{"!COMMAND", "run it yourself, and tell the model"},
		{"↑ ↓", "recall what you sent"},
		{"Tab", "complete, or move between a prompt and your draft"},
		{"Ctrl-O", "show the last call's whole output"},
		{"Esc", "stop the turn"},
		{"Ctrl-C", "clear the draft, or stop the turn"},
		{"Ctrl-D", "leave; a running turn goes on"},
	} {
		table.Add(tty.Cyan.Line("  %s", key[0]), tty.Plain.Text(key[1]))
	}
	c.Aside(slices.Concat(commandLines(commands()), []tty.Line{nil}, table.Lines())...)
	c.loadCommands(ctx)
	c.update(func() {
		if len(c.own) > 0 {
			c.sheet.Aside(append([]tty.Line{tty.Dim.Line("  Your commands and skills:")}, commandLines(c.own)...)...)
		}
	})
	return nil
}

func (c *chat) leaveNow(context.Context, string) error {
	c.leave()
	return nil
}

// set is the command that changes one of the thread's settings, and says what it has become.
func set(label, name string) func(*chat, context.Context, string) error {
	return func(c *chat, ctx context.Context, value string) error {
		var patch thread.Patch
		if provider, model, both := strings.Cut(value, " "); both && name == "model" {
			patch.ModelProvider, value = &provider, strings.TrimSpace(model)
		}
		s := setting.All[slices.IndexFunc(setting.All, func(s setting.Setting) bool { return s.Name == name })]
		if err := s.Set(&patch, value); err != nil {
			return err
		}
		th, err := c.Client.UpdateThread(ctx, c.Thread, patch)
		if err == nil {
			c.Aside(tty.Dim.Line("• %s: %s", label, cmp.Or(s.Text(th), "none")))
		}
		if err == nil && (name == "mode" || name == "permission_posture") {
			c.Aside(tty.Dim.Line("  %s", setting.AllowsOn(th)))
		}
		return err
	}
}

func (c *chat) attachImage(_ context.Context, path string) error {
	image, err := c.ReadImage(path)
	if err == nil {
		c.Prompt.Images = append(c.Prompt.Images, image)
		c.Aside(tty.Dim.Line("• %s goes with your next prompt.", path))
	}
	return err
}

func (c *chat) enqueue(ctx context.Context, typed string) error { return c.send(ctx, typed, true) }

func (c *chat) unqueue(ctx context.Context, _ string) error {
	snapshot, err := c.recent(ctx, c.Thread)
	if err != nil {
		return err
	}
	for _, turn := range slices.Backward(snapshot.Turns) {
		if turn.Status == thread.Queued {
			stopped, err := c.Client.Withdraw(ctx, turn.ThreadID, turn.ID)
			for _, withdrawn := range stopped.Withdrawn {
				typed, _ := follow.Detach(withdrawn.Prompt)
				c.Keep(asMessage(typed))
			}
			return err
		}
	}
	c.Aside(tty.Dim.Line("• Nothing is queued."))
	return nil
}

// wakeTurn leaves it to the live rows to show what comes of it.
func (c *chat) wakeTurn(ctx context.Context, to string) error {
	wake := thread.Wake{Model: to}
	if provider, model, both := strings.Cut(to, " "); both {
		wake = thread.Wake{ModelProvider: provider, Model: strings.TrimSpace(model)}
	}
	var turn thread.Turn
	if c.update(func() { turn = c.state.Active() }); turn.ID == "" || to == "" && turn.Phase != thread.PhaseWaiting {
		c.Aside(tty.Dim.Line("• No turn is waiting."))
		return nil
	}
	turn, err := c.Client.Wake(ctx, c.Thread, turn.ID, wake)
	if len(turn.WaitingFor) > 0 && turn.WaitingFor[0].RequestID != "" {
		c.Aside(tty.Dim.Line("• The turn still waits %s.", follow.Awaited(turn.WaitingFor[:1])))
	}
	return err
}

func (c *chat) compact(ctx context.Context, keep string) error {
	_, err := c.Client.Compact(ctx, c.Thread, thread.Compact{Reason: keep})
	if thread.CodeOf(err) == thread.CodeActiveTurn {
		return errors.New("a turn is running: wait for it, or stop it with Esc")
	}
	return err
}

// The commands that move to another thread. The one that is left stays as it is.

func (c *chat) fork(ctx context.Context, _ string) error {
	fork, err := c.Client.Fork(ctx, c.Thread)
	if err != nil {
		return err
	}
	return c.open(ctx, opening{id: fork.ID, how: "This is a fork, with all the finished turns."})
}

func (c *chat) undo(ctx context.Context, argument string) error {
	var undo thread.Undo
	for word := range strings.FieldsSeq(argument) {
		switch prompts, err := strconv.Atoi(word); {
		case word == "files":
			undo.RestoreFiles = true
		case err == nil && prompts > 0:
			undo.Depth = prompts - 1
		default:
			return fmt.Errorf(`/undo takes a number of prompts and the word "files", not %q`, word)
		}
	}
	undone, err := c.Client.Undo(ctx, c.Thread, undo)
	if err != nil {
		return err
	}
	c.Note(follow.Restored(undone)...)
	const how = "This is a fork, from before the prompt that is now your draft."
	if err = c.open(ctx, opening{id: undone.Thread.ID, turns: 1, how: how}); err == nil {
		typed, attached := follow.Detach(undone.OriginalUserText)
		c.Keep(asMessage(typed))
		// Files are read again when the draft is sent, but the commands are not run again.
		isFile := func(a follow.Attachment) bool { return !strings.HasPrefix(a.Name, ranLead) }
		c.update(func() { c.ran = append(slices.DeleteFunc(attached, isFile), c.ran...) })
	}
	return err
}

// retry is sent as any prompt of this chat is. What that leaves unsaid, the daemon takes from the dropped turn.
func (c *chat) retry(ctx context.Context, prompt string) error {
	retry := thread.Retry{Prompt: prompt, OutputSchema: c.Prompt.OutputSchema, Budget: c.Prompt.Budget}
	retried, err := c.Client.Retry(ctx, c.Thread, retry)
	if err != nil {
		return err
	}
	const how = "This is a fork, which tries the last prompt again."
	return c.open(ctx, opening{id: retried.Thread.ID, turns: 1, how: how})
}

func (c *chat) startNew(ctx context.Context, _ string) error {
	if err := c.Wake(ctx); err != nil {
		return err
	}
	var settings thread.Patch
	c.update(func() { settings = setting.Like(c.state.Thread) })
	settings.Env = c.Prompt.Env
	created, err := c.Client.CreateThread(ctx, thread.Draft{Patch: settings})
	if err != nil {
		return err
	}
	return c.open(ctx, opening{id: created.ID, fresh: true, how: "This is a new thread."})
}
