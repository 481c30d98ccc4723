package setup

import (
	"cmp"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

const maxDescriptionBytes, maxHintChars = 1536, 200

var validName = text.Lazy(`^[\pL\pN_][\pL\pN\pM_.:/-]{0,99}$`)

// describe reads what skills, agents and commands have in common. The part comes with the name of its file.
func (s *Setup) describe(part *thread.SetupPart, doc document) bool {
	name, badName := doc.field("name").text()
	description, badDescription := doc.field("description").text()
	hint, badHint := doc.field("argument-hint").text()
	if !s.sound(*part, badName, badDescription, badHint) {
		return false
	}
	if part.Name = strings.ReplaceAll(part.Name, " ", "-"); part.Kind != thread.SetupCommand &&
		validName().MatchString(name) {
		part.Name = name
	}
	winner := slices.IndexFunc(s.Parts, func(p thread.SetupPart) bool {
		return p.Kind == part.Kind && strings.EqualFold(p.Name, part.Name) && p.Status == thread.SetupLoaded &&
			!p.NeedsTrust
	})
	switch {
	case !validName().MatchString(part.Name):
		s.note(*part, thread.SetupSkipped, 0, "a name has only letters, digits and the marks _ . : -")
	case strings.TrimSpace(doc.body) == "" && description == "":
		s.note(*part, thread.SetupSkipped, doc.bodyLine, "it is empty")
	case winner >= 0:
		s.note(*part, thread.SetupIgnored, 0, s.name(s.Parts[winner].File)+" takes its place")
	default:
		if description == "" {
			description = doc.summary()
		}
		part.Description = cut(description, maxDescriptionBytes)
		part.Hint = text.Summary(hint, maxHintChars)
		return true
	}
	return false
}

const (
	widens = "a file cannot widen what is allowed, so the thread's posture and rules decide"
	runs   = "it would run a program, which such a file cannot do"
)

// unsupported says why a field does nothing. One that is not here, as a colour or a licence, changes no behaviour.
var unsupported = map[string]string{
	"allowedtools": widens, "permissionmode": widens, "permission": widens, "permissions": widens,
	"hooks": runs, "mcpservers": runs, "shell": runs,
	"model": "", "agent": "", "context": "", "subtask": "", "isolation": "", "memory": "", "background": "",
	"maxturns": "", "steps": "", "maxsteps": "", "effort": "", "temperature": "", "disallowedtools": "", "paths": "",
}

// accept lists a part as loaded, and then those of its fields that do nothing, as they are not among the used.
func (s *Setup) accept(part thread.SetupPart, doc document, used ...string) {
	s.note(part, thread.SetupLoaded, 0, "")
	part = thread.SetupPart{Kind: part.Kind, Name: part.Name, File: part.File}
	for _, f := range doc.fields {
		if why, ok := unsupported[fold(f.key)]; ok && !slices.Contains(used, fold(f.key)) {
			s.note(part, thread.SetupIgnored, f.line, f.key+": "+cmp.Or(why, "it is not supported"))
		}
	}
	if at := shellAt(doc.body); at >= 0 {
		s.note(part, thread.SetupIgnored, doc.bodyLine-1+lineAfter(doc.body[:at]),
			"!`command` is not run beforehand: the model is told to run it, as it would any command")
	}
}

// shellAt finds the first command whose output Claude Code would put in its place, or returns -1.
func shellAt(body string) int {
	for at := 0; ; at += 2 {
		i := strings.Index(body[at:], "!`")
		if i < 0 {
			return strings.Index(body, "```!\n")
		}
		if at += i; at == 0 || strings.ContainsRune(" \t\n", rune(body[at-1])) {
			return at
		}
	}
}

// reread returns a body as it is now. Bodies are not kept, since few are ever wanted.
func (s *Setup) reread(resolved string) (string, error) {
	content, err := s.read(resolved)
	doc, _ := parse(content) // If it has just been broken, its body is empty.
	return strings.TrimSpace(doc.body), err
}
