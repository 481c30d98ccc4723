package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// command is a file that /name stands for.
type command struct {
	name, resolved string
	// folder is set for a skill.
	folder string
	// first is the number of the first argument, which is 0 for Claude Code and 1 for the others.
	first int
	// names are those of the arguments, if they have any.
	names []string
}

func (s *Setup) findCommands(dir spot, first int) {
	s.walk(dir, thread.SetupCommand, func(file spot, name string) {
		part := thread.SetupPart{Kind: thread.SetupCommand, Name: strings.ReplaceAll(name, "/", ":"), File: file.path}
		doc, resolved, ok := s.open(file, part)
		if !ok || !s.describe(&part, doc) {
			return
		}
		if part.Slash = s.addCommand(part, doc, command{resolved: resolved, first: first}); !part.Slash {
			s.note(part, thread.SetupIgnored, 0, "the skill of that name takes its place")
			return
		}
		s.accept(part, doc)
		s.noteLength(part, doc)
	})
}

// addCommand reports whether the name was free.
func (s *Setup) addCommand(part thread.SetupPart, doc document, c command) bool {
	if s.command(part.Name) != nil {
		return false
	}
	c.name = part.Name
	c.names, _ = doc.field("arguments").list() // Other tools give this key other shapes.
	s.commands = append(s.commands, c)
	return true
}

func (s *Setup) command(name string) *command {
	if i := slices.IndexFunc(s.commands, func(c command) bool { return strings.EqualFold(c.name, name) }); i >= 0 {
		return &s.commands[i]
	}
	return nil
}

// Expansion is what a prompt stands for.
type Expansion struct {
	Text string
	// Skill is set if the command is one.
	Skill transcript.Memo
}

// Expand returns what a prompt stands for, if it starts with /name for a command or a skill.
func (s *Setup) Expand(prompt string) (_ Expansion, found bool) {
	line, slashed := strings.CutPrefix(strings.TrimSpace(prompt), "/")
	end := strings.IndexFunc(line+" ", unicode.IsSpace)
	c := s.command(line[:end])
	if !slashed || c == nil {
		return Expansion{}, false
	}
	body, err := s.render(*c, strings.TrimSpace(line[end:]))
	if err != nil {
		return Expansion{Text: fmt.Sprintf("[The command /%s could not be used: %v]", c.name, err)}, true
	}
	expansion := Expansion{Text: fmt.Sprintf("The user's command /%s stands for this:\n\n%s", c.name, body)}
	if c.folder != "" {
		expansion.Skill, _ = s.memo(*c) // It has just been read.
	}
	return expansion, true
}

func (s *Setup) render(c command, arguments string) (string, error) {
	body, err := s.reread(c.resolved)
	if err != nil {
		return "", err
	}
	notes := ""
	if shellAt(body) >= 0 {
		notes = "\n\n[The commands that are marked with ! above have not run. Run them to get their output.]"
	}
	if len(body) > maxBodyBytes {
		body = cut(body, maxBodyBytes)
		notes += fmt.Sprintf("\n\n[%s goes on. Read the file for the rest.]", s.name(c.resolved))
	}
	body = strings.NewReplacer("${CLAUDE_SKILL_DIR}", c.folder, "${CLAUDE_PROJECT_DIR}", s.Project).Replace(body)
	if body = c.substitute(body, arguments); c.folder != "" {
		body = fmt.Sprintf("The skill %s is in %s, where its relative paths start.\n\n%s", c.name, c.folder, body)
	}
	return body + notes, nil
}

var (
	placeholder = text.Lazy(`\$(?:ARGUMENTS\[(\d+)\]|(\d+)|[A-Za-z_]\w*)`)
	argument    = text.Lazy(`"([^"]*)"|'([^']*)'|(\S+)`)
)

// substitute fills in the arguments, in one pass, so that nothing in them is taken for a placeholder.
// One with no argument stays, as it may be a price or a part of a script.
func (c command) substitute(body, arguments string) string {
	var words []string
	for _, match := range argument().FindAllStringSubmatch(arguments, maxEntries) {
		words = append(words, cmp.Or(match[1:]...))
	}
	room := thread.MaxPromptBytes
	return placeholder().ReplaceAllStringFunc(body, func(found string) string {
		value, match, i := found, placeholder().FindStringSubmatch(found), slices.Index(c.names, found[1:])
		if n, err := strconv.Atoi(match[1] + match[2]); err == nil {
			i = n - c.first
		}
		if found == "$ARGUMENTS" {
			value = arguments
		} else if i >= 0 && i < len(words) {
			value = words[i]
		}
		if room -= len(value); room < 0 {
			return found
		}
		return value
	})
}
