package rest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A field that nobody knows is ignored, so that clients of other servers and of later
// releases work. One that was surely meant to do something is refused, since the
// request would do something else. No error here shows a value.

// maxFields bounds the search for near misses in one object.
const maxFields = 256

// otherNames are what other APIs call a field.
var otherNames = map[string][]string{
	"content":            {"result", "results", "output", "text", "data", "value", "error", "response"},
	"success":            {"ok", "is_error"},
	"prompt":             {"message", "input", "text"},
	"system_prompt":      {"instructions", "system_message"},
	"workspace":          {"cwd", "workdir", "directory", "working_directory"},
	"permission_posture": {"permissions", "permission_mode", "approval_policy"},
	"allow_shell":        {"enable_shell", "disable_shell", "no_shell", "allow_bash", "allow_commands"},
	"mode":               {"read_only", "readonly", "plan_mode", "allow_write"},
	"granted":            {"grants", "grant"},
	"metadata":           {"meta"},
	"tools":              {"allowed_tools", "enabled_tools", "disallowed_tools"},
	"dynamic_tools":      {"client_tools"},
	"input_schema":       {"parameters"},
	"output_schema":      {"response_format"},
	"env":                {"environment", "env_vars"},
	"network":            {"allow_network", "network_access"},
	"message":            {"note", "reason", "comment"},
	"value":              {"answer", "text"},
	"timezone":           {"tz", "zone"},
	"every":              {"interval", "period"},
	"paused":             {"enabled", "disabled", "active"},
	"search":             {"q", "query"},
	"owner":              {"owner_id", "user_id", "customer_id", "tenant_id"},
	"expires_in":         {"ttl", "expires_at", "lifetime"},
	"since_seq":          {"after", "after_seq", "cursor"},
}

// fillers are words that add nothing to a name, as in model_name.
var fillers = []string{"name", "names", "path", "dir", "list", "text", "level", "enabled", "commands"}

// wrappers are the objects in which other APIs put a request's fields.
var wrappers = []string{"settings", "config", "options", "overrides", "params", "thread", "turn", "data"}

// noFilters are the parameters that an EventSource, a proxy or CodeWhale's clients add.
var noFilters = []string{"token", "access_token", "t", "progress"}

// closed are the objects in which every field is a limit or a right, so none is ignored.
var closed = []reflect.Type{
	reflect.TypeFor[thread.Budget](), reflect.TypeFor[thread.Rule](), reflect.TypeFor[thread.Needs](),
	reflect.TypeFor[thread.Until](), reflect.TypeFor[thread.TokenDraft](), reflect.TypeFor[thread.Expect](),
	reflect.TypeFor[thread.WaitExpect](),
}

// payloads are the fields that hold what a client's tool returned. With none of them
// given, an unknown field is likely to hold it, and a call is answered only once.
var payloads = map[reflect.Type][]string{
	reflect.TypeFor[thread.ClientResult](): {"content"},
	reflect.TypeFor[thread.Content]():      {"text", "image_url"},
}

// homes says where each field belongs that decides what a turn does.
var homes = sync.OnceValue(func() map[string]string {
	homes := map[string]string{}
	add := func(t reflect.Type, home string) {
		for name := range fieldsOf(t) {
			homes[name] = home
		}
	}
	add(reflect.TypeFor[thread.Budget](), "the budget of a turn")
	add(reflect.TypeFor[thread.Undo](), "an undo or a retry")
	add(reflect.TypeFor[thread.Condition](), "a stop, a patch, a deletion, a fork, an undo or a compaction")
	add(reflect.TypeFor[thread.Draft](), "a new thread")
	add(reflect.TypeFor[thread.Prompt](), "a new turn")
	add(reflect.TypeFor[thread.Patch](), "the settings of a thread")
	for _, harmless := range []string{
		"id", "prompt", "queue", "input_summary", "title", "task_id", "metadata", "archived",
	} {
		delete(homes, harmless)
	}
	return homes
})

var knownFields sync.Map

// fieldsOf lists a struct's fields by their names in JSON.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if known, ok := knownFields.Load(t); ok {
		return known.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field.Type
		}
	}
	knownFields.Store(t, fields)
	return fields
}

// span is a JSON value that stays where it is in the body.
type span []byte

func (s *span) UnmarshalJSON(data []byte) error {
	*s = data
	return nil
}

// checkFields looks for near misses in a value that decodes to t. The keys of maps,
// and all within raw JSON, are the caller's own.
func checkFields(value span, t reflect.Type, path string) error {
	switch {
	case t.Implements(reflect.TypeFor[foreign]()):
	case t.Kind() == reflect.Pointer:
		return checkFields(value, t.Elem(), path)
	case t.Kind() == reflect.Struct:
		return checkObject(value, t, path)
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		var elements []span
		_ = json.Unmarshal(value, &elements) // What is no array has no fields to judge.
		for i, element := range elements {
			if err := checkObject(element, t.Elem(), fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkObject(value span, t reflect.Type, path string) error {
	var given map[string]span
	_ = json.Unmarshal(value, &given) // Nor has what is no object.
	maps.DeleteFunc(given, func(_ string, value span) bool { return string(value) == "null" })
	if len(given) > maxFields {
		return invalid("%s has %d fields; the limit is %d", cmp.Or(path, "the body"), len(given), maxFields)
	}
	fields := fieldsOf(t)
	if path != "" {
		path += "."
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		var err error
		if field := fields[name]; field != nil {
			err = checkFields(given[name], field, path+name)
		} else if name != "allowed_tools" || fields["mode"] == nil {
			has := func(real string) bool { return given[real] != nil }
			err = cmp.Or(checkUnknown(path, name, t, has), checkWrapper(path, name, given[name], fields))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkWrapper(path, name string, value span, fields map[string]reflect.Type) error {
	var inner map[string]span
	if slices.Contains(wrappers, name) && json.Unmarshal(value, &inner) == nil {
		for _, field := range slices.Sorted(maps.Keys(fields)) {
			if inner[field] != nil {
				return invalid("there is no field %q: %s belongs beside it, and not in it", path+name, field)
			}
		}
	}
	return nil
}

func checkUnknown(path, name string, in reflect.Type, has func(string) bool) error {
	fields := fieldsOf(in)
	names := slices.Sorted(maps.Keys(fields))
	meant := snakeCase(name)
	if path != "" || homes()[meant] == "" {
		meant = nearMiss(name, names, has)
	}
	if takesSettings := fields["mode"] != nil; meant == "" && takesSettings {
		meant = nearMiss(name, slices.Sorted(maps.Keys(homes())), has)
	}
	switch {
	case fields[meant] != nil:
		return invalid("there is no field %.160q: did you mean %q?", path+name, meant)
	case meant != "":
		return invalid("%.80q does nothing on this route: %s belongs in %s", name, meant, homes()[meant])
	case slices.Contains(closed, in), payloads[in] != nil && !slices.ContainsFunc(payloads[in], has):
		return invalid("there is no field %.160q: the fields there are %s", path+name, strings.Join(names, ", "))
	}
	return nil
}

// checkQuery refuses all that would not be applied, since a list without its filter
// shows what was not asked for. It passes what [noFilters] names, and a cache's buster.
func checkQuery(query url.Values, names []string) error {
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch known := slices.Contains(names, name); {
		case known && len(slices.Compact(query[name])) > 1:
			return invalid("the parameter %s is given more than once, and takes one value", name)
		case known && query.Get(name) == "" && (strings.HasSuffix(name, "_id") || name == "workspace" ||
			name == "owner"):
			return invalid("the parameter %s is empty: give it a value, or leave it out", name)
		case known, slices.Contains(noFilters, name), strings.HasPrefix(name, "_"):
		case len(names) == 0:
			return invalid("there is no parameter %.80q: this route takes none", name)
		default:
			if meant := nearMiss(name, names, query.Has); meant != "" {
				return invalid("there is no parameter %.80q: did you mean %q?", name, meant)
			}
			return invalid("there is no parameter %.80q: this route takes %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

// nearMiss returns the real name that a given one stands for, or "". Another word for
// a name is no miss if the request has that name too.
func nearMiss(given string, names []string, has func(string) bool) string {
	const longest, longEnoughForTwoTypos = 64, 9
	// A record that is sent back has its id, and a prompt is no system prompt.
	if len(given) > longest || given == "id" || given == "prompt" {
		return ""
	}
	given = snakeCase(given)
	joined := strings.ReplaceAll(given, "_", "")
	typos := func(count int) func(string) bool {
		return func(real string) bool {
			// A body may have a great many unknown fields, and the lengths rule most names out.
			real = strings.ReplaceAll(real, "_", "")
			return max(len(real)-len(joined), len(joined)-len(real)) <= count && text.Distance(joined, real) <= count
		}
	}
	for _, near := range []func(real string) bool{
		typos(0),
		func(real string) bool { return !has(real) && slices.Contains(otherNames[real], given) },
		func(real string) bool { return len(real) > 2 && typos(1)(real) },
		func(real string) bool { return len(real) >= longEnoughForTwoTypos && typos(2)(real) },
		func(real string) bool {
			extra, ok := strings.CutPrefix(given, real+"_")
			return ok && !has(real) && slices.Contains(fillers, extra)
		},
		// Some of its words, as "posture" or "max_cost".
		func(real string) bool { return !has(real) && strings.Contains("_"+real+"_", "_"+given+"_") },
	} {
		if i := slices.IndexFunc(names, near); i >= 0 {
			return names[i]
		}
	}
	return ""
}

// snakeCase spells allowShell, ALLOW_SHELL and allow-shell alike.
func snakeCase(name string) string {
	var snake strings.Builder
	afterLower := false
	for _, r := range strings.TrimSpace(name) {
		if afterLower && unicode.IsUpper(r) {
			snake.WriteByte('_')
		}
		if afterLower = unicode.IsLower(r); r == '-' || r == ' ' || r == '.' {
			r = '_'
		}
		snake.WriteRune(unicode.ToLower(r))
	}
	return snake.String()
}
