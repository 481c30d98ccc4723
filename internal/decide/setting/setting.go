// Package setting is the one description of a thread's settings. A setting is a
// field of [thread.Patch], a field of the same name in [thread.Thread], and a row of
// [All]. Its checks, its merging, its flag and its key in the config all follow.
package setting

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Setting describes one setting.
type Setting struct {
	// Name is the one that the API uses.
	Name string
	// Flag is its flag on the command line, if it has one. Help marks the flag's value in backquotes.
	Flag, Help string
	// Key is its key in the config, if threads that leave it unset have a default there.
	Key string
	// Choices lists the values that it can have, if there are few.
	Choices []string
	// Label marks what only describes a thread. A child agent has its own labels, and nothing else of its own.
	Label bool
	// Local marks what was given to one thread, and is not copied by [Like].
	Local bool

	maxBytes int
	// clean checks the setting in a patch that has it, and gives it its one spelling.
	clean func(*thread.Patch) error
	// add puts one more entry into a list, as a person would type it.
	add func(*thread.Patch, string)
	// authority lists values from the one that allows least. Any other allows more.
	authority []any
	// wider stands in for that where values are in no such order. It says if one allows what the other does not.
	wider func(one, other any) bool
	// emptyCounts says that an empty list does not mean the same as none.
	emptyCounts bool

	inPatch, inThread []int
}

// All lists the settings, with those that have flags in the order of the help.
var All = located([]Setting{
	{Name: "model", maxBytes: MaxLabelBytes,
		Flag: "model", Help: "the `MODEL` to use, in place of the provider's default"},
	{Name: "model_provider", Flag: "provider", Help: "the `NAME` of a built-in provider, or of one in the config"},
	{Name: "model_provider_id"},
	{Name: "fallback", clean: checkFallback, add: addFallback,
		Flag: "fallback", Help: "move a turn to this `PROVIDER[/MODEL]` if its own fails; may be repeated, or be none"},
	{Name: "agent", Flag: "agent", Help: "the `NAME` of an external agent in the config, to do the work"},
	{Name: "mode", Choices: []string{"agent", "plan", "operate", "yolo"}, clean: cleanMode,
		authority: []any{thread.ModePlan},
		Flag:      "mode", Help: "the `MODE`: agent (the default), plan, operate or yolo"},
	{Name: "permission_posture", Key: "permission_posture", clean: cleanPosture,
		Choices:   []string{"ask", "auto_review", "full_access"},
		authority: []any{thread.Ask, thread.AutoReview},
		Flag:      "posture", Help: "the `POSTURE`: ask, auto_review or full_access (default: the config's, or ask)"},
	{Name: "reasoning_effort", Key: "reasoning_effort", Choices: texts(thread.Efforts()...),
		Flag: "effort", Help: "the `LEVEL` of reasoning: none, minimal, low, medium, high, xhigh or max"},
	{Name: "until", clean: checkUntil},
	{Name: "allow_shell", authority: []any{false}},
	{Name: "trust_mode", authority: []any{false}, Local: true},
	{Name: "network", Key: "sandbox_network", clean: cleanNetwork, add: addNetwork, wider: widerNetwork,
		Flag: "network", Help: "what commands may reach: on, off, or `HOSTS` such as registries,example.com",
		emptyCounts: true},
	{Name: "workspace", clean: checkWorkspace},
	{Name: "worktree", Flag: "worktree", Help: "work in a new checkout of this repository, on a branch of its own"},
	{Name: "system_prompt", maxBytes: thread.MaxPromptBytes},
	{Name: "on_restart", Choices: texts(thread.RestartResume, thread.RestartInterrupt)},
	{Name: "tools", emptyCounts: true},
	{Name: "dynamic_tools", Local: true},
	{Name: "rules", clean: checkRules},
	{Name: "granted", clean: cleanGranted, Local: true},
	{Name: "owner", clean: checkOwner},
	{Name: "profile", maxBytes: MaxLabelBytes},
	{Name: "title", maxBytes: MaxLabelBytes, Label: true},
	{Name: "task_id", maxBytes: MaxLabelBytes, Label: true},
	{Name: "metadata", clean: cleanMetadata, Label: true},
	{Name: "archived", Label: true},
})

// located finds each setting's two fields.
func located(settings []Setting) []Setting {
	inPatch, inThread := fields[thread.Patch](), fields[thread.Thread]()
	for i, s := range settings {
		settings[i].inPatch, settings[i].inThread = inPatch[s.Name], inThread[s.Name]
	}
	return settings
}

func fields[T any]() map[string][]int {
	byName := map[string][]int{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		byName[name] = field.Index
	}
	return byName
}

// of is the setting's field in a patch: a pointer or a list, which is nil if it is not given.
func (s *Setting) of(p *thread.Patch) reflect.Value {
	return reflect.ValueOf(p).Elem().FieldByIndex(s.inPatch)
}

func (s *Setting) on(th *thread.Thread) reflect.Value {
	return reflect.ValueOf(th).Elem().FieldByIndex(s.inThread)
}

// Kind is that of the setting's values. A flag or a key in the config needs text, a boolean or a whole number.
func (s *Setting) Kind() reflect.Kind { return s.of(new(thread.Patch)).Type().Elem().Kind() }

// Value is the setting in a patch, for comparing. It is a nil pointer or list if it is not given.
func (s *Setting) Value(p thread.Patch) any { return s.of(&p).Interface() }

// Text is the setting's value on a thread, as a person reads it.
func (s *Setting) Text(th thread.Thread) string { return fmt.Sprint(s.on(&th)) }

// Set puts a value into a patch, as a person would type it, and checks it.
func (s *Setting) Set(p *thread.Patch, text string) error {
	if s.add != nil {
		s.add(p, text)
		return s.check(p)
	}
	value := reflect.New(s.of(p).Type().Elem())
	if s.Kind() == reflect.String {
		value.Elem().SetString(text)
	} else if json.Unmarshal([]byte(text), value.Interface()) != nil {
		return invalid("%s cannot be %.80q", s.Name, text)
	}
	s.of(p).Set(value)
	return s.check(p)
}

func texts[T ~string](values ...T) []string {
	return lists.Map(values, func(value T) string { return string(value) })
}
