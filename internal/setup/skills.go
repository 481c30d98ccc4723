package setup

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// maxBodyBytes is the most that a model is given of one skill, command or agent.
const maxBodyBytes = 40 << 10

// Skill is a folder of instructions for one kind of task.
type Skill struct {
	thread.SetupPart
	// Folder has its symlinks resolved.
	Folder string
	// Manual says that only the user may invoke it.
	Manual   bool
	resolved string
}

func (s *Setup) findSkills(dir spot) { s.findSkillsWithin(dir, 2, new(maxEntries)) }

// findSkillsWithin also looks in folders that only group skills, to some depth.
func (s *Setup) findSkillsWithin(dir spot, depth int, room *int) {
	for _, entry := range s.enter(dir, thread.SetupSkill) {
		if *room--; *room < 0 || !mayBeDir(entry) || strings.HasPrefix(entry.Name, ".") {
			continue
		}
		folder := spot{filepath.Join(dir.path, entry.Name), dir.own}
		file := spot{filepath.Join(folder.path, "SKILL.md"), dir.own}
		if !s.files.Exists(file.path) { // That is quicker than a listing.
			file = s.child(folder, "SKILL.md")
		}
		if file.path != "" {
			s.readSkill(folder, file)
		} else if depth > 1 {
			s.findSkillsWithin(folder, depth-1, room)
		}
	}
}

func (s *Setup) readSkill(folder, file spot) {
	part := thread.SetupPart{Kind: thread.SetupSkill, Name: filepath.Base(folder.path), File: file.path}
	dir, ok := s.admit(folder, part)
	if !ok {
		return
	}
	doc, resolved, ok := s.open(file, part)
	if !ok || !s.describe(&part, doc) {
		return
	}
	if when, _ := doc.field("when_to_use").text(); when != "" {
		part.Description = cut(part.Description+" "+when, maxDescriptionBytes)
	}
	part.Slash = !doc.field("user-invocable").is(no...) &&
		s.addCommand(part, doc, command{resolved: resolved, folder: dir})
	s.accept(part, doc)
	s.noteLength(part, doc)
	s.Skills = append(s.Skills, Skill{part, dir, doc.field("disable-model-invocation").is(yes...), resolved})
}

func (s *Setup) noteLength(part thread.SetupPart, doc document) {
	if len(doc.body) > maxBodyBytes {
		s.note(thread.SetupPart{Kind: part.Kind, Name: part.Name, File: part.File}, thread.SetupCut,
			doc.bodyLine-1+lineAfter(doc.body[:maxBodyBytes]),
			fmt.Sprintf("it is too long, so the model is given only its first %d KiB", maxBodyBytes>>10))
	}
}

// Offered returns the skills that a model may load.
func (s *Setup) Offered() []Skill {
	return lists.Filter(s.Skills, func(skill Skill) bool { return !skill.Manual })
}

// Folders are those of the skills outside the project, which are the user's own or trusted.
// Tools and commands must be able to read them.
func (s *Setup) Folders() []string {
	if s == nil {
		return nil
	}
	folders := lists.Map(s.Skills, func(skill Skill) string { return skill.Folder })
	return slices.DeleteFunc(folders, func(dir string) bool { return workspace.Within(s.Project, dir) })
}

// Load returns a skill as the model gets it. Its error is worded for the model.
func (s *Setup) Load(name string) (none transcript.Memo, _ error) {
	name = strings.TrimPrefix(strings.TrimSpace(name), "/")
	i := slices.IndexFunc(s.Skills, func(skill Skill) bool { return strings.EqualFold(skill.Name, name) })
	if i < 0 {
		names := lists.Map(s.Offered(), func(skill Skill) string { return skill.Name })
		return none, fmt.Errorf("there is no skill %.100q. The skills are: %s", name,
			text.Summary(cmp.Or(strings.Join(names, ", "), "none"), maxBodyBytes/4))
	}
	if s.Skills[i].Manual {
		return none, fmt.Errorf("only the user can invoke the skill %s, by typing /%[1]s", s.Skills[i].Name)
	}
	return s.memo(s.Skills[i].command())
}

func (skill Skill) command() command {
	return command{name: skill.Name, resolved: skill.resolved, folder: skill.Folder}
}

func (s *Setup) memo(skill command) (transcript.Memo, error) {
	body, err := s.render(skill, "")
	return transcript.Memo{Key: "skill " + skill.name, Text: body}, err
}
