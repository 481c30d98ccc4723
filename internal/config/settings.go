package config

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

func readSettings(top *table, cfg *Config) {
	top.unsupported("agents", "mcp")

	choice(top, "on_restart", &cfg.OnRestart, thread.RestartResume, thread.RestartInterrupt)
	top.duration("approval_timeout", &cfg.ApprovalTimeout, 0)
	top.duration("client_tool_timeout", &cfg.ClientToolTimeout, time.Millisecond)
	top.duration("model_idle_timeout", &cfg.ModelIdleTimeout, time.Millisecond)
	top.duration("lease_ttl", &cfg.LeaseTTL, 500*time.Millisecond)
	top.count("max_running_turns", &cfg.MaxRunningTurns)

	choice(top, "sandbox", &cfg.Sandbox, "auto", "required", "off")
	if network, ok := top.flag("sandbox_network"); ok {
		cfg.SandboxNetwork = &network
	}
	cfg.SandboxWritable = top.texts("sandbox_writable", "~/.cache/my-tool", cleanWritable)
	cfg.AllowedHosts = top.texts("allowed_hosts", "agents.example.com", cleanHost)
	cfg.CORSOrigins = top.texts("cors_origins", "https://app.example.com", cleanOrigin)

	cfg.Provider, cfg.ProviderLine = top.text("provider", "local"), top.line("provider")
	custom := readProvider(top)
	budget := top.table("budget", "{ max_model_calls = 500 }")
	providers := top.table("providers", `{ local = { base_url = "http://127.0.0.1:1234/v1" } }`)
	rules := top.tables("rules")
	top.refuseUnknown()

	budget.unsupported("max_cost_usd", "max_tokens", "max_seconds")
	budget.count("max_model_calls", &cfg.MaxModelCalls)
	budget.refuseUnknown()
	for _, rule := range rules {
		cfg.Rules = append(cfg.Rules, readRule(rule))
	}
	cfg.Providers = readEntries(providers)
	placeTopLevelRoute(top, custom, cfg)
}

func readRule(t *table) thread.Rule {
	rule := thread.Rule{
		Command: t.text("command", "git status"),
		Path:    t.text("path", "docs/**"),
		Tool:    t.text("tool", "edit"),
	}
	choice(t, "effect", &rule.Effect, thread.EffectAllow, thread.EffectAsk, thread.EffectDeny)
	t.refuseUnknown()
	if err := policy.CheckRule(rule); err != nil {
		t.doc.fail(t.path, string(t.path)+": "+err.Error(), `a rule looks like { effect = "allow", command = "git status" }`)
	}
	return rule
}

func cleanWritable(path string) (string, error) {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("HOME is not set, so write the absolute path")
		}
		path = filepath.Join(home, rest)
	}
	if !filepath.IsAbs(path) {
		return "", errors.New(`start the path with "/" or "~/"`)
	}
	return filepath.Clean(path), nil
}

func cleanHost(host string) (string, error) {
	parsed, err := url.Parse("//" + host)
	if err != nil || host == "" || parsed.Host != host || strings.ContainsAny(host, "*,") {
		return "", errors.New(`write one exact host name with no scheme or path, as in "agents.example.com"`)
	}
	return strings.ToLower(host), nil
}

// cleanOrigin returns the origin as a browser sends it.
func cleanOrigin(origin string) (string, error) {
	origin = strings.ToLower(strings.TrimSuffix(origin, "/"))
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Host == "" || origin != parsed.Scheme+"://"+parsed.Host || strings.ContainsAny(origin, "*,") {
		return "", errors.New(`write one exact scheme and host with no path, as in "https://app.example.com"`)
	}
	if port := parsed.Port(); parsed.Scheme == "http" && port == "80" || parsed.Scheme == "https" && port == "443" {
		origin = strings.TrimSuffix(origin, ":"+port)
	}
	return origin, nil
}
