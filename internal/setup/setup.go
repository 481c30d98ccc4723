// Package setup finds what a repository holds for agents, in the forms that Claude Code, Codex and opencode read:
// instruction files, skills, named agents and slash commands. Nothing here fails: what cannot be used is recorded,
// with its file, line and cause.
package setup

import (
	"path/filepath"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Place says where to look, and what may be taken.
type Place struct {
	// Workspace is absolute, with symlinks resolved.
	Workspace string
	Own       Own
	// Hides reports whether a file is kept from the model, as a secret is.
	Hides func(path string) bool
	// Trusts, if set, reports whether the user has trusted a part that needs it.
	Trusts func(thread.SetupPart) bool
}

// Own is where the operator keeps their own set-up. With the zero value none of that is read.
type Own struct {
	// Home has skills, agents and commands, and ConfigDir an AGENTS.md.
	Home, ConfigDir string
}

// Setup is what was found. Only [Setup.Below] changes it.
type Setup struct {
	thread.Setup
	// Instructions hold for the whole workspace. The most general come first.
	Instructions []Instruction
	Skills       []Skill
	Agents       []Agent

	files workspace.Browser
	place Place
	// listings, taken and visited spare looking at a directory or a file twice.
	listings       map[string]listing
	taken, visited map[string]bool
	// admitted are the trees outside the project that the user has trusted it to lead to.
	admitted []string
	imports  int
	rules    []rule
	commands []command
}

// Find reads the set-up of a workspace.
func Find(files workspace.Browser, place Place) *Setup {
	s := &Setup{
		Setup: thread.Setup{Workspace: place.Workspace, Parts: []thread.SetupPart{}}, files: files, place: place,
		listings: map[string]listing{}, taken: map[string]bool{}, visited: map[string]bool{},
	}
	home := s.real(place.Own.Home)
	s.Project = ProjectOf(files, place.Workspace, home)
	if dir := s.real(place.Own.ConfigDir); dir != "" {
		s.Instructions = s.instruction(s.child(s.ownDir(dir), "AGENTS.md"), maxImportDepth)
	}
	dirs := between(s.Project, s.Workspace)
	for _, dir := range dirs {
		s.Instructions = append(s.Instructions, s.instructionsIn(dir, true)...)
	}
	// The first of a name wins.
	for _, dir := range slices.Backward(dirs) {
		root := spot{path: dir, own: dir == home}
		s.findNamed(root, s.child(root, ".opencode"))
	}
	if home != "" && home != s.Project {
		root := s.ownDir(home)
		s.listings[home] = listing{partial: true} // It is large, and only a few names are wanted.
		s.findNamed(root, spot{filepath.Join(home, ".config", "opencode"), root.own})
	}
	return s
}

// ProjectOf returns the root of a workspace's repository, or else the workspace. A home
// directory that is under git is no project for all that lies in it.
func ProjectOf(files workspace.Browser, workspace, home string) string {
	for dir := workspace; dir != home && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if files.IsRepository(dir) {
			return dir
		}
	}
	return workspace
}

// between lists the directories from top down to bottom, which lies in it.
func between(top, bottom string) []string {
	dirs := []string{bottom}
	for bottom != top && bottom != filepath.Dir(bottom) {
		bottom = filepath.Dir(bottom)
		dirs = append(dirs, bottom)
	}
	slices.Reverse(dirs)
	return dirs
}

func (s *Setup) findNamed(root, opencode spot) {
	claude := s.child(root, ".claude")
	s.findSkills(s.child(s.child(root, ".agents"), "skills"))
	s.findSkills(s.child(claude, "skills"))
	s.findAgents(s.child(claude, "agents"))
	s.findCommands(s.child(claude, "commands"), 0)
	for _, plural := range []string{"s", ""} {
		s.findSkills(s.child(opencode, "skill"+plural))
		s.findAgents(s.child(opencode, "agent"+plural))
		s.findCommands(s.child(opencode, "command"+plural), 1)
	}
}

// maxParts bounds the list. What is beyond it is still used.
const maxParts = 4096

// note records what has become of a part, or of one of its lines.
func (s *Setup) note(part thread.SetupPart, status thread.SetupStatus, line int, cause string) {
	if len(s.Parts) < maxParts {
		part.Status, part.Line, part.Cause = status, line, cause
		s.Parts = append(s.Parts, part)
	}
}

// name is a path as the model and the user would write it.
func (s *Setup) name(path string) string {
	if name, err := filepath.Rel(s.Workspace, path); err == nil && workspace.Within(s.Project, path) {
		return name
	}
	return path
}

// Describe says in one line what has become of a part.
func (s *Setup) Describe(part thread.SetupPart) string {
	part.File = s.name(part.File)
	line := part.Position()
	if part.Name != part.File {
		line = part.Name + ", in " + line
	}
	if part.Kind == thread.SetupInstructions && part.Description != "" {
		line += ", " + part.Description
	}
	if part.Status != thread.SetupLoaded {
		line += ", " + string(part.Status)
	}
	if part.Cause != "" {
		line += ": " + part.Cause
	}
	return line
}
