package files

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/holdfast-runtime/holdfast/internal/policy"
)

const (
	defaultReadLines = 2000
	maxLineBytes     = 2000
)

var readTool = definition{
	name: "read",
	description: "Read a text file, or list a directory. Each line comes after its number and a tab, " +
		"which are not part of the file. A long file comes in pages; a notice gives the next offset.",
	schema: `{"type":"object","properties":{` +
		`"path":{"type":"string","description":"Relative to the workspace, or absolute."},` +
		`"offset":{"type":"integer","description":"First line to show, from 1."},` +
		`"limit":{"type":"integer","description":"Most lines to show. Default 2000."}},"required":["path"]}`,
	access:   policy.Read,
	describe: func(args *arguments) string { return "Read " + args.optional("path") },
	plan:     planRead,
}

func planRead(at scope, args *arguments) (job, error) {
	name := args.nonEmpty("path")
	offset, limit := max(args.count("offset"), 1), cmp.Or(args.count("limit"), defaultReadLines)
	if args.err != nil {
		return job{}, args.err
	}
	t, err := at.locate(name)
	return job{target: t, run: func(ctx context.Context) (string, error) {
		if t.isDir() {
			return readDir(t, offset, limit)
		}
		return readFile(ctx, t, offset, limit)
	}}, err
}

func readFile(ctx context.Context, t target, offset, limit int) (string, error) {
	file, _, err := t.open()
	if err != nil {
		return "", t.openError(err)
	}
	defer file.Close()
	reader := bufio.NewReaderSize(nil, 64<<10)
	if err := startText(reader, file, t.String()); err != nil {
		return "", err
	}
	out := page{limit: limit}
	last, anyCut := 0, false
	err = scanLines(ctx, reader, func(number int, piece []byte) bool {
		shown := number == last
		if last = number; shown || number < offset {
			return true
		}
		line := valid(string(piece[:min(len(piece), 2*maxLineBytes)]))
		if len(piece) > maxLineBytes || len(line) > maxLineBytes {
			line, anyCut = clip(line, maxLineBytes)+" [line cut]", true
		}
		return out.add(fmt.Sprintf("%d\t%s", number, line))
	})
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot read %s: %w", t, cause(err))
	case last == 0:
		out.notice("The file is empty.")
	case last < offset:
		return "", fmt.Errorf("offset %d is past the end: %s has %s", offset, t, plural(last, "line"))
	}
	if anyCut {
		out.notice("Lines are cut at %d bytes. Use grep or bash to see the rest of one.", maxLineBytes)
	}
	if out.full {
		out.notice("The file goes on. Continue with offset=%d.", last)
	}
	return out.String(), nil
}

func readDir(t target, offset, limit int) (string, error) {
	dir, err := t.scope.openDir(t.path, false)
	if err != nil {
		return "", t.openError(err)
	}
	defer dir.Close()
	entries, complete, err := listDir(dir)
	if err != nil {
		return "", t.openError(err)
	}
	out := page{limit: limit}
	count := 0
	for _, entry := range entries {
		if t.scope.Guard.Forbids(t.scope.tool, filepath.Join(t.path, entry.Name())) != nil {
			continue
		}
		if count++; count >= offset {
			out.add(entryName(entry))
		}
	}
	out.notice("%s is a directory with %s.", t, plural(count, "name"))
	if !complete {
		out.notice("Only %d of its names were looked at.", maxEntries)
	}
	if out.full {
		out.notice("Continue with offset=%d.", offset+out.lines)
	}
	return out.String(), nil
}

func entryName(entry fs.DirEntry) string {
	if entry.IsDir() {
		return entry.Name() + "/"
	}
	return entry.Name()
}
