// Package patch reads and applies patches in the format of Codex's apply_patch. It does no I/O.
package patch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/diff"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
)

// Begin is a patch's first line.
const Begin = "*** Begin Patch"

const (
	end, endOfFile = "*** End Patch", "*** End of File"
	moveTo         = "*** Move to:"
	maxSections    = 200
)

// Verb is what a section does to its file.
type Verb string

// The verbs, as a section's first line spells them.
const (
	Add    Verb = "Add"
	Delete Verb = "Delete"
	Update Verb = "Update"
)

// Section is the part of a patch for one file.
type Section struct {
	Verb Verb
	// MoveTo is set if an update also renames the file.
	Path, MoveTo string
	// An added file has its content in the New of one hunk, unless it is empty.
	Hunks []Hunk
}

// Hunk replaces whole lines. Each of its texts is empty or ends in LF.
type Hunk struct {
	// Anchors are lines that come before it, such as its class and its function.
	Anchors  []string
	Old, New string
	// AtEnd says that it ends the file.
	AtEnd bool
}

var (
	header = text.Lazy(`^\*\*\* (Add|Delete|Update) File:\s*(.*\S)`)
	// lineRanges are those of a unified diff, which models sometimes add.
	lineRanges = text.Lazy(`^-\d+(,\d+)? \+\d+(,\d+)?\s*(@@)?|@@$`)
)

// parser is at one line of a patch.
type parser struct {
	lines []string
	at    int
}

// Parse reads a patch. A line before it and one after, such as a fence or a here-document's, are passed over.
func Parse(patch string) ([]Section, error) {
	p := &parser{lines: strings.Split(strings.TrimSpace(diff.ToLF(strings.TrimPrefix(patch, "\uFEFF"))), "\n")}
	if last := len(p.lines) - 1; last > 1 && !p.is(Begin) && strings.TrimSpace(p.lines[last-1]) == end {
		p.at, p.lines = 1, p.lines[:last]
	}
	if !p.is(Begin) {
		return nil, fmt.Errorf("the patch must begin with the line %q", Begin)
	} else if strings.TrimSpace(p.lines[len(p.lines)-1]) != end {
		return nil, fmt.Errorf("the patch must end with the line %q", end)
	}
	var sections []Section
	for p.lines = p.lines[:len(p.lines)-1]; p.at < len(p.lines); {
		if p.is(Begin) || p.is(end) || p.is("") {
			p.at++
			continue
		}
		section, err := p.section()
		if err != nil {
			return nil, fmt.Errorf("line %d of the patch: %w", p.at+1, err)
		}
		if sections = append(sections, section); len(sections) > maxSections {
			return nil, fmt.Errorf("a patch may have %d files: split it", maxSections)
		}
	}
	if sections == nil {
		return nil, errors.New("the patch names no file")
	}
	return sections, nil
}

func (p *parser) line() string {
	if p.at < len(p.lines) {
		return p.lines[p.at]
	}
	return end
}

func (p *parser) is(marker string) bool { return strings.TrimSpace(p.line()) == marker }

func (p *parser) inSection() bool { return !strings.HasPrefix(p.line(), "*** ") }

func (p *parser) section() (s Section, err error) {
	found := header().FindStringSubmatch(strings.TrimSpace(p.line()))
	if found == nil {
		return s, fmt.Errorf(`%.80q is not "*** Add File: PATH", "*** Update File: PATH" or "*** Delete File: PATH"`,
			p.line())
	}
	s.Verb, s.Path, p.at = Verb(found[1]), found[2], p.at+1
	if name, moves := strings.CutPrefix(p.line(), moveTo); moves && s.Verb == Update {
		s.MoveTo, p.at = strings.TrimSpace(name), p.at+1
	}
	for s.Verb != Delete && p.inSection() {
		hunk, err := p.hunk(s.Verb)
		if err != nil {
			return s, err
		} else if hunk.Old+hunk.New != "" {
			s.Hunks = append(s.Hunks, hunk)
		}
	}
	if s.Verb == Update && s.MoveTo == "" && s.Hunks == nil {
		return s, fmt.Errorf("the update of %.200s before this has no lines", s.Path)
	}
	return s, nil
}

func (p *parser) hunk(verb Verb) (h Hunk, err error) {
	for ; verb == Update && strings.HasPrefix(p.line(), "@@"); p.at++ {
		anchor := lineRanges().ReplaceAllString(strings.TrimSpace(p.line()[len("@@"):]), "")
		if anchor = strings.TrimSpace(anchor); anchor != "" {
			h.Anchors = append(h.Anchors, anchor)
		}
	}
	var before, after strings.Builder
	// An empty line is one that has lost its mark, unless it only parts this hunk from what follows.
	for empty := 0; p.inSection() && (verb == Add || !strings.HasPrefix(p.line(), "@@")); p.at++ {
		line := p.line()
		switch {
		case line == "":
			empty++
			continue
		case line == `\ No newline at end of file`:
			continue
		case verb == Add && line[0] != '+':
			return h, fmt.Errorf("each line of an added file must begin with +, and %.80q does not", line)
		case !strings.ContainsAny(line[:1], " +-"):
			return h, fmt.Errorf("each line of a hunk must begin with a space, + or -, and %.80q does not", line)
		}
		if after.WriteString(strings.Repeat("\n", empty)); verb == Update {
			before.WriteString(strings.Repeat("\n", empty))
		}
		if empty = 0; line[0] != '+' {
			before.WriteString(line[1:] + "\n")
		}
		if line[0] != '-' {
			after.WriteString(line[1:] + "\n")
		}
	}
	if h.Old, h.New, h.AtEnd = before.String(), after.String(), p.is(endOfFile); h.AtEnd {
		p.at++
	}
	return h, nil
}
