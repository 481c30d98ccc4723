package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/diff"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

var errNUL = errors.New("the new text contains NUL, which would make the file binary: use bash")

// changing makes a tool's plan of the function that works out a file's new content.
func changing(compose func(*call) error) func(*call) error {
	return func(c *call) error {
		err := c.locate(c.Args.Path)
		if err != nil {
			return err
		}
		mustExist := c.Args.OldText != ""
		if c.Before, err = c.files.Load(c.at.Scope, c.Target, mustExist); err == nil {
			c.sights, err = c.at.Seen()
		}
		if err == nil {
			err = compose(c)
		}
		return c.unlessClosed(err)
	}
}

// unlessClosed makes a failure wait for the approval of a closed file, since even that tells of its content.
func (c *call) unlessClosed(err error) error {
	if err == nil || !slices.ContainsFunc(c.targets(), func(t workspace.Target) bool { return t.Closed }) {
		return err
	}
	c.Result = failure(err)
	c.shown = tool.Plan{Caution: "It will not be changed, but the model may learn what it holds."}
	return nil
}

// check refuses new content that would damage the file. The model wrote the given part of it.
func (c *call) check(written string) error {
	if len(c.After) > workspace.MaxFileBytes {
		return workspace.ErrTooLarge
	} else if strings.Contains(c.After, "\x00") {
		return errNUL
	}
	if err := cmp.Or(c.checkEncoding(written), c.checkMasks()); err != nil {
		return fmt.Errorf("%s was left as it is: %w", c.Target.Name, err)
	}
	return nil
}

// propose checks the new content, and shows it. With known, the model will know all of it.
func (c *call) propose(written string, known bool) error {
	if err := c.check(written); err != nil {
		return err
	}
	c.shown.Diff = diff.Unified(c.Target.Name, c.Before.Content, c.After, !c.Before.Exists)
	// The scratch directory ends with the turn, so there is nothing to restore in it.
	if !c.Target.Scratch {
		c.shown.Reversal = c.Reversal(c.at.Scope, c.at.Redactor)
	}
	if known {
		c.Result.Saw = transcript.FileVersion{Path: c.Target.Path, Hash: workspace.Digest(c.After)}
	}
	return nil
}

func runChange(ctx context.Context, c *call) (tool.Result, error) {
	if c.Result.Failed {
		return c.Result, nil
	}
	return c.Result, c.files.Replace(ctx, c.at.Scope, c.Change)
}

// unseen says, in sentences for the model, what it had not seen of the file's present
// content when it made the call. It returns "" if it had seen all.
func (c *call) unseen() string {
	body := strings.TrimPrefix(c.Before.Content, workspace.BOM)
	if body == "" {
		return ""
	}
	hash, total := workspace.Digest(c.Before.Content), countLines(body)
	why := "You have not read it. Read it first, or use edit."
	var spans [][2]int
	for version, shown := range c.sights.Of(c.Target.Path) {
		switch {
		case version.Hash != hash:
			spans, why = nil, "It has changed since you last saw it. Read it again, or use edit."
		case version.Lines == [2]int{}:
			spans = append(spans, [2]int{1, total})
		case shown:
			spans = append(spans, version.Lines)
		default:
			why = "You made this call before you had the result of read. Check your content against it, and call again."
		}
	}
	if spans == nil {
		return why
	}
	slices.SortFunc(spans, func(a, b [2]int) int { return cmp.Compare(a[0], b[0]) })
	next := 1
	for _, span := range spans {
		if span[0] <= next {
			next = max(next, span[1]+1)
		}
	}
	if next > total {
		return ""
	}
	return fmt.Sprintf("You have read only part of it. Read on with offset=%d. If read cuts that line, use edit.", next)
}

var writeTool = definition{
	name: "write",
	description: "Create a text file, with any missing directories, or replace all of one that you have read. " +
		"To change part of a file, use edit.",
	schema: `"properties":{` +
		`"path":{"type":"string","description":"Relative to the workspace, absolute, or in $TMPDIR."},` +
		`"content":{"type":"string","description":"The whole file."}},"required":["path","content"]`,
	access:   policy.Write,
	describe: func(args arguments) string { return "Write " + args.Path },
	plan:     changing(planWrite),
	run:      runChange,
}

func planWrite(c *call) error {
	switch {
	case strings.HasSuffix(c.Args.Path, "/"):
		return fmt.Errorf("%s names a directory: give a file, and its directories are made", c.Args.Path)
	case len(c.Args.Content) > workspace.MaxFileBytes:
		return workspace.ErrTooLarge
	}
	c.After = inStyleOf(c.Before.Content, c.unmask(c.Args.Content))
	name, size, unseen := c.Target.Name, text.Count(countLines(c.After), "line"), ""
	switch {
	case !c.Before.Exists:
		c.Result.Output = fmt.Sprintf("Created %s (%s).", name, size)
	case c.After == c.Before.Content:
		c.Result.Output = name + " already has this content."
	default:
		c.Result.Output, unseen = fmt.Sprintf("Replaced %s (%s).", name, size), c.unseen()
	}
	err := c.propose(c.Args.Content, true)
	// A person who has approved this very diff has seen what it removes.
	if unseen != "" && (err != nil || c.at.Approved == nil || !c.at.Approved(c.Target.Path, c.shown.Diff)) {
		return fmt.Errorf("%s was left as it is, since write would lose text. %s", name, unseen)
	}
	if !utf8.ValidString(c.Before.Content) {
		c.shown.Caution = "The file has bytes that are not UTF-8, and this replaces them."
	}
	return err
}

// inStyleOf gives content the byte-order mark and line endings of the file that
// it replaces: the model sees neither. Content with a CRLF has chosen its own.
func inStyleOf(existing, content string) string {
	body, marked := strings.CutPrefix(existing, workspace.BOM)
	if marked {
		content = strings.TrimPrefix(content, workspace.BOM)
	}
	if strings.Contains(body, "\r\n") && !strings.Contains(content, "\r\n") {
		content = diff.Splice(body, []int{0}, diff.ToLF(body), content)
	}
	if marked {
		return workspace.BOM + content
	}
	return content
}

func countLines(text string) int {
	count := strings.Count(text, "\n")
	if text != "" && !strings.HasSuffix(text, "\n") {
		count++
	}
	return count
}
