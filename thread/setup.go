package thread

import (
	"fmt"
	"slices"
)

// Setup is what a workspace's repository, and the user's home directory, hold for agents.
type Setup struct {
	// Workspace is the directory that was looked at.
	Workspace string `json:"workspace"`
	// Project is the root of the workspace's repository, or else the workspace.
	Project string `json:"project"`
	// Parts are all that was found.
	Parts []SetupPart `json:"parts"`
}

// SetupKind says what a part of a [Setup] is.
type SetupKind string

// The kinds that are only text.
const (
	SetupInstructions SetupKind = "instructions"
	SetupSkill        SetupKind = "skill"
	SetupAgent        SetupKind = "agent"
	SetupCommand      SetupKind = "command"
)

// SetupStatus says what has become of a part of a [Setup].
type SetupStatus string

// The statuses.
const (
	SetupLoaded SetupStatus = "loaded"
	// SetupCut is used, but not all of it.
	SetupCut SetupStatus = "cut"
	// SetupSkipped is broken, or out of reach.
	SetupSkipped SetupStatus = "skipped"
	// SetupIgnored is not supported, or another takes its place.
	SetupIgnored SetupStatus = "ignored"
	// SetupUntrusted does nothing until the user trusts it.
	SetupUntrusted SetupStatus = "untrusted"
)

// SetupPart is one thing that was found: a file, or something in one.
type SetupPart struct {
	// Kind says what it is.
	Kind SetupKind `json:"kind"`
	// Name is what it goes by.
	Name string `json:"name"`
	// Status says whether it is in use.
	Status SetupStatus `json:"status"`
	// File is absolute. Line counts from 1, and is zero for the whole file.
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
	// Cause says why it is not simply loaded.
	Cause string `json:"cause,omitempty"`
	// NeedsTrust says that it is used only while the user trusts its Digest.
	NeedsTrust bool   `json:"needs_trust,omitempty"`
	Digest     string `json:"digest,omitempty"`

	// Description says what it is for, in its own words.
	Description string `json:"description,omitempty"`
	// Slash says that a prompt which starts with /Name runs it, and Hint what may follow that.
	Slash bool   `json:"slash,omitempty"`
	Hint  string `json:"hint,omitempty"`
}

// Position is the part's file, with its line if it has one.
func (p SetupPart) Position() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Commands returns the commands and skills that a prompt can run.
func (s Setup) Commands() []SetupPart {
	return slices.DeleteFunc(slices.Clone(s.Parts), func(p SetupPart) bool { return !p.Slash })
}
