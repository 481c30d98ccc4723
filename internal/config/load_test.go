package config

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

func loadText(t *testing.T, text string) (string, Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := Load(path, true)
	if after, _ := os.ReadFile(path); string(after) != text {
		t.Error("Load changed the file")
	}
	return path, cfg, err
}

func TestEveryKeyLoadsHoweverTheFileWasSaved(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	source, err := os.ReadFile("testdata/full.toml")
	if err != nil {
		t.Fatal(err)
	}
	want := Config{
		Provider: "local", ProviderLine: 2, OnRestart: thread.RestartInterrupt,
		ApprovalTimeout: 90 * time.Minute, ClientToolTimeout: 30 * time.Second, ModelIdleTimeout: 2 * time.Minute,
		ModelCallTimeout: 20 * time.Minute,
		Granted:          thread.Needs{Env: []string{"NPM_TOKEN"}, Paths: []string{"/home/ada/.npmrc"}},
		LeaseTTL:         15 * time.Second, MaxRunningTurns: 64, Retention: 720 * time.Hour,
		AuditRetention: 9600 * time.Hour,
		CommandGrace:   2 * time.Minute,
		Push:           Push{30 * time.Second, "mailto:ops@example.com", []string{"*.push.apple.com"}},
		Budget: thread.Budget{
			MaxCostUSD: new(2.5), MaxTokens: new(int64(100000)), MaxModelCalls: new(int64(40)), MaxSeconds: new(600.0),
		},
		Defaults: thread.Patch{
			Overrides: thread.Overrides{Network: thread.Network{}, ReasoningEffort: new(thread.EffortHigh)}},
		LogLevel: slog.LevelWarn, LogFormat: "json", OTLPEndpoint: "http://127.0.0.1:4318",
		Agents: map[string]Agent{"opencode": {Model: "m", Line: 43, Program: Program{
			Command: []string{"opencode", "acp", " "}, Env: map[string]string{"MODE": "quiet"},
			PassEnv: []string{"ZEN_KEY"},
		}}},
		MCPServers: map[string]MCPServer{
			"files": {Program: Program{Command: []string{"mcp-server-filesystem", "."}},
				Timeout: time.Minute, Line: 49},
			"web": {URL: "https://mcp.example.com/mcp", Headers: map[string]string{"X-Team": "a"},
				BearerTokenEnv: "WEB_TOKEN", Line: 53},
		},
		Webhooks: map[string]Webhook{"pager": {
			URL: "https://example.com/hook", SecretEnv: "HOOK_SECRET",
			Events: []thread.NoticeType{thread.NoticeNeedsYou, thread.NoticeFinished},
			Line:   58,
		}},
		Prices: []ModelPrice{{
			Provider: "openai", Model: "m", From: time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC), AboveInputTokens: 200000,
			Price: Price{Input: 2, Cached: 2, CacheWrite: 2, Output: 8}, Line: 62,
		}},
		Models:          []Model{{Provider: "openai", Model: "m", ContextWindow: 64000, TextOnly: new(true), Line: 70}},
		Sandbox:         "required",
		SandboxWritable: []string{"/var/cache/café", "/home/ada/.cache/tool"},
		WorktreeDir:     "/home/ada/worktrees",
		AllowedHosts:    []string{"agents.example.com"},
		CORSOrigins:     []string{"https://app.example.com", "http://localhost:3000"},
		Providers: map[string]Provider{"local": {
			Kind: KindChat, BaseURL: "http://127.0.0.1:1234/v1", Model: "some-model", APIKeyEnv: "LOCAL_KEY",
			ContextWindow: 128000, MaxOutputTokens: 4096, TextOnly: true, Line: 25,
			Price: &Price{Input: 0.2, Cached: 0.04, CacheWrite: 0.2, Output: 1},
		}},
		Rules: []thread.Rule{
			{Effect: thread.EffectAllow, Command: "git status"},
			{Effect: thread.EffectDeny, Path: "docs/**", Tool: "edit"},
		},
	}
	want.JWTs = []JWT{{
		Issuer: "https://login.example.com/", Audience: "chat", OwnerClaim: "sub", Profile: "shop", RoleClaim: "roles",
		Staff: []Mapping{{"support", "approver"}},
	}}
	want.Profiles = map[string]decide.Profile{"shop": {
		Name: "shop", Models: []string{"small"}, SelfApprove: true, OwnTools: true, FileBytes: 256 << 20,
		Settings: thread.Patch{SystemPrompt: new("Be kind."), Overrides: thread.Overrides{
			Mode: new(thread.ModePlan), Network: thread.Network{},
			ClientTools: []thread.ClientTool{{Name: "refund", InputSchema: []byte(`{"type":"object"}`)}},
		}},
	}}
	for name, text := range map[string]string{
		"plain":            string(source),
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(string(source), "\n", "\r\n"),
		"no final newline": strings.TrimSpace(string(source)),
	} {
		var got Config
		if want.Path, got, err = loadText(t, text); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(decide.Profile{}, "Revision")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestMissingFileGivesDefaultsUnlessNamed(t *testing.T) {
	want := Default()
	want.Path = filepath.Join(t.TempDir(), "absent.toml")
	if got, err := Load(want.Path, false); err != nil || !cmp.Equal(want, got) {
		t.Errorf("Load = %+v, %v; want the defaults", got, err)
	}
	if _, err := Load(want.Path, true); err == nil || !strings.Contains(err.Error(), want.Path) {
		t.Errorf("a missing explicit file gave %v", err)
	}
	if _, err := Load(t.TempDir(), false); err == nil {
		t.Error("a directory loaded as the defaults")
	}
	if _, _, err := loadText(t, strings.Repeat("\n", maxFileBytes+1)); err == nil ||
		!strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("a huge file gave %v", err)
	}
}

func TestTopLevelRouteIsDistinctFromTheEntryNamedCustom(t *testing.T) {
	_, cfg, err := loadText(t,
		"base_url = 'http://top/v1'\nmodel = 'a'\n[providers.custom]\nbase_url = 'http://entry/v1'\n")
	if err != nil {
		t.Fatal(err)
	}
	if cfg.Provider != "custom" || cfg.Model != "" || cfg.Custom.Model != "a" ||
		cfg.Providers["custom"].BaseURL != "http://entry/v1" {
		t.Errorf("got %+v", cfg)
	}
}

func TestMistakesNameFileAndLineAndGiveAHint(t *testing.T) {
	const entry = "[providers.p]\nbase_url = 'http://h/v1'\n"
	const price = "[[prices]]\nprovider = 'p'\nmodel = 'm'\ninput = 1\noutput = 1\n"
	const rule = "[[rules]]\neffect = 'allow'\ncommand = 'ls'\n"
	tests := []struct {
		text string
		line int
		want string
	}{
		{"\nprovider = local", 2, "text in quotes"},
		{"provider = “local”", 1, "straight quotes"},
		{"sandbox\u00a0= 'off'", 1, "invisible character"},
		{"[[rules]]\neffect = 'deny'\ncommand = 'git\u00a0push'", 3, "invisible character"},
		{"```toml\nsandbox = 'off'\n```", 1, "Markdown fence"},
		{"\xff\xfep\x00r\x00", 1, "save it as UTF-8"},
		{"sandbox = 'off'\nsandbox = 'auto'", 2, "keep only one"},
		{entry + entry, 3, "keep only one"},
		{"\r\n\r\nprovder = 'x'\r\n", 3, "did you mean provider?"},
		{"Sandbox = 'off'", 1, "did you mean sandbox?"},
		{"colour = 1", 1, "the keys here are agents, "},
		{"[provider.local]\nmodel = 'm'", 1, "provider must be text, not a table"},
		{"[providers.p]\nbaseurl = 'http://h'", 2, "did you mean base_url?"},
		{entry + "sandbox = 'off'", 3, "move it above the first [table]"},
		{"on_restart = 'retry'", 1, `use one of "resume", "interrupt"`},
		{"provider = ' '", 1, "is empty"},
		{"approval_timeout = 30", 1, `approval_timeout = "5m"`},
		{"approval_timeout = '2w'", 1, "not a duration"},
		{"approval_timeout = '-1s'", 1, "too short"},
		{"model_idle_timeout = '0'", 1, "too short"},
		{"max_running_turns = 0", 1, "from 1 to"},
		{"sandbox_network = 'yes'", 1, "true or false"},
		{"sandbox_network = ['https://example.com']", 1, "no scheme or path"},
		{"sandbox_writable = [\n'/a',\n'cache',\n]", 3, `start the path with "/"`},
		{"allowed_hosts = 'a.example'", 1, "must be a list"},
		{"allowed_hosts = [true]", 1, "must be text"},
		{"allowed_hosts = ['https://a.example']", 1, "no scheme"},
		{"cors_origins = ['*']", 1, "exact scheme and host"},
		{"budget = { max_model_call = 1 }", 1, "did you mean max_model_calls?"},
		{rule + "[[rules]]\neffect = 'permit'\ncommand = 'ls'", 5, `"allow", "ask", "deny"`},
		{rule + rule + "path = 'a'", 4, "rules[1]: "},
		{"rules = [\n{ effect = 'allow', command = 'ls' },\n{ effect = 'ask' },\n]", 3, "rules[1]: "},
		{"[rules]\neffect = 'allow'", 1, "[[rules]]"},
		{"[providers]\nbase_url = 'http://h'", 2, "as in [providers.local]"},
		{"[providers.' ']\nbase_url = 'http://h'", 1, "not a usable name"},
		{"\n[providers.p]\nmodel = 'm'", 2, "has no base_url"},
		{"base_url = 'http://h:/v1'", 1, "no usable port"},
		{"base_url = 'http://h:99999/v1'", 1, "no usable port"},
		{"base_url = 'localhost:1234'", 1, "not an http or https URL"},
		{"base_url = 'http://h/v1/chat/completions'", 1, "leave that part out"},
		{"base_url = 'http://h/v1/messages/'", 1, "ends in /messages"},
		{"base_url = 'http://h/v1'\nanthropic_version = '2023-06-01'", 2, "no effect on this wire"},
		{"base_url = 'http://h/v1'\nkind = 'anthropic'\nanthropic_version = 'new'", 3, "is not a date"},
		{entry + "kind = 'openai'", 3, `"openai-compatible"`},
		{entry + "api_key_env = '$KEY'", 3, "the name alone"},
		{entry + "context_window = 10\nmax_output_tokens = 10", 4, "less than context_window"},
		{entry + "price = { input = 1 }", 3, "both input and output"},
		{entry + "price = { input = nan, output = 1 }", 3, "0 or more"},
		{"provider = 'deepseek'\napi_key_env = 'K'", 2, "no base_url beside it"},
		{"provider = 'deepseek'\nbase_url = 'http://h'", 2, `set provider = "custom"`},
		{"[budget]\nmax_cost_usd = 0", 2, "would allow nothing"},
		{"retention = '-3d'", 1, "not a duration"},
		{"reasoning_effort = 'hard'", 1, `"low", "medium"`},
		{"otlp_endpoint = 'localhost:4318'", 1, "not an http or https URL"},
		{"\n[agents.a]\nmodel = 'm'", 2, "has no command"},
		{"[agents.a]\ncommand = 'opencode acp'", 2, "must be a list"},
		{"[agents.a]\ncommand = []", 2, "names no program"},
		{"[agents.a]\ncommand = ['x']\nenv = { PORT = 1 }", 3, "must be text"},
		{"[agents.a]\ncommand = ['x']\npass_env = ['$KEY']", 3, "the name alone"},
		{"[mcp.a]\ncommand = ['x']\nurl = 'http://h'", 1, "exactly one of command and url"},
		{"[mcp.a]\ncommand = ['x']\nbearer_token_env = 'T'", 3, "has no effect without url"},
		{"[mcp.a]\nurl = 'http://h'\npass_env = ['T']", 3, "has no effect without command"},
		{"[mcp.a]\nurl = 'http://h'\nheaders = { 'a b' = 'c' }", 3, "not a usable name"},
		{"[push]\ncontact = 'ops@example.com'", 2, "mailto:"},
		{"[push]\nhosts = ['https://h/']", 2, "is no host"},
		{"[push]\ndelay = '2h'", 2, "over an hour"},
		{"[webhooks.a]\nsecret = 's'", 1, "has no url"},
		{"[webhooks.a]\nurl = 'http://h'\nevents = ['done']", 3, `"needs_you"`},
		{"[[prices]]\nmodel = 'm'\ninput = 1\noutput = 1", 1, "needs both provider and model"},
		{price + "from = 'May'", 6, "not a date"},
		{price + price, 6, "repeats the entry on line 1"},
		{"[[models]]\nprovider = 'p'\nmodel = 'm'\nreasoning_efforts = ['hard']", 4, `"low", "medium"`},
		{"on_restart = 'retry'\n[mcp.a]\ncomand = ['x']", 3, "did you mean command?"},
		{"[granted]\npaths = ['/a\u200b']", 2, "invisible character"},
		{"model = 'm'", 1, "set provider too"},
	}
	for _, test := range tests {
		path, _, err := loadText(t, test.text)
		mistake, ok := errors.AsType[*Error](err)
		if !ok || mistake.Hint == "" || !strings.HasPrefix(err.Error(), fmt.Sprintf("%s:%d: ", path, test.line)) ||
			!strings.Contains(err.Error(), test.want) {
			t.Errorf("%q\n got %v\nwant line %d and %q", test.text, err, test.line, test.want)
		}
	}
}

func TestErrorsNeverShowAKey(t *testing.T) {
	const secret = "9173550284461902837465"
	for _, text := range []string{
		"api_key = sk" + secret,
		"api_key = " + secret,
		"api_key = " + secret + "e999",
		`api_key = "` + secret,
		`api_key = ["` + secret + `"]`,
		`api_key = "` + secret + `" x`,
		`apikey = "` + secret + `"`,
		`api_key = "` + secret + "\"\nmodel = oops",
		`api_key = "` + secret + "\"\napi_key = \"" + secret + `"`,
		`api_key = "` + secret + "\"\napi_key_env = 'K'",
		`api_key_env = "sk-` + secret + `"`,
		`api_key_env = "gsk_` + secret + `"`,
		"[webhooks.w]\nsecret = " + secret,
		"[mcp.m]\nurl = 'http://h'\nbearer_token_env = 'ghp_" + secret + "'",
		"[providers.q]\nbase_url = 'https://me:" + secret + "@h/v1'",
	} {
		path, _, err := loadText(t, "[providers.p]\nbase_url = 'http://h'\n"+text)
		if err == nil || strings.Contains(strings.TrimPrefix(err.Error(), path), secret[:6]) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestDefaultLocations(t *testing.T) {
	const support = "/h/Library/Application Support/holdfast/"
	tests := []struct {
		goos, home, xdg  string
		config, database string
	}{
		{"linux", "/h", "", "/h/.config/holdfast/config.toml", "/h/.local/share/holdfast"},
		{"linux", "/h", "relative", "/h/.config/holdfast/config.toml", "/h/.local/share/holdfast"},
		{"linux", "", "/x", "/x/holdfast/config.toml", "/x/holdfast"},
		{"linux", "", "", "", ""},
		{"darwin", "/h", "", support + "config.toml", support + "data"},
	}
	for _, test := range tests {
		t.Setenv("HOME", test.home)
		t.Setenv("XDG_CONFIG_HOME", test.xdg)
		t.Setenv("XDG_DATA_HOME", test.xdg)
		if file, dir := configFile.locate(test.goos), dataDir.locate(test.goos); file != test.config ||
			dir != test.database {
			t.Errorf("%+v: got %q and %q", test, file, dir)
		}
	}
}

func FuzzParse(f *testing.F) {
	source, err := os.ReadFile("testdata/full.toml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(source))
	f.Add("rules = [[], {}]\n[[a.b]]\nc = [[1], [true]]")
	f.Fuzz(func(t *testing.T, text string) {
		_, err := Parse("config.toml", text)
		problem, _ := errors.AsType[*Error](err)
		if problem != nil && (problem.Hint == "" || problem.Line < 1 || problem.Line > strings.Count(text, "\n")+1) {
			t.Errorf("got %+v", problem)
		}
	})
}

func TestChangedNamesEveryKeyButNotAMovedLine(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	source, err := os.ReadFile("testdata/full.toml")
	if err != nil {
		t.Fatal(err)
	}
	_, full, _ := loadText(t, string(source))
	_, moved, _ := loadText(t, "\n\n"+string(source))
	if keys := slices.Concat(Changed(full, moved)); len(keys) > 0 || full.Providers["local"].Line == 0 {
		t.Errorf("moving lines changed %q", keys)
	}
	const positions, unset, defaults = 2, 2, 2 // Path and ProviderLine; model and base_url; two keys in one field.
	keys := slices.Concat(Changed(Default(), full))
	if len(keys)+positions+unset != reflect.TypeFor[Config]().NumField()+defaults-1 {
		t.Errorf("some field of Config is not among %q", keys)
	}
}

func TestATimeReadsTheSameQuotedOrNot(t *testing.T) {
	noon := time.Date(2026, 9, 1, 12, 0, 0, 0, time.UTC)
	for written, want := range map[string]time.Time{
		"2026-09-01": noon.Add(-12 * time.Hour), "2026-09-01T12:00:00": noon, "2026-09-01T14:00:00+02:00": noon,
		"2026-09-01T12:00:00.5": noon.Add(time.Second / 2),
	} {
		for _, from := range []string{written, "'" + written + "'"} {
			cfg, err := Parse("", "[[prices]]\nprovider = 'p'\nmodel = 'm'\ninput = 1\noutput = 1\nfrom = "+from)
			if err != nil || !cfg.Prices[0].From.Equal(want) {
				t.Errorf("%s gave %v, %v", from, cfg.Prices, err)
			}
		}
	}
}
