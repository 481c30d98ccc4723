//go:build linux

package main

import (
	"fmt"
	"path/filepath"
)

// A toolbox makes a step into the call that a product's own prompt and tools ask of its model.
type toolbox func(workspace string, s step) (name string, arguments obj)

var toolboxes = map[string]toolbox{
	"holdfast":  fileTools{shell: "bash", file: "path", old: "old_text", new: "new_text"}.call,
	"opencode1": fileTools{shell: "bash", file: "filePath", old: "oldString", new: "newString", absolute: true}.call,
	"opencode2": fileTools{shell: "shell", file: "path", old: "oldString", new: "newString"}.call,
	"codex":     codexCall,
}

// fileTools has the names in which products with read, grep, glob and edit differ.
type fileTools struct {
	shell, file, old, new string
	absolute              bool
}

func (f fileTools) call(workspace string, s step) (string, obj) {
	if f.absolute {
		s.path = filepath.Join(workspace, s.path)
	}
	switch s.action {
	case reads:
		return "read", obj{f.file: s.path}
	case searches:
		return "grep", obj{"pattern": s.text, "path": s.path}
	case globs:
		return "glob", obj{"pattern": s.text, "path": s.path}
	case edits:
		return "edit", obj{f.file: s.path, f.old: s.old, f.new: s.new}
	case runs:
	}
	return f.shell, obj{"command": s.text}
}

// codexCall does everything in the shell. Codex recognizes apply_patch there, and applies it itself.
func codexCall(_ string, s step) (string, obj) {
	command := s.text
	switch s.action {
	case reads:
		command = "cat " + s.path
	case searches:
		command = fmt.Sprintf("rg -n '%s' %s", s.text, s.path)
	case globs:
		command = fmt.Sprintf("rg --files -g '%s' %s", s.text, s.path)
	case edits:
		command = fmt.Sprintf("apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: %s\n@@\n-%s\n+%s\n"+
			"*** End Patch\nEOF", s.path, s.old, s.new)
	case runs:
	}
	// A login shell would add whatever this machine's profile runs. A command must not outlast its call.
	return "exec_command", obj{"cmd": command, "login": false, "yield_time_ms": 30_000}
}
