package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const exampleURL = "http://127.0.0.1:1234/v1"

var (
	entryName    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	wirePath     = regexp.MustCompile(`(/chat/completions|/messages|/responses)/*$`)
	// Some keys are also valid variable names, and errors print those names.
	randomRun = regexp.MustCompile(`[A-Za-z0-9]{20}`)
)

// endpointKeys mean nothing without a base_url beside them.
var endpointKeys = []string{
	"kind", "api_key", "api_key_env", "context_window", "max_output_tokens", "price", "text_only",
	"insecure_skip_tls_verify", "anthropic_version",
}

func readEntries(providers *table) map[string]Provider {
	if len(providers.values) == 0 {
		return nil
	}
	entries := map[string]Provider{}
	for _, id := range providers.keys() {
		if !entryName.MatchString(id) {
			providers.fail(id, "is not a usable name", `use up to 64 letters, digits, "-", "_" and ".", as in [providers.local]`)
		}
		if _, ok := providers.values[id].(map[string]any); !ok {
			providers.fail(id, "is not a provider entry", "start each entry with its name, as in [providers.local]")
		}
		t := providers.table(id, "{}")
		entry := readProvider(t)
		t.refuseUnknown()
		if entry.BaseURL == "" {
			providers.fail(id, "has no base_url", `add one, as in base_url = "`+exampleURL+
				`"; a built-in provider needs no entry, only its key in the environment`)
		}
		entry.Line = providers.line(id)
		entries[id] = entry
	}
	return entries
}

func readProvider(t *table) Provider {
	p := Provider{
		Kind:      KindChat,
		BaseURL:   readBaseURL(t),
		Model:     t.text("model", "some-model"),
		APIKey:    t.text("api_key", "..."),
		APIKeyEnv: t.text("api_key_env", "LOCAL_KEY"),
		Price:     readPrice(t),
	}
	choice(t, "kind", &p.Kind, KindChat, KindResponses, KindAnthropic)
	p.AnthropicVersion = readAnthropicVersion(t, p.Kind)
	t.count("context_window", &p.ContextWindow)
	t.count("max_output_tokens", &p.MaxOutputTokens)
	p.TextOnly, _ = t.flag("text_only")
	p.InsecureSkipTLSVerify, _ = t.flag("insecure_skip_tls_verify")

	switch name := p.APIKeyEnv; {
	case name != "" && p.APIKey != "":
		t.fail("api_key", "is set as well as api_key_env", "keep only one of the two")
	case name != "" && (!variableName.MatchString(name) || randomRun.MatchString(name) && name != strings.ToUpper(name)):
		t.fail("api_key_env", "is not the name of an environment variable",
			`write the name alone, as in "LOCAL_KEY"; a key itself goes in api_key`)
	case p.ContextWindow > 0 && p.MaxOutputTokens >= p.ContextWindow:
		t.fail("max_output_tokens", "leaves no room for input", "make it less than context_window")
	}
	return p
}

func readAnthropicVersion(t *table, kind Kind) string {
	const key, example = "anthropic_version", "2023-06-01"
	version := t.text(key, example)
	switch _, err := time.Parse(time.DateOnly, version); {
	case version == "":
	case kind != KindAnthropic:
		t.fail(key, "has no effect on this wire", `set kind = "anthropic", or remove it`)
	case err != nil:
		t.fail(key, "is not a date", "write it as "+key+` = "`+example+`"`)
	}
	return version
}

func readBaseURL(t *table) string {
	text := t.text("base_url", exampleURL)
	if text == "" {
		return ""
	}
	parsed, err := url.Parse(text)
	switch {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		t.fail("base_url", "is not an http or https URL", `write it as base_url = "`+exampleURL+`"`)
	case parsed.User != nil:
		t.fail("base_url", "holds a user name or password", "give the key with api_key_env or api_key")
	case wirePath.MatchString(parsed.Path):
		t.fail("base_url", "ends in "+wirePath.FindStringSubmatch(parsed.Path)[1], "leave that part out: holdfast adds it")
	}
	return text
}

func readPrice(owner *table) *Price {
	const example = "{ input = 0.2, output = 1.15 }"
	t := owner.table("price", example)
	if !owner.has("price") {
		return nil
	}
	var price Price
	t.dollars("input", &price.Input)
	t.dollars("output", &price.Output)
	price.Cached, price.CacheWrite = price.Input, price.Input
	t.dollars("cached", &price.Cached)
	t.dollars("cache_write", &price.CacheWrite)
	t.refuseUnknown()
	if !t.has("input") || !t.has("output") {
		owner.fail("price", "needs both input and output", "write it as price = "+example)
	}
	return &price
}

// placeTopLevelRoute decides what the provider keys at the top of the file
// mean, and refuses the mixtures in which one of them would have no effect.
func placeTopLevelRoute(top *table, route Provider, cfg *Config) {
	if route.BaseURL == "" {
		if i := slices.IndexFunc(endpointKeys, top.has); i >= 0 {
			top.fail(endpointKeys[i], "has no base_url beside it",
				"move it into a [providers.NAME] entry; a built-in provider takes its key from the environment")
		}
		if cfg.Model = route.Model; cfg.Model != "" && cfg.Provider == "" {
			top.fail("model", "does not say whose model it is", "set provider too")
		}
		return
	}
	route.Line = top.line("base_url")
	cfg.Custom = &route
	if cfg.Provider == "" {
		cfg.Provider, cfg.ProviderLine = CustomProvider, route.Line
	}
	if _, isEntry := cfg.Providers[cfg.Provider]; !isEntry && cfg.Provider != CustomProvider {
		top.fail("base_url", "does not apply to the chosen provider", `set provider = "custom" to use it, or remove it`)
	}
}
