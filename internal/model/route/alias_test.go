package route

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAnotherProgramsModelIsFoundOnTheOwnProviderOrNotAtAll(t *testing.T) {
	table, err := New(config.Default(), func(string) string { return "a-key-that-is-never-sent" })
	if err != nil {
		t.Fatal(err)
	}
	defer table.Close()
	claude := thread.Route{Provider: "anthropic", Model: "claude-sonnet-4-6"}
	gpt := thread.Route{Provider: "openai", Model: "gpt-6.2-sol"}
	local := thread.Route{Provider: "ollama", Model: "qwen3"}
	for _, c := range []struct {
		own        thread.Route
		name, want string
	}{
		{claude, "sonnet", "claude-sonnet-4-6"}, {claude, "Opus[1m]", "claude-opus-5-5"},
		{claude, "anthropic/claude-opus-5-5#high", "claude-opus-5-5"}, {claude, "claude-next", "claude-next"},
		{claude, "openai/gpt-6.2-sol", ""}, {gpt, "haiku", ""}, {gpt, "claude-opus-5-5", ""},
		{local, "llama4", "llama4"}, {local, "claude-opus-5-5", ""},
	} {
		if got := table.Meant(c.own, c.name); got != c.want {
			t.Errorf("%s on %s means %q, want %q", c.name, c.own.Provider, got, c.want)
		}
	}
}
