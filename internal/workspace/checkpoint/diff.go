package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// maxDiffBytes bounds the text of one answer.
const maxDiffBytes = 8 << 20

// Diff sums up some histories, which are in order of path. It reads no file.
func Diff(ctx context.Context, workspace string, histories []History) (thread.Diff, error) {
	all, room := thread.Diff{Files: []thread.FileDiff{}}, maxDiffBytes
	for _, h := range histories {
		var err error
		if h.isDir() {
			var gaps []thread.Unrecorded
			gaps, _, err = h.gaps(workspace)
			all.Unrecorded = append(all.Unrecorded, gaps...)
		} else {
			file := &patch{name: fspath.Relative(workspace, h.Path), room: room}
			file.Path = nameOf(workspace, h.Path)
			if err = file.add(h); file.Status != "" {
				all.Files, room = append(all.Files, file.FileDiff), room-len(file.Diff)
			} else if file.ignored {
				all.Unrecorded = append(all.Unrecorded, thread.Unrecorded{Path: file.Path, Reason: whyIgnored})
			}
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return thread.Diff{}, err
		}
	}
	return all, nil
}

func nameOf(workspace, path string) string {
	return text.Valid(fspath.Relative(workspace, filepath.Clean(path)))
}

// gaps takes out of a directory's history what only says that changes in it are not known.
func (h History) gaps(workspace string) (gaps []thread.Unrecorded, rest History, _ error) {
	rest.Path = h.Path
	for i, load := range h.Reversals {
		r, err := h.load(i)
		switch gap := (thread.Unrecorded{Path: nameOf(workspace, h.Path), Reason: r.Lost}); {
		case err != nil:
			return nil, rest, err
		case r.Lost == "":
			rest.Reversals = append(rest.Reversals, load)
		case !slices.Contains(gaps, gap):
			gaps = append(gaps, gap)
		}
	}
	return gaps, rest, nil
}

// patch is one file's diff in the making. Changes that follow from each other are shown as one. Where
// someone else's came between, each side of that gets a diff of its own.
type patch struct {
	thread.FileDiff
	// name is the path byte for byte.
	name string
	room int
	// ignored says that a file tool has changed it while git ignored it.
	ignored bool
}

// version is one side of a change.
type version struct {
	digest, text string
	mode         fs.FileMode
}

// run is some changes that follow from each other.
type run struct{ first, last reversal }

func (p *patch) add(h History) error {
	var whole, current *run
	unbroken := true
	for i := range h.Reversals {
		r, err := h.load(i)
		switch {
		case err != nil:
			return err
		case r.Lost == whyIgnored:
			p.ignored = true
		case current != nil && r.repeats(current.last):
		case current == nil:
			whole, current = &run{r, r}, &run{r, r}
		case r.follows(current.last) && r.Text != nil && current.last.Text != nil:
			whole.extend(r)
			current.extend(r)
		default:
			unbroken = unbroken && r.Before == current.last.After
			p.show(*current)
			whole.extend(r)
			current = &run{r, r}
		}
	}
	if whole == nil || unbroken && whole.isVoid() {
		return nil
	}
	p.show(*current)
	switch before, after := whole.first.Before, whole.last.After; {
	case before == "" && after != "":
		p.Status = thread.FileAdded
	case after == "" && before != "":
		p.Status = thread.FileDeleted
	case p.Diff+p.Note != "":
		p.Status = thread.FileModified
	}
	return nil
}

// follows also holds for a change that takes the place of the last, which was taken back or never made.
func (r reversal) follows(last reversal) bool {
	return r.Before == last.After || r.Before == last.Before
}

// repeats recognizes a change that a crash has had recorded twice.
func (r reversal) repeats(last reversal) bool {
	return r.Before == last.Before && r.After == last.After && r.Before != r.After
}

// extend also carries the modes across a file tool's change, which has none.
func (c *run) extend(next reversal) {
	_, before := c.last.modes()
	if c.first.Modes == nil {
		was, _ := next.modes()
		if next.Modes != nil && next.Before != "" {
			c.first.Modes = &[2]fs.FileMode{was, was}
		}
	}
	if next.Modes == nil && c.last.Modes != nil && next.Before != "" {
		next.Modes = &[2]fs.FileMode{before, before}
	}
	c.last = next
}

func (c run) versions() (from, to version) {
	from.digest, to.digest = c.first.Before, c.last.After
	from.mode, _ = c.first.modes()
	_, to.mode = c.last.modes()
	return from, to
}

func (c run) isVoid() bool {
	from, to := c.versions()
	return from.digest == to.digest && (from.digest == "" || from.gitMode() == to.gitMode())
}

func (v version) gitMode() string {
	if v.mode.Type() == fs.ModeSymlink {
		return "120000"
	}
	return fmt.Sprintf("100%03o", cmp.Or(v.mode.Perm(), 0o644))
}

func (p *patch) show(c run) {
	from, to := c.versions()
	r := c.last
	switch why := cmp.Or(r.Lost, r.Hidden); {
	case c.isVoid():
	case why != "" && r.Hunks == "":
		p.Note = why
	case p.room <= 0:
		p.Note = "the diff is too long to show more"
	case r.Binary:
		p.write(from, to, "", true)
	case r.Text != nil:
		var first, last error
		from.text, _, first = c.first.texts()
		_, to.text, last = r.texts()
		if err := cmp.Or(first, last); err != nil {
			p.Note = err.Error()
		} else if from.digest != "" && to.digest != "" && from.mode.Type() != to.mode.Type() {
			p.compare(from, version{})
			p.compare(version{}, to)
		} else {
			p.compare(from, to)
		}
	case r.Hunks == "" && r.Modes == nil:
		p.Note = "an earlier release kept only what undo needs"
	default:
		p.Note = cmp.Or(p.Note, why)
		p.write(from, to, r.Hunks, false)
	}
}

func (p *patch) compare(from, to version) {
	shown, flaw := hunks(from.text, to.text)
	if p.Note = cmp.Or(p.Note, flaw); flaw != whyTooLarge {
		p.write(from, to, shown, false)
	}
}

// write adds a change as git would show it.
func (p *patch) write(from, to version, hunks string, binary bool) {
	name := strings.TrimPrefix(p.name, "/")
	a, b := quoted("a/"+name), quoted("b/"+name)
	shown := fmt.Sprintf("diff --git %s %s\n", a, b)
	switch {
	case from.digest == "":
		a, shown = "/dev/null", shown+"new file mode "+to.gitMode()+"\n"
	case to.digest == "":
		b, shown = "/dev/null", shown+"deleted file mode "+from.gitMode()+"\n"
	case from.gitMode() != to.gitMode():
		shown += "old mode " + from.gitMode() + "\nnew mode " + to.gitMode() + "\n"
	}
	if binary && from.digest != to.digest {
		shown += fmt.Sprintf("Binary files %s and %s differ\n", a, b)
	} else if hunks != "" {
		shown += fmt.Sprintf("--- %s\n+++ %s\n%s", a, b, hunks)
	}
	p.Diff, p.room = p.Diff+shown, p.room-len(shown)
}

// quoted spells an unusual name as git does, which knows octal but none of Go's other numeric escapes.
func quoted(name string) string {
	if utf8.ValidString(name) && !strings.ContainsAny(name, "\n\r\t\"\\") {
		return name
	}
	var spelled []byte
	for _, b := range []byte(name) {
		if i := strings.IndexByte("\n\r\t\"\\", b); i >= 0 {
			spelled = append(spelled, '\\', `nrt"\`[i])
		} else if b < ' ' || b > '~' {
			spelled = fmt.Appendf(spelled, `\%03o`, b)
		} else {
			spelled = append(spelled, b)
		}
	}
	return `"` + string(spelled) + `"`
}
