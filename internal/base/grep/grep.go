// Package grep tells which lines match a regular expression, many times faster than package regexp does.
// It looks for the literals that a match must hold, and runs an automaton on the lines that have one.
package grep

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
)

// Pattern is a compiled expression. It is safe for concurrent use.
type Pattern struct {
	*regexp.Regexp
	program *syntax.Prog
	needles []needle
	// folds says that the needles are for text in any case.
	folds bool
}

// Compile takes the syntax of package regexp.
func Compile(expression string) (*Pattern, error) {
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return nil, err
	}
	tree, _ := syntax.Parse(expression, syntax.Perl) // It has just been compiled.
	literals := literalsOf(tree)
	p := &Pattern{Regexp: compiled, folds: slices.ContainsFunc(literals, func(l literal) bool { return l.folds })}
	for _, l := range literals {
		p.needles = append(p.needles, newNeedle(l.text, p.folds))
	}
	p.program, err = syntax.Compile(tree.Simplify())
	return p, err
}

// Matcher matches a pattern for one goroutine.
type Matcher struct {
	pattern *Pattern
	automaton
	folded []byte
}

// Matcher returns a new one.
func (p *Pattern) Matcher() *Matcher {
	return &Matcher{pattern: p, automaton: automaton{program: p.program}}
}

// Line reports whether a line, which is without its ending, has a match.
func (m *Matcher) Line(line []byte) bool {
	p := m.pattern
	lacks := p.needles != nil && !p.folds &&
		!slices.ContainsFunc(p.needles, func(n needle) bool { return n.index(line) >= 0 })
	return !lacks && m.matches(line)
}

// AnyLine reports whether any line of a text has a match.
func (m *Matcher) AnyLine(text []byte) bool {
	needles, haystack := m.pattern.needles, text
	if m.pattern.folds {
		m.folded = fold(m.folded[:0], text)
		if haystack = m.folded; foldsToASCII(text) {
			needles = nil
		}
	}
	if needles == nil {
		for at := 0; at < len(text); {
			var found bool
			if at, found = m.lineFrom(text, at); found {
				return true
			}
		}
	}
	for _, n := range needles {
		for at := 0; at < len(text); {
			next := n.index(haystack[at:])
			if next < 0 {
				break
			}
			var found bool
			if at, found = m.lineFrom(text, at+bytes.LastIndexByte(text[at:at+next], '\n')+1); found {
				return true
			}
		}
	}
	return false
}

// lineFrom tries the line that begins at an offset, and returns where the next one does.
func (m *Matcher) lineFrom(text []byte, start int) (next int, found bool) {
	line := text[start:]
	end := bytes.IndexByte(line, '\n')
	if end < 0 {
		return len(text), m.matches(line)
	}
	if line = line[:end]; end > 0 && line[end-1] == '\r' {
		line = line[:end-1]
	}
	return start + end + 1, m.matches(line)
}
