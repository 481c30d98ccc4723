// Package config reads the daemon's TOML file. It only ever reads: nothing in
// holdfast rewrites that file.
package config

import (
	"bytes"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Config is a checked configuration with its defaults filled in. A field's tag names its
// top-level key. A "turn" key is read for each turn, and a "start" key is built into
// listeners, sandboxes and processes at the start.
type Config struct {
	// Path is where the file is, or would be if it existed.
	Path string

	// Provider names the default route. Empty leaves it to the environment.
	Provider string `turn:"provider"`
	// ProviderLine is the line that sets Provider, for error messages.
	ProviderLine int
	// Model, if set, replaces the default model of Provider.
	Model string `turn:"model"`
	// Custom is the route given by a top-level base_url and the keys beside it. It has no id.
	Custom    *Provider           `turn:"base_url"`
	Providers map[string]Provider `turn:"providers"`
	Models    []Model             `turn:"models"`
	Prices    []ModelPrice        `turn:"prices"`

	Agents     map[string]Agent     `turn:"agents"`
	MCPServers map[string]MCPServer `start:"mcp"`
	Webhooks   map[string]Webhook   `start:"webhooks"`
	Push       Push                 `start:"push"`

	Profiles map[string]decide.Profile `turn:"profiles"`
	JWTs     []JWT                     `turn:"jwt"`

	// Defaults are for the settings that a thread leaves unset. Each has its own key, read for each turn.
	Defaults  thread.Patch
	Budget    thread.Budget        `turn:"budget"`
	OnRestart thread.RestartPolicy `start:"on_restart"`
	// ApprovalTimeout is zero if approvals wait for ever.
	ApprovalTimeout   time.Duration `turn:"approval_timeout"`
	ClientToolTimeout time.Duration `turn:"client_tool_timeout"`
	ModelIdleTimeout  time.Duration `turn:"model_idle_timeout"`
	ModelCallTimeout  time.Duration `turn:"model_call_timeout"`
	LeaseTTL          time.Duration `start:"lease_ttl"`
	MaxRunningTurns   int           `start:"max_running_turns"`
	// ModelPatience is zero if no turn waits for its provider.
	ModelPatience time.Duration `turn:"model_patience"`
	// CommandGrace is zero if commands end with the daemon.
	CommandGrace time.Duration `start:"command_grace"`
	// Retention is zero if threads are kept for ever.
	Retention time.Duration `start:"retention"`
	// AuditRetention is zero if the audit log is kept for ever.
	AuditRetention time.Duration `start:"audit_retention"`

	// Sandbox is "auto", "required" or "off".
	Sandbox string `start:"sandbox"`
	// SandboxWritable holds absolute paths: "~/" has been expanded.
	SandboxWritable []string      `start:"sandbox_writable"`
	Rules           []thread.Rule `turn:"rules"`
	// WorktreeDir is absolute, or empty for a directory beside the data directory.
	WorktreeDir string `start:"worktree_dir"`
	// Granted is what every thread's commands get, although it is withheld by default.
	Granted thread.Needs `turn:"granted"`

	AllowedHosts []string `start:"allowed_hosts"`
	CORSOrigins  []string `start:"cors_origins"`

	LogLevel slog.Level `start:"log_level"`
	// LogFormat is "text" or "json".
	LogFormat string `start:"log_format"`
	// OTLPEndpoint is an http or https URL, or empty.
	OTLPEndpoint string `start:"otlp_endpoint"`
}

// Default returns the configuration of a daemon with no file.
var Default = sync.OnceValue(func() Config {
	cfg, _ := read(nil, nil) // What is absent cannot be wrong.
	return cfg
})

// Position names a line of the file as path:line, or as much of that as is
// known.
func (c Config) Position(line int) string {
	switch {
	case c.Path == "":
		return "the config file"
	case line == 0:
		return c.Path
	}
	return fmt.Sprintf("%s:%d", c.Path, line)
}

// Changed lists the top-level keys whose values differ, in order: those that are read for each
// turn, and those that are read at the start. An entry that has only moved to another line is the same.
func Changed(before, after Config) (turn, start []string) {
	// JSON leaves out the lines.
	differ := func(a, b any) bool { return !bytes.Equal(rawjson.Of(a), rawjson.Of(b)) }
	turn, start = []string{}, []string{}
	for field, value := range reflect.ValueOf(before).Fields() {
		changed := differ(value.Interface(), reflect.ValueOf(after).FieldByIndex(field.Index).Interface())
		if key, ok := field.Tag.Lookup("turn"); ok && changed {
			turn = append(turn, key)
		} else if key, ok := field.Tag.Lookup("start"); ok && changed {
			start = append(start, key)
		}
	}
	for _, s := range setting.All {
		if differ(s.Value(before.Defaults), s.Value(after.Defaults)) {
			turn = append(turn, s.Key)
		}
	}
	slices.Sort(turn)
	slices.Sort(start)
	return turn, start
}
