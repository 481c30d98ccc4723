package desk

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/media"
	"github.com/holdfast-runtime/holdfast/internal/base/saved"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/tui/chat"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxListed = 50_000
	listTime  = 2 * time.Second
	// A file may be so large, and so much of its text is attached, or so many entries of a directory.
	maxFileBytes = 16 << 20
	maxTextBytes = 100 << 10
	maxEntries   = 500
	// readTool is the tool whose rules hold for a mention too.
	readTool = "read"
)

var lineRange = text.Lazy(`^(.+?)(?::|#L)([1-9]\d{0,8})(?:-L?([1-9]\d{0,8}))?$`)

// guard leaves out what the thread was granted: that is for commands, whose output is redacted.
func (d Desk) guard(th thread.Thread) policy.Guard {
	var private []string
	if d.Data != "" {
		private = []string{string(d.Data)}
	}
	return policy.New(d.Rules, private).Guard(policy.Authority{Workspace: d.root(th), Rules: th.Rules})
}

// Files implements [chat.Desk]. It goes level by level, so a huge tree loses only its deepest files.
func (d Desk) Files(ctx context.Context, th thread.Thread) (paths []string) {
	ctx, cancel := context.WithTimeout(ctx, listTime)
	defer cancel()
	type place struct {
		dir  string
		view git.View
	}
	root, guard := d.root(th), d.guard(th)
	for queue := []place{{root, git.ViewAbove(root, root)}}; len(queue) > 0 && ctx.Err() == nil; queue = queue[1:] {
		dir, view := queue[0].dir, queue[0].view.Enter(queue[0].dir)
		for _, name := range entries(dir, view, guard, maxListed-len(paths)) {
			if paths = append(paths, strings.TrimPrefix(dir+"/"+name, root+"/")); strings.HasSuffix(name, "/") {
				queue = append(queue, place{filepath.Join(dir, name), view})
			}
		}
		if len(paths) >= maxListed {
			break
		}
	}
	return paths
}

// entries lists a directory without what git ignores and what is secret.
func entries(dir string, view git.View, guard policy.Guard, limit int) (names []string) {
	for _, entry := range fspath.ReadDir(dir, limit) {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		if name == ".git" || !view.Shows(path, entry.IsDir()) || guard.Forbids(readTool, path) != nil {
			continue
		}
		if entry.IsDir() {
			name += "/"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// target is what a mention names. Its lines count from 1, and are zero for all.
type target struct {
	name, path  string
	first, last int
}

// find lets a mention end a sentence, and name some lines, unless a file has just that name.
func (d Desk) find(root, mention string) (target, bool) {
	bare := strings.TrimRight(mention, `.,;:!?)'"`)
	tries := []target{{name: mention, path: mention}, {name: bare, path: bare}}
	if match := lineRange().FindStringSubmatch(bare); match != nil {
		first, _ := strconv.Atoi(match[2])
		last, _ := strconv.Atoi(cmp.Or(match[3], match[2]))
		tries = append(tries, target{bare, match[1], min(first, last), max(first, last)})
	}
	for _, t := range tries {
		if rest, home := strings.CutPrefix(t.path, "~/"); home {
			t.path = filepath.Join(environ.Getenv(d.Env)("HOME"), rest)
		}
		if t.path = filepath.Clean(fspath.From(root, t.path)); t.name != "" && fspath.Exists(t.path) {
			return t, true
		}
	}
	return target{}, false
}

// Open implements [chat.Desk]. A paste or a link can name any file, so only an image may come from outside.
func (d Desk) Open(th thread.Thread, mention string) (file chat.Mentioned, err error) {
	root, guard := d.root(th), d.guard(th)
	t, found := d.find(root, mention)
	if !found {
		return file, nil
	}
	path := fspath.Real(t.path)
	if guard.Forbids(readTool, t.path) != nil || guard.Forbids(readTool, path) != nil {
		return file, fmt.Errorf("%s is a secret file, or a rule keeps it from the model", t.name)
	}
	project, _ := git.Find(root)
	content, readable := fspath.ReadFile(path, maxFileBytes)
	info, statErr := os.Stat(path)
	switch kind, isImage := media.Image([]byte(content[:min(len(content), 512)])); {
	case isImage:
		file.URL = "data:" + kind + ";base64," + base64.StdEncoding.EncodeToString([]byte(content))
	case !fspath.Within(cmp.Or(project, root), path):
		return file, fmt.Errorf("%s is outside the project. To send it all the same, run !cat on it", t.name)
	case strings.HasPrefix(content, "%PDF-"):
		file.URL = "data:" + thread.MediaPDF + ";base64," + base64.StdEncoding.EncodeToString([]byte(content))
	case statErr == nil && info.IsDir():
		names := entries(path, git.ViewAbove(path, root).Enter(path), guard, maxListed)
		if len(names) > maxEntries {
			names = append(names[:maxEntries], fmt.Sprintf("[and %d more]", len(names)-maxEntries))
		}
		file.Text = strings.Join(names, "\n")
	case !readable:
		return file, fmt.Errorf("%s cannot be read, or is over %d MiB", t.name, maxFileBytes>>20)
	default:
		if file.Text, err = d.quote(content, t); err != nil {
			return file, fmt.Errorf("%s %w", t.name, err)
		}
	}
	file.Name = t.name
	return file, nil
}

// quote returns a target's lines, as far as they fit.
func (d Desk) quote(content string, t target) (string, error) {
	if content = saved.Text([]byte(content)); strings.Contains(content, "\x00") {
		return "", errors.New("is neither text nor an image")
	}
	lines := strings.Split(strings.TrimSuffix(content, "\n"), "\n")
	if t.first > len(lines) {
		return "", fmt.Errorf("is past the end of the file, which has %s", text.Count(len(lines), "line"))
	} else if t.first > 0 {
		lines = lines[t.first-1 : min(t.last, len(lines))]
	}
	whole := strings.Join(lines, "\n")
	// Twice as much is searched, so that the cut halves no secret.
	quoted := text.Cut(d.redact(text.Cut(whole, 2*maxTextBytes)), maxTextBytes)
	if len(whole) > maxTextBytes {
		quoted += fmt.Sprintf("\n[Cut in line %d. Read the file for the rest.]",
			max(t.first, 1)+strings.Count(quoted, "\n"))
	}
	return quoted, nil
}
