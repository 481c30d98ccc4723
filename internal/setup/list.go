package setup

import (
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The headings of the lists in the prompt.
const (
	SkillsKey = "Skills"
	AgentsKey = "Named agents"
)

// SkillList describes the skills on offer in about so many bytes, or returns "" if there is none.
// A model that has no tool to load one is told where each is.
func (s *Setup) SkillList(room int, hasTool bool) string {
	how := "load it with the skill tool"
	if !hasTool {
		how = "read its file"
	}
	parts := lists.Map(s.Offered(), func(skill Skill) thread.SetupPart {
		if !hasTool {
			skill.Name += " (" + s.name(skill.resolved) + ")"
		}
		return skill.SetupPart
	})
	return s.listOf("when a task matches one of these, first "+how+", and follow it.", parts, room)
}

// AgentList is [Setup.SkillList] for the named agents.
func (s *Setup) AgentList(room int) string {
	parts := lists.Map(s.Agents, func(agent Agent) thread.SetupPart { return agent.SetupPart })
	return s.listOf("when a task matches one of these, name it as spawn_agent's agent.", parts, room)
}

// listOf shortens the descriptions before it leaves any part out, which it notes.
func (s *Setup) listOf(lead string, parts []thread.SetupPart, room int) string {
	const marks, minDescriptionBytes = len("\n- : "), 40
	if len(parts) == 0 {
		return ""
	}
	var descriptions []Instruction
	spare := room
	for _, part := range parts {
		if spare -= marks + len(part.Name) + min(len(part.Description), minDescriptionBytes); spare < 0 {
			break
		}
		room -= marks + len(part.Name)
		descriptions = append(descriptions, Instruction{Name: part.Name, Text: part.Description})
	}
	lines := lists.Map(Fit(descriptions, room), func(d Instruction) string { return "- " + d.Name + ": " + d.Text })
	if left := parts[len(lines):]; len(left) > 0 {
		lines = append(lines, fmt.Sprintf("[There is no room for %d more.]", len(left)))
		s.note(thread.SetupPart{Kind: left[0].Kind, Name: left[0].Name, File: left[0].File}, thread.SetupCut, 0,
			fmt.Sprintf("the model's list has no room for it, or for the %d after it", len(left)-1))
	}
	return lead + "\n" + strings.Join(lines, "\n")
}
