// Package ignore matches paths against the patterns of .gitignore files.
package ignore

import (
	"slices"
	"strings"
)

// Rules are the patterns in force in one directory. Nil ignores nothing.
type Rules struct {
	outer *Rules
	// dir is where the patterns are anchored, with a final slash.
	dir      string
	patterns []pattern
}

type pattern struct {
	// segments has one glob for each level, or just one if it is not anchored.
	segments                   []string
	anchored, negated, dirOnly bool
}

// Add returns outer with the content of an ignore file on top. The file's
// patterns apply below dir.
func Add(outer *Rules, dir, content string) *Rules {
	rules := &Rules{outer: outer, dir: strings.TrimSuffix(dir, "/") + "/"}
	for line := range strings.SplitSeq(strings.TrimPrefix(content, "\xef\xbb\xbf"), "\n") {
		if p, ok := parse(strings.TrimSuffix(line, "\r")); ok {
			rules.patterns = append(rules.patterns, p)
		}
	}
	if len(rules.patterns) == 0 {
		return outer
	}
	return rules
}

func parse(line string) (p pattern, ok bool) {
	if strings.HasPrefix(line, "#") {
		return p, false
	}
	trimmed := strings.TrimRight(line, " ")
	if backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); backslashes%2 == 1 && trimmed != line {
		trimmed += " "
	}
	line, p.negated = strings.CutPrefix(trimmed, "!")
	line, p.dirOnly = strings.CutSuffix(line, "/")
	p.anchored = strings.Contains(line, "/")
	p.segments = strings.Split(strings.TrimPrefix(line, "/"), "/")
	if last := len(p.segments) - 1; p.anchored && crossesLevels(p.segments[last]) {
		// "dir/**" is everything in dir, but not dir.
		p.segments = append(p.segments, "*")
	}
	return p, line != ""
}

// Ignores reports whether the patterns exclude a path. Like git, the caller
// must not go into a directory that is ignored.
func (r *Rules) Ignores(path string, isDir bool) bool {
	name := path[strings.LastIndexByte(path, '/')+1:]
	for ; r != nil; r = r.outer {
		relative, ok := strings.CutPrefix(path, r.dir)
		if !ok {
			continue
		}
		for _, p := range slices.Backward(r.patterns) {
			if (isDir || !p.dirOnly) && p.matches(relative, name) {
				return !p.negated
			}
		}
	}
	return false
}

func (p pattern) matches(relative, name string) bool {
	if p.anchored {
		return matchPath(p.segments, relative)
	}
	return matchName(p.segments[0], name)
}
