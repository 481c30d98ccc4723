package thread

import (
	"slices"
	"strings"
)

// Mode says what kind of work a turn does.
type Mode string

// The modes. [ModePlan] cannot write, and runs only commands that only look.
// [ModeOperate] is told to delegate. [ModeYolo] is accepted as a short form of
// [ModeAgent] with [FullAccess].
const (
	ModeAgent   Mode = "agent"
	ModePlan    Mode = "plan"
	ModeOperate Mode = "operate"
	ModeYolo    Mode = "yolo"
)

// ParseMode reads a mode's name, alias or number, in any letter case.
func ParseMode(text string) (Mode, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "agent", "act", "auto", "1":
		return ModeAgent, nil
	case "plan", "2":
		return ModePlan, nil
	case "operate", "3":
		return ModeOperate, nil
	case "yolo", "4":
		return ModeYolo, nil
	}
	return "", Errorf(CodeInvalid, "mode %.80q is not one of agent, plan, operate, yolo", text)
}

// Posture says when a turn must ask before it acts.
type Posture string

// The postures. Under [Ask] a write waits for a person, and so does a command unless
// it only looks. [AutoReview] never waits: it allows edits in the workspace and any
// sandboxed command, and denies the rest. [FullAccess] also allows other tools, and
// asks only for secrets, to leave the sandbox, or where a rule says so.
const (
	Ask        Posture = "ask"
	AutoReview Posture = "auto_review"
	FullAccess Posture = "full_access"
)

// ParsePosture reads a posture's name, spelled with "-" or "_".
func ParsePosture(text string) (Posture, error) {
	p := Posture(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "-", "_"))
	if p != Ask && p != AutoReview && p != FullAccess {
		return "", Errorf(CodeInvalid, "permission_posture %.80q is not one of ask, auto_review, full_access", text)
	}
	return p, nil
}

// RestartPolicy says what becomes of an unfinished turn when the runtime
// starts again.
type RestartPolicy string

// The restart policies.
const (
	RestartResume    RestartPolicy = "resume"
	RestartInterrupt RestartPolicy = "interrupt"
)

// Effect is what a [Rule] does to the calls that it matches.
type Effect string

// The effects. Where several rules match, deny beats ask and ask beats allow.
const (
	EffectAllow Effect = "allow"
	EffectAsk   Effect = "ask"
	EffectDeny  Effect = "deny"
)

// Rule allows, holds back or forbids tool calls. It has a Command, a Path, a
// Host, or only a Tool.
type Rule struct {
	// Effect is what becomes of a call that the rule matches.
	Effect Effect `json:"effect"`
	// Command is a program and its leading arguments, such as "git status".
	Command string `json:"command,omitempty"`
	// Path is a glob, such as "docs/**".
	Path string `json:"path,omitempty"`
	// Host is one that web_fetch would fetch from, written as in a network's list, such as "*.example.com".
	Host string `json:"host,omitempty"`
	// Tool narrows a Path rule to one file tool, to bash, or as "edits" to the tools that
	// change files. Alone it names an MCP or Go tool or, ending in "*", all whose names begin so.
	// "bash" alone stands for every command.
	Tool string `json:"tool,omitempty"`
}

// Needs names what commands do not get by default.
type Needs struct {
	// Env names variables that are withheld as secrets.
	Env []string `json:"env,omitempty"`
	// Paths are absolute. Each is a file, or a directory with all that is in it.
	Paths []string `json:"paths,omitempty"`
	// Hosts are the names of machines to connect to.
	Hosts []string `json:"hosts,omitempty"`
}

// IsZero reports whether n names nothing.
func (n Needs) IsZero() bool { return len(n.Env)+len(n.Paths)+len(n.Hosts) == 0 }

// With returns all that n or more names, sorted.
func (n Needs) With(more Needs) Needs {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return Needs{Env: union(n.Env, more.Env), Paths: union(n.Paths, more.Paths), Hosts: union(n.Hosts, more.Hosts)}
}
