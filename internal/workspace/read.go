package workspace

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/diff"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/checkpoint"
	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// BOM is the byte-order mark, which no line includes.
const BOM = "\uFEFF"

// sniffBytes is how much of a file's start must be text.
const sniffBytes = 8 << 10

// ErrBinary is the error for a file that is not text.
var ErrBinary = errors.New("a binary file, which the file tools cannot handle: use bash")

// Line is a line of a file, without its ending. Of a very long one it is only a part.
type Line struct {
	// File is set by a search, and At to where in Text the match begins.
	File       string
	Number, At int
	Text       string
	// Matches is zero for a line beside one that matches. A search that shows no lines counts them in it.
	Matches int
}

// Reading is what a read found out besides the lines.
type Reading struct {
	// Lines counts those that it came to.
	Lines int
	// Digest is that of the whole file, unless that is too large to be changed.
	Digest string
}

// Listing is the names in a directory. Those of directories end in a slash.
type Listing struct {
	Names []string
	// Limit, if set, says that only so many were looked at.
	Limit int
}

// Digest tells a file's versions apart.
func Digest(content string) string { return checkpoint.Digest(content) }

func (w *local) Read(ctx context.Context, at Scope, t Target, from int, each func(Line) bool) (r Reading, err error) {
	file, err := w.open(ctx, at, t)
	if err != nil {
		return r, err
	}
	defer file.Close()
	// The digest is of the very bytes that are shown, whoever writes meanwhile.
	hash, reader := sha256.New(), bufio.NewReaderSize(nil, 64<<10)
	if err := startText(reader, io.TeeReader(file, hash), t.Name); err != nil {
		return r, err
	}
	err = scanLines(ctx, reader, func(number int, piece []byte) bool {
		skip := number == r.Lines || number < from
		r.Lines = number
		return skip || each(Line{Number: number, Text: string(piece)})
	})
	if err == nil && t.Size <= MaxFileBytes {
		_, err = io.Copy(io.Discard, io.LimitReader(reader, MaxFileBytes))
		r.Digest = fmt.Sprintf("%.16x", hash.Sum(nil))
	}
	if err != nil {
		return r, fmt.Errorf("cannot read %s: %w", t.Name, fspath.Cause(err))
	}
	return r, nil
}

func (w *local) Bytes(ctx context.Context, at Scope, t Target) (string, error) {
	if err := cmp.Or(ctx.Err(), w.recheck(at, t)); err != nil {
		return "", err
	}
	file, err := disk.Load(at.Workspace, t.Path)
	return file.Content, w.explain(at, t, err)
}

func (w *local) open(ctx context.Context, at Scope, t Target) (*os.File, error) {
	if err := cmp.Or(ctx.Err(), w.recheck(at, t)); err != nil {
		return nil, err
	}
	file, _, err := disk.Open(at.Workspace, t.Path)
	return file, w.explain(at, t, err)
}

func (w *local) openDir(at Scope, t Target) (disk.Dir, error) {
	if err := w.recheck(at, t); err != nil {
		return disk.Dir{}, err
	}
	dir, err := disk.OpenDir(at.Workspace, t.Path, false)
	return dir, w.explain(at, t, err)
}

func (w *local) List(at Scope, t Target) (Listing, error) { return w.list(at, t, true) }

func (w *local) list(at Scope, t Target, approved bool) (listing Listing, err error) {
	dir, err := w.openDir(at, t)
	if err != nil {
		return listing, err
	}
	defer dir.Close()
	entries, err := dir.List()
	if len(entries) == disk.MaxEntries {
		listing.Limit = disk.MaxEntries
	}
	hides := w.hides(at, t, approved)
	for _, entry := range entries {
		if name := entry.Name; !hides(filepath.Join(t.Path, name)) {
			if entry.Type.IsDir() {
				name += "/"
			}
			listing.Names = append(listing.Names, name)
		}
	}
	return listing, w.explain(at, t, err)
}

// explain says why a target could not be opened. For one that is missing, it looks
// beside the first missing part of its path for what the model may have meant.
func (w *local) explain(at Scope, t Target, err error) error {
	const maxSuggestions = 5
	if err == nil {
		return nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot open %s: %w", t.Name, fspath.Cause(err))
	}
	missing := t.Path
	for !fspath.Exists(filepath.Dir(missing)) {
		missing = filepath.Dir(missing)
	}
	var beside Listing
	if parent, err := w.Locate(at, t.Tool, policy.Read, filepath.Dir(missing)); err == nil && !parent.Closed &&
		parent.IsDir && parent.Path != t.Path {
		beside, _ = w.list(at, parent, false) // An error only costs the hint.
	}
	score := func(name string) float64 { return diff.Similarity(stem(missing), stem(name)) }
	names := slices.DeleteFunc(beside.Names, func(name string) bool { return score(name) < 0.4 })
	if len(names) == 0 {
		return fmt.Errorf("%s does not exist: use glob to find the file", t.Name)
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(score(b), score(a)) })
	names = names[:min(len(names), maxSuggestions)]
	for i, name := range names {
		names[i] = at.Relative(filepath.Join(filepath.Dir(missing), name))
	}
	return fmt.Errorf("%s does not exist. Similar names: %s", t.Name, strings.Join(names, ", "))
}

func stem(path string) string {
	name := strings.ToLower(filepath.Base(path))
	return cmp.Or(strings.TrimSuffix(name, filepath.Ext(name)), name)
}

// checkText returns an error if the bytes, which begin a file, are not text.
func checkText(name string, head []byte) error {
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff")):
		return fmt.Errorf("%s is UTF-16, which the file tools cannot handle: use bash with iconv", name)
	case bytes.IndexByte(head, 0) >= 0:
		return fmt.Errorf("%s is %w", name, ErrBinary)
	}
	return nil
}

// startText points a reader at a file's text, after any byte-order mark.
func startText(reader *bufio.Reader, file io.Reader, name string) error {
	reader.Reset(file)
	head, err := reader.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("cannot read %s: %w", name, err)
	}
	if bytes.HasPrefix(head, []byte(BOM)) {
		_, _ = reader.Discard(len(BOM)) // It is in the buffer.
	}
	return checkText(name, head)
}

// scanLines passes each line, without its ending, to visit until that returns
// false. A line longer than the buffer comes in pieces with the same number.
func scanLines(ctx context.Context, reader *bufio.Reader, visit func(number int, piece []byte) bool) error {
	for number := 1; ; {
		if reader.Buffered() == 0 || number%256 == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		piece, more, err := reader.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || !visit(number, piece) {
			return err
		}
		if !more {
			number++
		}
	}
}

const (
	maxSettingsFiles = 1024
	maxSettingsBytes = 16 << 20
)

func (*local) Settings(dir, home string, names []string) (found []string, digest string, err error) {
	sum, files, room := sha256.New(), 0, int64(maxSettingsBytes)
	for home = fspath.Real(home); dir != home; dir = filepath.Dir(dir) {
		for _, name := range names {
			path := filepath.Join(dir, name)
			if _, missing := os.Stat(path); missing != nil {
				continue
			}
			found = append(found, path)
			root := os.DirFS(filepath.Dir(path))
			err = cmp.Or(err, fs.WalkDir(root, filepath.Base(path), func(name string, _ fs.DirEntry, _ error) error {
				info, missing := fs.Stat(root, name)
				if missing != nil || !info.Mode().IsRegular() {
					return nil //nolint:nilerr // An agent cannot load it either.
				}
				if files, room = files+1, room-info.Size(); files > maxSettingsFiles || room < 0 {
					return fmt.Errorf("%s has more than %d files or %d MiB", path, maxSettingsFiles,
						maxSettingsBytes>>20)
				}
				content, ok := fspath.ReadFile(fspath.Follow(filepath.Dir(path), name), int(info.Size()))
				if !ok {
					return fmt.Errorf("%s cannot be read", filepath.Join(filepath.Dir(path), name))
				}
				_, err := fmt.Fprintf(sum, "%s %s %d\n%s", filepath.Dir(path), name, len(content), content)
				return err
			}))
		}
		if git.IsTop(dir) || dir == filepath.Dir(dir) {
			break
		}
	}
	if err != nil {
		return found, "", err
	}
	return found, fmt.Sprintf("%.10x", sum.Sum(nil)), nil
}
