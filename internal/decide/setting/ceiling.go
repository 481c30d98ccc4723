package setting

import (
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Profiled names the settings that an owner's thread has from its profile.
var Profiled = []string{
	"profile", "model", "model_provider", "model_provider_id", "fallback", "mode", "permission_posture",
	"reasoning_effort", "allow_shell", "network", "workspace", "system_prompt", "on_restart", "tools",
	"dynamic_tools", "rules",
}

// Given names the settings that a patch has.
func Given(p thread.Patch) (names []string) {
	for i := range All {
		if s := &All[i]; !s.of(&p).IsNil() {
			names = append(names, s.Name)
		}
	}
	return names
}

// Only returns the patch that gives another thread these settings of one, the empty ones too.
func Only(th thread.Thread, names ...string) (p thread.Patch) {
	for i := range All {
		s := &All[i]
		switch value, field := s.on(&th), s.of(&p); {
		case !slices.Contains(names, s.Name):
		case value.Type() != field.Type():
			field.Set(value.Addr())
		case value.Kind() == reflect.Slice && value.IsNil():
			field.Set(reflect.MakeSlice(value.Type(), 0, 0))
		default:
			field.Set(value)
		}
	}
	return p
}

// Beyond names the settings of a clean patch that may allow more than a ceiling does. That is any change,
// but for one of a label or one that is known to allow less. So a new setting is beyond it until it says how.
func Beyond(p thread.Patch, ceiling thread.Thread) (names []string) {
	for i := range All {
		s, after := &All[i], ceiling
		switch {
		case s.Label, !s.apply(&after, &p):
		case (s.authority != nil || s.wider != nil) && !s.allowsMore(s.on(&after), s.on(&ceiling)):
		case s.Name == "tools" && among(after.Tools, ceiling.Tools):
		default:
			names = append(names, s.Name)
		}
	}
	return names
}

// among reports whether some tools are all on a list, where nil stands for every tool.
func among(tools, list []string) bool {
	return list == nil || !slices.ContainsFunc(tools, func(tool string) bool { return !slices.Contains(list, tool) })
}

// Named returns a setting that exists.
func Named(name string) *Setting {
	return &All[slices.IndexFunc(All, func(s Setting) bool { return s.Name == name })]
}

func checkOwner(p *thread.Patch) error { return CheckName("owner", string(*p.Owner)) }

// CheckName refuses a name for an owner or a person that could be mistaken for another.
func CheckName(field, name string) error {
	if name == "" || len(name) > thread.MaxOwnerBytes || name != strings.TrimSpace(name) || !utf8.ValidString(name) ||
		strings.ContainsFunc(name, unicode.IsControl) || strings.Trim(name, ".") == "" {
		return invalid("%s %.80q must be text of 1 to %d bytes, with no control character and no space at an end, "+
			"and not only dots", field, name, thread.MaxOwnerBytes)
	}
	return nil
}
