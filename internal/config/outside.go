package config

import (
	"math"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Program is a process that the daemon starts.
type Program struct {
	// Command is the program and its arguments. No shell reads it.
	Command []string
	// Env holds literal values.
	Env map[string]string
	// PassEnv names variables that are passed on from the daemon's environment.
	PassEnv []string
}

// Agent is an external agent that speaks ACP.
type Agent struct {
	Program
	// Model is empty if the agent chooses.
	Model string
	// Mode, if set, names the agent's own mode in which it asks before it acts.
	Mode string
	Line int `json:"-"`
}

// MCPServer has exactly one of Command and URL.
type MCPServer struct {
	Program
	URL            string
	Headers        map[string]string
	BearerTokenEnv string
	OAuth          OAuth
	// Timeout is zero if unset.
	Timeout time.Duration
	Line    int `json:"-"`
}

// OAuth is for a login to an MCP server that admits only clients which it knows, or needs other scopes than it names.
type OAuth struct {
	ClientID, ClientSecretEnv string
	// CallbackPort is zero for any.
	CallbackPort int
	Scopes       []string
}

// Webhook is a URL to tell of events.
type Webhook struct {
	URL string
	// At most one of Secret and SecretEnv is set.
	Secret    string
	SecretEnv string
	// OldSecret or OldSecretEnv signs too, during a rotation.
	OldSecret, OldSecretEnv string
	// Timeout is that of one request, or zero for the default.
	Timeout time.Duration
	// Events is never empty.
	Events []thread.NoticeType
	Line   int `json:"-"`
}

func readProgram(t *value) Program {
	argument := func(v *value, example string) string { return v.literal(example, "\x00") }
	p := Program{
		Command: list(t.get("command"), "some-program", argument),
		Env:     t.get("env").pairs(`{ LOG = "quiet" }`, variableName, "\x00"),
		PassEnv: list(t.get("pass_env"), "SOME_KEY", (*value).variable),
	}
	if len(p.Command) == 0 || strings.TrimSpace(p.Command[0]) == "" {
		t.refuse("names no program", `write it as command = ["some-program", "an-argument"]`, "command")
	}
	return p
}

func readAgent(t *value) Agent {
	if !t.has("command") {
		t.fail("has no command", `add one, as in command = ["opencode", "acp"]`)
	}
	return Agent{readProgram(t), t.get("model").text("some-model"), t.get("mode").text("default"), t.line()}
}

func readMCPServer(t *value) MCPServer {
	switch {
	case t.has("command") == t.has("url"):
		t.fail("needs exactly one of command and url",
			"give command for a program to start, or url for a running server")
	case t.has("url"):
		t.refuse("has no effect without command", "remove it", "env", "pass_env")
	default:
		t.refuse("has no effect without url", "remove it", "headers", "bearer_token_env", "oauth")
	}
	return MCPServer{
		Program:        readProgram(t),
		URL:            t.get("url").webURL("https://mcp.example.com/mcp"),
		Headers:        t.get("headers").pairs(`{ X-Team = "blue" }`, usableName, "\x00\r\n"),
		BearerTokenEnv: t.get("bearer_token_env").variable("SOME_TOKEN"),
		OAuth:          readOAuth(t.section("oauth", `{ client_id = "...", callback_port = 8123 }`)),
		Timeout:        t.get("timeout").duration(time.Millisecond),
		Line:           t.line(),
	}
}

func readOAuth(t *value) OAuth {
	if !t.has("client_id") {
		t.refuse("has no effect without client_id", "remove it", "client_secret_env")
	}
	port := t.get("callback_port")
	if count[int](port) > math.MaxUint16 {
		port.fail("is out of range", "use a number from 1 to 65535")
	}
	return OAuth{
		ClientID: t.get("client_id").text("..."), ClientSecretEnv: t.get("client_secret_env").variable("SOME_SECRET"),
		CallbackPort: count[int](port), Scopes: list(t.get("scopes"), "read", (*value).text),
	}
}

func readWebhook(t *value) Webhook {
	const example = "https://example.com/hook"
	hook := Webhook{
		URL: t.get("url").webURL(example), Timeout: t.get("timeout").duration(time.Millisecond), Line: t.line(),
		Events: []thread.NoticeType{thread.NoticeNeedsYou, thread.NoticeFinished},
	}
	hook.OldSecret, hook.OldSecretEnv = t.secret("old_secret", "OLD_HOOK_SECRET")
	if hook.Secret, hook.SecretEnv = t.secret("secret", "HOOK_SECRET"); hook.URL == "" {
		t.fail("has no url", `add one, as in url = "`+example+`"`)
	}
	if events := t.get("events"); events.given() {
		hook.Events = choices(events, thread.NoticeNeedsYou, thread.NoticeFinished, thread.NoticeWaiting,
			thread.NoticeToolCall, thread.NoticeRunTool)
		if len(hook.Events) == 0 {
			events.fail("is empty", "name an event, or remove the line to get needs_you and finished")
		}
	}
	return hook
}
