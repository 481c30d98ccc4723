package thread

import "time"

// Trust is what a directory's own files would run or allow, and how much of that its user has agreed to.
type Trust struct {
	Dir string `json:"dir"`
	// Digest stands for all that trusting the directory would record now.
	Digest  string       `json:"digest"`
	Entries []TrustEntry `json:"entries"`
	// Skipped is what its files hold that holdfast will not use.
	Skipped []SetupPart `json:"skipped,omitempty"`
	// TrustedAt is zero if nothing has been trusted.
	TrustedAt time.Time `json:"trusted_at,omitzero"`
}

// TrustGrant trusts a directory, provided that it still is as it was shown.
type TrustGrant struct {
	Dir    string `json:"dir"`
	Digest string `json:"digest"`
}

// The kinds of [SetupPart] that run a program or change a permission.
const (
	SetupHook       SetupKind = "hook"
	SetupServer     SetupKind = "mcp_server"
	SetupPermission SetupKind = "permission"
	// SetupSettings is any other part of a file of hooks and permissions.
	SetupSettings SetupKind = "settings"
)

// TrustState says how an entry compares with what was trusted.
type TrustState string

// The states. An entry that has changed shows as one that is gone and one that is new.
const (
	TrustKept TrustState = "trusted"
	TrustNew  TrustState = "new"
	TrustGone TrustState = "gone"
)

// TrustEntry is one thing to trust. It has one of Hook, Server, Permission and Link.
type TrustEntry struct {
	State TrustState `json:"state,omitempty"`
	// Dir is the directory whose file has it, which may be above the workspace. File is relative to that.
	Dir  string `json:"dir,omitempty"`
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
	// Digest stands for its content, that of its scripts included.
	Digest string `json:"digest"`

	Hook       *Hook       `json:"hook,omitempty"`
	Server     *MCPServer  `json:"server,omitempty"`
	Permission *Permission `json:"permission,omitempty"`
	// Link names an instruction file, skill or import that lies outside the project.
	Link string `json:"link,omitempty"`

	// Scripts are the directory's files that a hook or server runs.
	Scripts []Script `json:"scripts,omitempty"`
	// Runner names a program, such as make, through which it runs more of the project's code than its
	// scripts. Such a hook runs in the sandbox.
	Runner string `json:"runner,omitempty"`
}

// Restricts reports whether it only denies or asks, and so holds without trust.
func (e TrustEntry) Restricts() bool {
	return e.Permission != nil && e.Permission.Effect != EffectAllow
}

// Waits reports whether it does nothing until it is trusted.
func (e TrustEntry) Waits() bool { return e.State == TrustNew && !e.Restricts() }

// HookEvent is a moment at which hooks run, by its name in Claude Code and Codex.
type HookEvent string

// The events.
const (
	HookSessionStart HookEvent = "SessionStart"
	HookPrompt       HookEvent = "UserPromptSubmit"
	HookPreTool      HookEvent = "PreToolUse"
	HookPostTool     HookEvent = "PostToolUse"
	HookToolFailure  HookEvent = "PostToolUseFailure"
	HookPreCompact   HookEvent = "PreCompact"
	HookStop         HookEvent = "Stop"
	HookChildStop    HookEvent = "SubagentStop"
)

// Hook is a shell command that runs at an event.
type Hook struct {
	Event   HookEvent `json:"event"`
	Matcher string    `json:"matcher,omitempty"`
	// If narrows it to the calls that an entry of a permission list would match.
	If             string  `json:"if,omitempty"`
	Command        string  `json:"command"`
	TimeoutSeconds float64 `json:"timeout_seconds"`
}

// MCPServer is an entry of .mcp.json, with its variables not yet expanded.
type MCPServer struct {
	Name    string            `json:"name"`
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	OAuth   MCPOAuth          `json:"oauth,omitzero"`
}

// MCPOAuth is for a server that does not register its clients by itself.
type MCPOAuth struct {
	ClientID     string `json:"client_id,omitempty"`
	CallbackPort int    `json:"callback_port,omitempty"`
	// Scopes are separated by spaces.
	Scopes string `json:"scopes,omitempty"`
}

// Permission is an entry of one of Claude Code's permission lists, such as Bash(go test:*).
type Permission struct {
	Effect Effect `json:"effect"`
	Text   string `json:"text"`
}

func (p Permission) String() string { return string(p.Effect) + " " + p.Text }

// Script is a file as it was at one time.
type Script struct {
	Path string `json:"path"`
	// Digest is empty if there was no such file.
	Digest string `json:"digest,omitempty"`
}
