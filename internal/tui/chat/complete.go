package chat

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
)

const (
	maxFileRows = 8
	// staleAfter is when the list of files is made again, if it is wanted.
	staleAfter = 5 * time.Second
)

// openMention is one that the cursor is still in.
var openMention = text.Lazy(`(?:^|[\s(])@("[^"\n]*|[^\s"]*)$`)

// fileIndex is the workspace's files, for completion.
type fileIndex struct {
	paths []string
	// listed is when they were, and listing says that this is being done again.
	listed  time.Time
	listing bool
}

// mentioning returns what is typed of a mention, after its @.
func (e *editor) mentioning() (typed string, open bool) {
	before, _ := e.near()
	if match := openMention().FindStringSubmatch(before); match != nil {
		return match[1], true
	}
	return "", false
}

// listFiles keeps the index fresh while a mention is being typed. The caller holds the lock.
func (c *chat) listFiles(ctx context.Context, now time.Time) {
	if _, open := c.draft.mentioning(); !open || c.files.listing || now.Sub(c.files.listed) < staleAfter {
		return
	}
	c.files.listing = true
	th := c.state.Thread
	c.background.Go(func() {
		paths := c.Desk.Files(ctx, th)
		c.update(func() { c.files = fileIndex{paths: paths, listed: time.Now()} })
	})
}

// matches lists the paths that a mention may become, best first: those that it begins, as in a shell,
// then those whose name it begins, then those that hold it anywhere.
func (x *fileIndex) matches(typed string) []string {
	typed = strings.TrimPrefix(typed, `"`)
	lower := strings.ToLower(typed)
	var begun, named, holding []string
	for _, file := range x.paths {
		rest, begins := strings.CutPrefix(file, typed)
		switch folded := strings.ToLower(file); {
		case begins && (rest != "" || !strings.HasSuffix(file, "/")):
			if !strings.Contains(strings.TrimSuffix(rest, "/"), "/") {
				begun = append(begun, file)
			}
		case begins || !strings.Contains(folded, lower):
		case strings.HasPrefix(path.Base(folded), lower):
			named = append(named, file)
		default:
			holding = append(holding, file)
		}
	}
	return slices.Concat(begun, named, holding)
}

// completeMention extends a path as far as is certain, or else to its best match.
func (c *chat) completeMention() bool {
	typed, open := c.draft.mentioning()
	if !open {
		return false
	}
	found, bare := c.files.matches(typed), strings.TrimPrefix(typed, `"`)
	if len(found) == 0 {
		return false
	}
	whole := found[0]
	done := commonStart(slices.DeleteFunc(found, func(file string) bool { return !strings.HasPrefix(file, bare) }))
	if len(done) <= len(bare) {
		done = whole
	}
	quote, end := "", ""
	if strings.Contains(done, " ") {
		quote = `"`
	}
	if done == whole && !strings.HasSuffix(done, "/") {
		end = quote + " "
	}
	c.draft.before = strings.TrimSuffix(c.draft.before, typed) + quote + done + end
	return true
}

// completeCommand extends a command's name as far as is certain.
func (c *chat) completeCommand() bool {
	typed := c.draft.text()
	var names []string
	for _, cmd := range c.suggestions(typed) {
		names = append(names, "/"+cmd.name+" ")
	}
	common := commonStart(names)
	if len(common) > len(typed) {
		c.draft.set(common)
	}
	return len(common) > len(typed)
}

func commonStart(words []string) (common string) {
	for i, word := range words {
		if i == 0 {
			common = word
		}
		for !strings.HasPrefix(word, common) {
			common = common[:len(common)-1]
		}
	}
	return strings.ToValidUTF8(common, "")
}

// hints are the rows under the draft that show what Tab may make of it.
func (c *chat) hints(rows int) (lines []tty.Line) {
	if typed, open := c.draft.mentioning(); open {
		found := c.files.matches(typed)
		for _, file := range found[:min(len(found), maxFileRows, rows)] {
			lines = append(lines, tty.Cyan.Line("  @%s", file))
		}
		return lines
	}
	suggested := c.suggestions(c.draft.text())
	return commandLines(suggested[:min(len(suggested), rows)])
}
