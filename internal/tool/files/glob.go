package files

import (
	"context"
	"fmt"
	"io/fs"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/holdfast-runtime/holdfast/internal/policy"
)

const (
	maxGlobResults = 1000
	// maxAlternatives bounds {a,b} groups, which multiply the cost of a match.
	maxAlternatives = 1024
)

var globTool = definition{
	name: "glob",
	description: "List the files whose paths match a pattern, such as **/*.go or src/*.{ts,tsx}. " +
		"* stays in one directory and ** crosses them. Skips what .gitignore ignores.",
	schema: `{"type":"object","properties":{` +
		`"pattern":{"type":"string","description":"Relative to the workspace, or absolute."}},"required":["pattern"]}`,
	access:   policy.Read,
	describe: func(args *arguments) string { return "Find " + args.optional("pattern") },
	plan:     planGlob,
}

func planGlob(at scope, args *arguments) (job, error) {
	pattern := args.nonEmpty("pattern")
	if args.err != nil {
		return job{}, args.err
	}
	if err := checkGlob(pattern); err != nil {
		return job{}, err
	}
	// The workspace's own name is no pattern, whatever characters it has.
	if relative, inside := at.relative(pattern); inside {
		pattern = relative
	}
	base, rest := doublestar.SplitPattern(pattern)
	if rest == "" || rest == "." {
		rest = "*"
	}
	t, err := at.locate(base)
	return job{target: t, run: func(ctx context.Context) (string, error) { return glob(ctx, t, rest) }}, err
}

func checkGlob(pattern string) error {
	if len(pattern) > maxPathBytes || !doublestar.ValidatePattern(pattern) {
		return fmt.Errorf("%.80q is not a valid glob: check its length, brackets, braces and backslashes", pattern)
	}
	count := 1
	for _, group := range strings.Split(pattern, "{")[1:] {
		if count *= strings.Count(group, ",") + 1; count > maxAlternatives {
			return fmt.Errorf("%.80q has too many {a,b} alternatives", pattern)
		}
	}
	return nil
}

func glob(ctx context.Context, start target, pattern string) (string, error) {
	out := page{limit: maxGlobResults}
	anyDepth := strings.Contains(pattern, "**")
	w := walker{
		start: start,
		enter: func(relative string) bool {
			return anyDepth || strings.Count(relative, "/") < strings.Count(pattern, "/")
		},
		visit: func(_ context.Context, file found) error {
			if name, _ := start.scope.relative(file.path); doublestar.MatchUnvalidated(pattern, file.relative) && !out.add(name) {
				return fs.SkipAll
			}
			return nil
		},
	}
	if err := w.run(ctx, &out); err != nil {
		return "", err
	}
	switch {
	case out.full:
		out.notice("Stopped after %s; more match. Narrow the pattern.", plural(out.lines, "file"))
	case out.lines == 0 && !anyDepth:
		out.notice("No files match. To look in subdirectories too, use **/%s.", pattern)
	case out.lines == 0:
		out.notice("No files match. An ignored directory is searched only if the pattern starts with its name.")
	}
	return out.String(), nil
}
