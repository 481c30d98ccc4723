package setting

import (
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/thread"
)

func TestEveryFieldOfAPatchIsASettingOfTheThread(t *testing.T) {
	for name := range fields[thread.Patch]() {
		// Clean folds auto_approve into the posture, and env is stored apart.
		listed := slices.ContainsFunc(All, func(s Setting) bool { return s.Name == name })
		if !listed && name != "" && name != "auto_approve" && name != "env" {
			t.Errorf("%s has no row in All", name)
		}
	}
	for _, s := range All {
		if s.inPatch == nil || s.inThread == nil {
			t.Fatalf("%s needs a field in both thread.Patch and thread.Thread", s.Name)
		}
		given, held := s.of(new(thread.Patch)).Type(), s.on(new(thread.Thread)).Type()
		if given != held && given != reflect.PointerTo(held) {
			t.Errorf("%s is a %v in a patch and a %v in a thread", s.Name, given, held)
		}
	}
}

func TestTurnWinsOverThreadAndThreadOverConfig(t *testing.T) {
	effort := func(e thread.Effort) thread.Overrides { return thread.Overrides{ReasoningEffort: &e} }
	config := thread.Patch{Overrides: effort("low")}
	config.Network = thread.Network{thread.AnyHost}
	for _, c := range []struct {
		thread thread.Effort
		turn   thread.Overrides
		want   thread.Effort
	}{{"", thread.Overrides{}, "low"}, {"high", thread.Overrides{}, "high"}, {"high", effort("max"), "max"},
		{"high", effort(""), "low"}} {
		got := Merge(config, thread.Thread{ReasoningEffort: c.thread, Network: thread.Network{}}, c.turn)
		if got.ReasoningEffort != c.want || got.Network.All() {
			t.Errorf("%+v gives the effort %q and the network %v", c, got.ReasoningEffort, got.Network)
		}
	}
}

func TestApplyReturnsOnlyWhatChanged(t *testing.T) {
	th := thread.Thread{Title: "a", Posture: thread.Ask}
	got := Apply(&th, thread.Patch{
		Title: new("a"), Rules: []thread.Rule{}, Tools: []string{},
		Overrides: thread.Overrides{Posture: new(thread.FullAccess), Env: map[string]string{"KEY": "secret"}},
	})
	want := thread.Patch{
		Tools: []string{}, Overrides: thread.Overrides{Posture: new(thread.FullAccess), AutoApprove: new(true)},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAgainTakesOverNothingThatAllowsMoreThanTheThread(t *testing.T) {
	th := thread.Thread{Mode: thread.ModeAgent, Posture: thread.AutoReview, AllowShell: true}
	earlier := thread.Overrides{
		Mode: new(thread.ModePlan), Posture: new(thread.FullAccess), TrustMode: new(true), AllowShell: new(false),
		ReasoningEffort: new(thread.EffortLow),
	}
	got := Again(thread.Overrides{AllowShell: new(true)}, earlier, th)
	want := thread.Overrides{Mode: earlier.Mode, AllowShell: new(true), ReasoningEffort: earlier.ReasoningEffort}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFallbackAsAPersonTypesItAndANewerListOverrulesIt(t *testing.T) {
	s, p := All[slices.IndexFunc(All, func(s Setting) bool { return s.Flag == "fallback" })], thread.Patch{}
	for _, text := range []string{"groq", "none", "openrouter/vendor/m:free", "/small", "ollama"} {
		if err := s.Set(&p, text); err != nil {
			t.Fatal(err)
		}
	}
	want := []thread.Fallback{
		{ModelProvider: "openrouter", Model: "vendor/m:free"}, {Model: "small"}, {ModelProvider: "ollama"},
	}
	if diff := cmp.Diff(want, p.Fallback); diff != "" {
		t.Error(diff)
	}
	none := thread.Patch{Overrides: thread.Overrides{Fallback: []thread.Fallback{}}}
	if own := Overruled(p.Overrides, none, false); own.Fallback != nil {
		t.Errorf("a running turn keeps %v", own.Fallback)
	}
}
