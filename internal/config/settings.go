package config

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// readConfig has every top-level key, and its default.
func readConfig(top *value) Config {
	timeout := func(key string) time.Duration { return top.get(key).duration(time.Millisecond) }
	granted := top.section("granted", `{ env = ["NPM_TOKEN"], paths = ["~/.npmrc"] }`)
	prices, models := subjects{}, subjects{}
	cfg := Config{
		Provider:     top.get("provider").text("local"),
		ProviderLine: top.get("provider").line(),
		Providers:    entries(top.get("providers"), "local", readProviderEntry),
		Models:       tables(top.get("models"), models.readModel),
		Prices:       tables(top.get("prices"), prices.readPrice),
		Agents:       entries(top.get("agents"), "opencode", readAgent),
		MCPServers:   entries(top.get("mcp"), "files", readMCPServer),
		Webhooks:     entries(top.get("webhooks"), "pager", readWebhook),
		Push:         readPush(top.section("push", `{ delay = "30s" }`)),

		Profiles: readProfiles(top.get("profiles")),
		Defaults: readDefaults(top),
		Budget:   readBudget(top.section("budget", "{ max_model_calls = 500 }")),
		OnRestart: cmp.Or(choice(top.get("on_restart"), thread.RestartResume, thread.RestartInterrupt),
			thread.RestartResume),
		ApprovalTimeout:   top.get("approval_timeout").duration(0),
		ClientToolTimeout: cmp.Or(timeout("client_tool_timeout"), 5*time.Minute),
		ModelIdleTimeout:  cmp.Or(timeout("model_idle_timeout"), 5*time.Minute),
		ModelCallTimeout:  cmp.Or(timeout("model_call_timeout"), time.Hour),
		ModelPatience:     6 * time.Hour,
		LeaseTTL:          cmp.Or(top.get("lease_ttl").duration(500*time.Millisecond), 10*time.Second),
		MaxRunningTurns:   cmp.Or(count[int](top.get("max_running_turns")), 1024),
		CommandGrace:      time.Minute,
		AuditRetention:    top.get("audit_retention").duration(0),
		Retention:         top.get("retention").duration(0),

		Sandbox:         cmp.Or(choice(top.get("sandbox"), "auto", "required", "off"), "auto"),
		SandboxWritable: list(top.get("sandbox_writable"), "~/.cache/my-tool", readPath),
		Rules:           tables(top.get("rules"), readRule),
		Granted: thread.Needs{
			Env:   list(granted.get("env"), "NPM_TOKEN", (*value).variable),
			Paths: list(granted.get("paths"), "~/.npmrc", readGrantedPath),
		},
		AllowedHosts: list(top.get("allowed_hosts"), "agents.example.com", readHost),
		CORSOrigins:  list(top.get("cors_origins"), "https://app.example.com", readOrigin),

		LogFormat:    cmp.Or(choice(top.get("log_format"), "text", "json"), "text"),
		OTLPEndpoint: top.get("otlp_endpoint").webURL("http://127.0.0.1:4318"),
	}
	if dir := top.get("worktree_dir"); dir.given() {
		cfg.WorktreeDir = readPath(dir, "~/worktrees")
	}
	if grace := top.get("command_grace"); grace.given() {
		cfg.CommandGrace = grace.duration(0)
	}
	if patience := top.get("model_patience"); patience.given() {
		cfg.ModelPatience = patience.duration(0)
	}
	// Each of the choices is a level, and no choice leaves it at info.
	_ = cfg.LogLevel.UnmarshalText([]byte(choice(top.get("log_level"), "debug", "info", "warn", "error")))
	cfg.JWTs = readJWTs(top.get("jwt"), cfg.Profiles)
	readTopLevelRoute(top, &cfg)
	return cfg
}

// readDefaults reads each thread setting that has a key.
func readDefaults(top *value) (defaults thread.Patch) {
	for _, s := range setting.All {
		if s.Key != "" && top.has(s.Key) {
			readSetting(top.get(s.Key), &s, &defaults)
		}
	}
	return defaults
}

func readSetting(v *value, s *setting.Setting, into *thread.Patch) {
	var text string
	switch {
	case s.Name == "network":
		text = readNetwork(v)
	case s.Name == "permission_posture": // It has more spellings than its choices.
		text = v.text("auto_review")
	case s.Choices != nil:
		text = choice(v, s.Choices...)
	case s.Kind() == reflect.String:
		text = v.text("...")
	case s.Kind() == reflect.Bool:
		text = strconv.FormatBool(v.flag())
	default:
		text = strconv.Itoa(count[int](v))
	}
	if err := s.Set(into, text); err != nil {
		v.fail("is not valid", err.Error())
	}
}

// readNetwork returns the setting as its flag takes it.
func readNetwork(v *value) string {
	if on, ok := v.raw.(bool); ok {
		return strconv.FormatBool(on)
	}
	entries := each(v, "true or false, or a list of hosts", v.like(`["registries", "example.com"]`),
		func(entry *value) string { return entry.text("example.com") })
	return cmp.Or(strings.Join(entries, ","), "off")
}

func readBudget(t *value) thread.Budget {
	return thread.Budget{
		MaxCostUSD:    readMaxCost(t),
		MaxTokens:     ifGiven(t.get("max_tokens"), count[int64]),
		MaxModelCalls: ifGiven(t.get("max_model_calls"), count[int64]),
		MaxSeconds:    ifGiven(t.get("max_seconds"), count[float64]),
		OnLimit:       choice(t.get("on_limit"), thread.OnLimitFail, thread.OnLimitAsk),
	}
}

func readRule(t *value) thread.Rule {
	rule := thread.Rule{
		Command: t.get("command").text("git status"),
		Path:    t.get("path").text("docs/**"),
		Host:    t.get("host").text("example.com"),
		Tool:    t.get("tool").text("edit"),
		Effect:  choice(t.get("effect"), thread.EffectAllow, thread.EffectAsk, thread.EffectDeny),
	}
	if err := policy.CheckRule(rule); err != nil {
		t.report(string(t.path)+": "+err.Error(), `a rule looks like { effect = "allow", command = "git status" }`)
	}
	return rule
}

func readPath(v *value, example string) string {
	path := v.text(example)
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		if path = filepath.Join(home, rest); err != nil {
			v.fail("is not valid", "HOME is not set, so write the absolute path")
		}
	}
	if !filepath.IsAbs(path) {
		v.fail("is not valid", `start the path with "/" or "~/"`)
	}
	return filepath.Clean(path)
}

// readGrantedPath follows symlinks now, since a command could lead one elsewhere later.
func readGrantedPath(v *value, example string) string {
	path := readPath(v, example)
	resolved, _ := filepath.EvalSymlinks(path) // It need not exist yet.
	return cmp.Or(resolved, path)
}

func readHost(v *value, example string) string {
	host := v.text(example)
	if u, err := url.Parse("//" + host); err != nil || u.Host != host || strings.ContainsAny(host, "*,") {
		v.fail("is not valid", `write one exact host name with no scheme or path, as in "`+example+`"`)
	}
	return strings.ToLower(host)
}

// readOrigin returns the origin as a browser sends it.
func readOrigin(v *value, example string) string {
	origin := strings.ToLower(strings.TrimSuffix(v.text(example), "/"))
	u, err := url.Parse(origin)
	if err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host || strings.ContainsAny(origin, "*,") {
		v.fail("is not valid", `write one exact scheme and host with no path, as in "`+example+`"`)
		return ""
	}
	return strings.TrimSuffix(origin, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
}
