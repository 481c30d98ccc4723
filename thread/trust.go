package thread

import "time"

// Trust is what a directory's own files would run or allow, and how much of that its user has agreed to.
type Trust struct {
	// Dir is the directory.
	Dir string `json:"dir"`
	// Digest stands for all that trusting the directory would record now.
	Digest string `json:"digest"`
	// Entries are the things to trust, each with its state.
	Entries []TrustEntry `json:"entries"`
	// Skipped is what its files hold that holdfast will not use.
	Skipped []SetupPart `json:"skipped,omitempty"`
	// TrustedAt is zero if nothing has been trusted.
	TrustedAt time.Time `json:"trusted_at,omitzero"`
}

// TrustGrant trusts a directory, provided that it still is as it was shown.
type TrustGrant struct {
	// Dir is the directory.
	Dir string `json:"dir"`
	// Digest is the one that its review gave.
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
	// State says whether it is trusted as it is now.
	State TrustState `json:"state,omitempty"`
	// Dir is the directory whose file has it, which may be above the workspace. File is relative to that.
	Dir  string `json:"dir,omitempty"`
	File string `json:"file"`
	// Line is where in its file it stands.
	Line int `json:"line,omitempty"`
	// Digest stands for its content, that of its scripts included.
	Digest string `json:"digest"`

	// Hook is set if it is a hook.
	Hook *Hook `json:"hook,omitempty"`
	// Server is set if it is an MCP server.
	Server *MCPServer `json:"server,omitempty"`
	// Permission is set if it is an entry of a permission list.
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
	// Event says when it runs.
	Event HookEvent `json:"event"`
	// Matcher narrows it to the tools, or other subjects of its event, whose names match.
	Matcher string `json:"matcher,omitempty"`
	// If narrows it to the calls that an entry of a permission list would match.
	If string `json:"if,omitempty"`
	// Command is the shell command.
	Command string `json:"command"`
	// TimeoutSeconds is how long it may run.
	TimeoutSeconds float64 `json:"timeout_seconds"`
}

// MCPServer is an entry of .mcp.json, with its variables not yet expanded.
type MCPServer struct {
	// Name is what its tools' names begin with.
	Name string `json:"name"`
	// Command is the program and the arguments of a server that runs locally.
	Command []string `json:"command,omitempty"`
	// Env has variables for that program.
	Env map[string]string `json:"env,omitempty"`
	// URL is the address of a remote server.
	URL string `json:"url,omitempty"`
	// Headers are sent with each request to it.
	Headers map[string]string `json:"headers,omitempty"`
	// OAuth says how to log in to it.
	OAuth MCPOAuth `json:"oauth,omitzero"`
}

// MCPOAuth is for a server that does not register its clients by itself.
type MCPOAuth struct {
	// ClientID is the id under which the client is registered.
	ClientID string `json:"client_id,omitempty"`
	// CallbackPort is the local port of the redirect that is registered for it.
	CallbackPort int `json:"callback_port,omitempty"`
	// Scopes are separated by spaces.
	Scopes string `json:"scopes,omitempty"`
}

// Permission is an entry of one of Claude Code's permission lists, such as Bash(go test:*).
type Permission struct {
	// Effect says which list it is in.
	Effect Effect `json:"effect"`
	// Text is the entry as it is written.
	Text string `json:"text"`
}

func (p Permission) String() string { return string(p.Effect) + " " + p.Text }

// Script is a file as it was at one time.
type Script struct {
	// Path names the file.
	Path string `json:"path"`
	// Digest is empty if there was no such file.
	Digest string `json:"digest,omitempty"`
}
