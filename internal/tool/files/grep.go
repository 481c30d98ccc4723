package files

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/holdfast-runtime/holdfast/internal/policy"
)

const (
	maxGrepResults = 500
	maxMatchBytes  = 400
	// grepBufferBytes is the longest line that is searched in one piece.
	grepBufferBytes = 1 << 20
)

var grepTool = definition{
	name: "grep",
	description: "Search file contents line by line with an RE2 regular expression; start it with (?i) to ignore case. " +
		"Returns path:line:text. Skips binary files and what .gitignore ignores.",
	schema: `{"type":"object","properties":{` +
		`"pattern":{"type":"string","description":"Regular expression."},` +
		`"path":{"type":"string","description":"File or directory to search. Default: the workspace."},` +
		`"glob":{"type":"string","description":"Only files that match, such as *.go or src/**/*.ts."}},"required":["pattern"]}`,
	access: policy.Read,
	describe: func(args *arguments) string {
		return "Search " + cmp.Or(args.optional("path"), "the workspace") + " for " + args.optional("pattern")
	},
	plan: planGrep,
}

func planGrep(at scope, args *arguments) (job, error) {
	pattern, name, filter := args.nonEmpty("pattern"), cmp.Or(args.optional("path"), "."), args.optional("glob")
	if args.err != nil {
		return job{}, args.err
	}
	matcher, err := compileMatcher(pattern)
	if err != nil {
		return job{}, err
	}
	if err := checkGlob(filter); err != nil {
		return job{}, err
	}
	t, err := at.locate(name)
	return job{target: t, run: func(ctx context.Context) (string, error) {
		s := &search{
			start: t, matcher: matcher, filter: filter,
			reader: bufio.NewReaderSize(nil, grepBufferBytes), out: page{limit: maxGrepResults},
		}
		return s.run(ctx)
	}}, err
}

// search is one run of grep.
type search struct {
	start   target
	matcher matcher
	filter  string
	reader  *bufio.Reader
	out     page
	// searched counts the text files that were looked at.
	searched int
}

func (s *search) run(ctx context.Context) (string, error) {
	var err error
	if s.start.isDir() {
		err = s.inTree(ctx)
	} else {
		err = withinSearchTime(ctx, &s.out, s.inOneFile)
	}
	switch {
	case err != nil:
		return "", err
	case s.out.full:
		s.out.notice("Stopped after %s; more match. Narrow the pattern, path or glob.", plural(s.out.lines, "line"))
	case s.out.lines == 0:
		s.out.notice("No matches in %s.", plural(s.searched, "file"))
	}
	return s.out.String(), nil
}

func (s *search) inOneFile(ctx context.Context) error {
	file, _, err := s.start.open()
	if err != nil {
		return s.start.openError(err)
	}
	defer file.Close()
	if err := startText(s.reader, file, s.start.String()); err != nil {
		return err
	}
	return s.scan(ctx, s.start.String())
}

func (s *search) inTree(ctx context.Context) error {
	w := walker{start: s.start, enter: func(string) bool { return true }}
	w.visit = func(ctx context.Context, found found) error {
		name, _ := s.start.scope.relative(found.path)
		if !found.entry.Type().IsRegular() || !s.wants(found, name) {
			return nil
		}
		if !s.searchFound(ctx, found, name) && ctx.Err() == nil {
			w.unread++
		}
		if s.out.full {
			return fs.SkipAll
		}
		return ctx.Err()
	}
	return w.run(ctx, &s.out)
}

// searchFound reports whether the file could be read. Binary files are passed over.
func (s *search) searchFound(ctx context.Context, found found, name string) bool {
	file, _, err := openFile(found.dir, found.entry.Name())
	if err != nil {
		return false
	}
	defer file.Close()
	return startText(s.reader, file, name) != nil || s.scan(ctx, name) == nil
}

// wants applies the glob. Models write one with a slash from the searched
// directory or from the workspace, so either will do.
func (s *search) wants(file found, name string) bool {
	filter, negated := strings.CutPrefix(s.filter, "!")
	switch {
	case filter == "":
		return true
	case !strings.Contains(filter, "/"):
		return doublestar.MatchUnvalidated(filter, file.entry.Name()) != negated
	}
	filter = strings.TrimPrefix(filter, "./")
	return (doublestar.MatchUnvalidated(filter, file.relative) || doublestar.MatchUnvalidated(filter, name)) != negated
}

func (s *search) scan(ctx context.Context, name string) error {
	s.searched++
	shown := 0
	return scanLines(ctx, s.reader, func(number int, piece []byte) bool {
		if number == shown {
			return true
		}
		at := s.matcher.index(piece)
		if at < 0 {
			return true
		}
		shown = number
		return s.out.add(fmt.Sprintf("%s:%d:%s", name, number, around(piece, at)))
	})
}

// around returns a line or, of a long one, the part where the match is.
func around(line []byte, match int) string {
	if len(line) <= maxMatchBytes {
		return string(line)
	}
	start := max(match-maxMatchBytes/4, 0)
	for start < match && !utf8.RuneStart(line[start]) {
		start++
	}
	text := clip(string(line[start:min(len(line), start+2*maxMatchBytes)]), maxMatchBytes)
	if start > 0 {
		return "..." + text
	}
	return text
}
