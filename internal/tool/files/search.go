package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

const (
	maxGrepResults  = 500
	maxGlobResults  = 1000
	maxMatchBytes   = 400
	maxContextLines = 200
	maxPatternBytes = 4096
	// maxAlternatives bounds {a,b} groups, which multiply the cost of a match.
	maxAlternatives = 1024
)

var errNoPattern = errors.New("pattern must not be empty")

var skipTexts = [...]string{
	workspace.Unread:   "Could not be searched in full",
	workspace.Ignored:  "Skipped, as git ignores them (give one as path to search it)",
	workspace.Withheld: "Skipped, as they are secret or need approval",
	workspace.NotText:  "Skipped, as they are binary or UTF-16",
	workspace.Symlink:  "Symlinks that were not followed (give one as path to search it)",
	workspace.LongLine: "Have a line over 1 MiB, which was searched in pieces",
	workspace.NotUTF8:  "Are not UTF-8, so only ASCII can match in them",
}

var grepTool = definition{
	name: "grep",
	description: "Search file contents line by line with an RE2 regular expression. " +
		"Returns path:line:text. Skips binary files and what git ignores.",
	schema: `"properties":{` +
		`"pattern":{"type":"string","description":"Regular expression."},` +
		`"path":{"type":"string","description":"File or directory to search. Default: the workspace."},` +
		`"glob":{"type":"string","description":"Only files that match, such as *.go or src/**/*.ts."},` +
		`"ignore_case":{"type":"boolean"},` +
		`"output_mode":{"type":"string","enum":["content","files_with_matches","count"]},` +
		`"context":{"type":"integer","description":"Lines to show around each match."},` +
		`"before":{"type":"integer"},"after":{"type":"integer"},` +
		`"limit":{"type":"integer","description":"Most lines to return."}},` +
		`"required":["pattern"]`,
	access: policy.Read,
	describe: func(args arguments) string {
		return "Search " + cmp.Or(args.Path, "the workspace") + " for " + args.Pattern
	},
	plan: planGrep,
	run:  runGrep,
}

var globTool = definition{
	name: "glob",
	description: "List the files whose paths match a pattern, such as **/*.go or src/*.{ts,tsx}. " +
		"* stays in one directory and ** crosses them. Skips what git ignores.",
	schema: `"properties":{` +
		`"pattern":{"type":"string","description":"Relative to path, or absolute."},` +
		`"path":{"type":"string","description":"Default: the workspace."}},"required":["pattern"]`,
	access:   policy.Read,
	describe: func(args arguments) string { return "Find " + args.Pattern },
	plan:     planGlob,
	run:      runGlob,
}

func planGrep(c *call) error {
	if c.Args.Pattern == "" {
		return errNoPattern
	} else if len(c.Args.Pattern) > maxPatternBytes {
		return fmt.Errorf("pattern has at most %d bytes", maxPatternBytes)
	}
	if min(c.Args.Context, c.Args.Before, c.Args.After, c.Args.Limit) < 0 {
		return errors.New("context, before, after and limit must not be negative")
	}
	if _, err := syntax.Parse(c.Args.Pattern, syntax.Perl); err != nil {
		return fmt.Errorf(`%w. Put \ before a literal ( [ { . * + or ?; RE2 has no lookaround or backreferences`, err)
	}
	return cmp.Or(checkGlob(c.Args.Glob), c.locate(cmp.Or(c.Args.Path, ".")))
}

// planGlob moves the pattern's plain start into the target.
func planGlob(c *call) error {
	pattern, base := c.Args.Pattern, cmp.Or(c.Args.Path, ".")
	if pattern == "" {
		return errNoPattern
	}
	// Neither the workspace's own name nor a variable is a pattern, whatever characters it has.
	if relative := c.at.Relative(pattern); relative != pattern {
		pattern, base = relative, "."
	} else if first, rest, _ := strings.Cut(pattern, "/"); workspace.Unexpanded().MatchString(first) {
		pattern, base = rest, first
	}
	dir, rest := doublestar.SplitPattern(pattern)
	if c.Args.Pattern = rest; rest == "" || rest == "." {
		c.Args.Pattern = "*"
	}
	if !filepath.IsAbs(dir) {
		dir = base + "/" + dir
	}
	return cmp.Or(checkGlob(pattern), c.locate(dir))
}

func checkGlob(pattern string) error {
	if len(pattern) > maxPatternBytes || !doublestar.ValidatePattern(pattern) {
		return fmt.Errorf("%.80q is not a valid glob: check its length, brackets, braces and backslashes", pattern)
	}
	if policy.HasMoreAlternatives(pattern, maxAlternatives) {
		return fmt.Errorf("%.80q has too many {a,b} alternatives", pattern)
	}
	return nil
}

func runGrep(ctx context.Context, c *call) (tool.Result, error) {
	out, query := page{limit: int(min(cmp.Or(c.Args.Limit, maxGrepResults), maxGrepResults))}, queryOf(c.Args)
	var last workspace.Line
	searched, err := c.files.Search(ctx, c.at.Scope, c.Target, query, func(line workspace.Line) bool {
		shown := c.found(query.Show, line)
		if apart := line.File != last.File || line.Number > last.Number+1; apart && last.Number > 0 &&
			query.Before+query.After > 0 {
			shown = "--\n" + shown
		}
		last = line
		return out.add(shown)
	})
	out.report(searched)
	out.notice(out.full, "Stopped after %s; more match. Narrow the pattern, path or glob.",
		text.Count(out.lines, "line"))
	out.notice(out.lines == 0, "No matches in %s.", text.Count(searched.Files, "file"))
	return tool.Result{Output: out.String()}, err
}

func queryOf(args arguments) workspace.Query {
	lines := func(side float64) int { return int(min(cmp.Or(side, args.Context), maxContextLines)) }
	query := workspace.Query{Text: args.Pattern, Glob: args.Glob, Before: lines(args.Before), After: lines(args.After)}
	if args.IgnoreCase {
		query.Text = "(?i)" + query.Text
	}
	switch args.OutputMode {
	case "files_with_matches":
		query.Show = workspace.ShowFiles
	case "count":
		query.Show = workspace.ShowCounts
	}
	return query
}

// found spells a search's result as grep does.
func (c *call) found(show workspace.Show, line workspace.Line) string {
	switch show {
	case workspace.ShowFiles:
		return line.File
	case workspace.ShowCounts:
		return fmt.Sprintf("%s:%d", line.File, line.Matches)
	}
	// Half a secret would pass for harmless, so they go before the cut.
	redact, format := c.at.Redactor.Redact, "%s:%d:%s"
	if line.Matches == 0 {
		format = "%s-%d-%s"
	}
	return fmt.Sprintf(format, line.File, line.Number, around(redact(line.Text), len(redact(line.Text[:line.At]))))
}

// around returns a line or, of a long one, the part where the match is.
func around(line string, match int) string {
	start := min(match, len(line)) - maxMatchBytes/4
	if len(line) <= maxMatchBytes || start <= 0 {
		return text.Cut(line, maxMatchBytes)
	}
	for start < len(line) && !utf8.RuneStart(line[start]) {
		start++
	}
	return "..." + text.Cut(line[start:], maxMatchBytes)
}

func runGlob(ctx context.Context, c *call) (tool.Result, error) {
	out, pattern := page{limit: maxGlobResults}, c.Args.Pattern
	searched, err := c.files.Search(ctx, c.at.Scope, c.Target, workspace.Query{Glob: pattern},
		func(line workspace.Line) bool { return out.add(line.File) })
	out.report(searched)
	deep := strings.Contains(pattern, "**")
	out.notice(out.full, "Stopped after %s; more match. Narrow the pattern.", text.Count(out.lines, "file"))
	out.notice(out.lines == 0 && deep, "No files match.")
	out.notice(out.lines == 0 && !deep, "No files match. To look in subdirectories too, use **/%s.", pattern)
	return tool.Result{Output: out.String()}, err
}

// report tells of all that a search skipped if nothing was found, and otherwise only of failures.
func (p *page) report(searched workspace.Searched) {
	p.notice(searched.TimedOut, "The search stopped after %.0f seconds. Narrow it to a directory.",
		workspace.MaxSearchTime.Seconds())
	for why, group := range searched.Skipped {
		list := text.Cut(strings.Join(group.Names, ", "), 280)
		if more := group.Count - len(group.Names); list == "" {
			list = text.Count(more, "path")
		} else if more > 0 {
			list += fmt.Sprintf(" and %d more", more)
		}
		p.notice(group.Count > 0 && (p.lines == 0 || why == int(workspace.Unread)), "%s: %s.", skipTexts[why], list)
	}
}
