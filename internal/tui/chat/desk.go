package chat

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// maxAttachments bounds both the files of a message and the commands that wait for one.
	maxAttachments = 20
	maxShownLines  = 40
	// maxMentions is how many are looked up, since a paste may be full of them.
	maxMentions = 200
	ranLead     = "I ran: "
)

// Desk is what a chat does on the person's own machine, in a thread's workspace.
type Desk interface {
	// Files lists the paths that a mention may be completed to. A directory's ends in a slash.
	Files(context.Context, thread.Thread) []string
	// Open reads what a mention names. It returns nothing, and no error, if there is no such file.
	Open(th thread.Thread, mention string) (Mentioned, error)
	// Run runs the person's command, passes its output to show as it comes, and returns what the model
	// may know of that, with how it ended if that was not well.
	Run(ctx context.Context, th thread.Thread, command string, show func(string)) (output, failure string)
	// History returns what earlier chats in this directory have sent, oldest first, and Remember adds to it.
	History() []string
	Remember(ctx context.Context, to thread.ID, typed string) error
}

// Mentioned is a text, or else an image or a PDF as a data URL.
type Mentioned struct {
	follow.Attachment
	URL string
}

// mention is an @ that begins a word, with a path that is in quotes if it has a space.
var mention = text.Lazy(`(?:^|[\s(])@(?:"([^"\n]+)"|(\S+))`)

// thread is the one on the screen.
func (c *chat) thread() thread.Thread {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.Thread
}

// gather reads the files that a message mentions. It says which it leaves out, and why.
func (c *chat) gather(th thread.Thread, typed string) (texts []follow.Attachment, files []thread.Attachment) {
	var names []string
	for _, match := range mention().FindAllStringSubmatch(typed, maxMentions) {
		switch file, err := c.Desk.Open(th, match[1]+match[2]); {
		case err != nil:
			c.Aside(tty.Yellow.Line("• Not attached: %v", err))
		case file.Name == "" || slices.Contains(names, file.Name):
		case len(names) == maxAttachments:
			c.Aside(tty.Yellow.Line("• Not attached: %s and the rest, as the limit is %d", file.Name, maxAttachments))
			return texts, files
		case file.URL != "":
			names = append(names, file.Name)
			files = append(files, thread.Attachment{File: thread.File{Name: file.Name}, URL: file.URL})
		default:
			names, texts = append(names, file.Name), append(texts, file.Attachment)
		}
	}
	return texts, files
}

// shell is a command of the person's that is running.
type shell struct {
	command string
	began   time.Time
	// tail is the end of its output.
	tail string
	stop func()
}

// asMessage keeps a prompt that comes back from the thread, where anyone may have sent it, from running as a command.
func asMessage(prompt string) string {
	if strings.HasPrefix(prompt, "!") {
		return " " + prompt
	}
	return prompt
}

// runShell holds the worker, so that a message which is sent meanwhile waits for the output.
func (c *chat) runShell(ctx context.Context, command string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running := &shell{command: command, began: time.Now(), stop: stop}
	c.update(func() { c.shell = running })
	output, failure := c.Desk.Run(ctx, c.thread(), command, func(more string) {
		c.update(func() {
			running.tail += more
			running.tail = running.tail[max(len(running.tail)-maxOutputBytes, 0):]
		})
	})
	lines := append([]tty.Line{tty.Bold.With(tty.Yellow).Line("! ").And(tty.Bold, "%s", follow.OneLine(command))},
		lastLines(output)...)
	if failure != "" {
		lines, output = append(lines, tty.Red.Line("    %s", failure)), strings.TrimSpace(output+"\n["+failure+"]")
	}
	ran := follow.Attachment{Name: ranLead + command, Text: output}
	c.update(func() {
		c.shell, c.ran = nil, append(c.ran[max(len(c.ran)+1-maxAttachments, 0):], ran)
		c.sheet.Aside(lines...)
	})
	return nil
}

func lastLines(output string) (lines []tty.Line) {
	all := slices.Collect(strings.Lines(output))
	if hidden := len(all) - maxShownLines; hidden > 1 {
		all, lines = all[hidden:], []tty.Line{tty.Dim.Line("    ... %d earlier lines", hidden)}
	}
	for _, line := range all {
		lines = append(lines, tty.Plain.Line("    %s", strings.TrimSuffix(line, "\n")))
	}
	return lines
}

// dropAttached takes back what would go with the next message.
func (c *chat) dropAttached(context.Context, string) error {
	c.Prompt.Images, c.Prompt.Files = nil, nil
	c.update(func() {
		c.ran = nil
		c.sheet.Aside(tty.Dim.Line("• Nothing goes with your next message."))
	})
	return nil
}

func (f *layout) shell(s *shell, behind []string, now time.Time) {
	f.working("! "+follow.OneLine(s.command), s.tail, now.Sub(s.began))
	var rows []tty.Line
	for _, typed := range behind {
		if typed != "" {
			rows = append(rows, tty.Dim.Line("  After that: %s", follow.OneLine(typed)))
		}
	}
	f.add(follow.Head(rows, maxQueueRows, "")...)
}

func (f *layout) attached(ran []follow.Attachment) {
	if len(ran) > 0 {
		f.add(tty.Dim.Line("  The output of %s goes with your next message · /drop", text.Count(len(ran), "command")))
	}
}

// remember puts what was sent in the history of this chat and, after the calls before it, of later ones.
func (c *chat) remember(typed string) {
	c.history.add(typed)
	c.act("", func(ctx context.Context) error {
		if err := c.Desk.Remember(ctx, c.Thread, typed); err != nil && !c.forgetful {
			c.forgetful = true
			c.Aside(tty.Yellow.Line("• The history is not being saved: %v", err))
		}
		return nil
	})
}
