package tool

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
)

// aliases are the names, folded unless they are grep's options, that models know from other agents' tools.
var aliases = map[string]string{
	"filepath": "path", "filename": "path", "file": "path",
	"oldstring": "oldtext", "oldstr": "oldtext", "newstring": "newtext", "newstr": "newtext",
	"contents": "content", "filetext": "content", "include": "glob", "regex": "pattern",
	"cmd": "command", "cwd": "workdir", "workingdir": "workdir", "workingdirectory": "workdir",
	"timeout": timeoutSeconds, "timeoutms": timeoutSeconds,
	"runinbackground": "background", "isbackground": "background", "jobid": "id",
	"-i": "ignorecase", "-A": "after", "-B": "before", "-C": "context", "caseinsensitive": "ignorecase",
	"contextlines": "context", "aftercontext": "after", "beforecontext": "before", "headlimit": "limit",
	"maxresults": "limit", "dirpath": "path", "includepattern": "glob", "patchtext": "patch", "input": "patch",
}

const (
	timeoutSeconds = "timeoutseconds"
	// longestTimeout is the most seconds that a command may take.
	longestTimeout = 6 * 60 * 60
)

var separators = strings.NewReplacer("_", "", "-", "")

// fold makes file_path, filePath and File-Path one name.
func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

type member = rawjson.Member

func (r *reader) object(s *jsonschema.Schema, raw json.RawMessage, at place) json.RawMessage {
	list := rawjson.Read(raw)
	given, kept := map[string]bool{}, map[string]json.RawMessage{}
	for _, m := range list {
		given[m.Name] = true
	}
	var mended rawjson.Object
	for _, sent := range list {
		m := r.member(s, sent, given, at)
		switch earlier, repeated := kept[m.Name]; {
		case m.Value == nil:
		case !repeated:
			kept[m.Name], mended = m.Value, append(mended, m)
		case !bytes.Equal(earlier, m.Value):
			r.fault("%s is given twice", at.member(m.Name))
		}
	}
	for _, name := range s.Required {
		// Some schema generators call a property required although it has a default.
		if property := s.Properties[name]; kept[name] == nil && (property == nil || property.Default == nil) {
			r.fault("%s is required", at.member(name))
		}
	}
	return mended.Encode()
}

// member returns m under its proper name, with no value if it says nothing.
func (r *reader) member(s *jsonschema.Schema, m member, given map[string]bool, at place) member {
	schema, known := schemaOfMember(s, m.Name)
	if !known {
		if name := meant(s, m.Name, given); name != "" {
			schema = s.Properties[name]
			m, known = member{Name: name, Value: r.inUnitOf(name, m)}, true
		}
	}
	if forbids(schema) || !known && at.depth == 0 && len(s.Properties) > 0 && silent(s) {
		if typeOf(m.Value) != "null" && !isCaption(s, m) && !asksForNumbers(s, m) {
			r.fault("there is no argument %q", at.member(m.Name))
		}
		return member{Name: m.Name}
	}
	if r.saysNothing(schema, m.Value) {
		return member{Name: m.Name}
	}
	return member{Name: m.Name, Value: r.value(schema, m.Value, at.member(m.Name))}
}

// isCaption reports whether a member only says in words what a command is for, as other agents' shells ask.
func isCaption(s *jsonschema.Schema, m member) bool {
	return s.Properties["command"] != nil && typeOf(m.Value) == "string" &&
		slices.Contains([]string{"description", "explanation", "justification"}, m.Name)
}

// asksForNumbers reports whether a member is grep's -n. A search always numbers its lines.
func asksForNumbers(s *jsonschema.Schema, m member) bool {
	return s.Properties["pattern"] != nil && m.Name == "-n"
}

// saysNothing reports whether a value is a way of leaving its argument out.
func (r *reader) saysNothing(s *jsonschema.Schema, raw json.RawMessage) bool {
	s, nullable := r.follow(s)
	if _, fits := asType(typesOf(s), raw); fits {
		return false
	}
	return string(raw) == `""` || string(raw) == `"null"` || string(raw) == "null" && !nullable
}

// schemaOfMember also reports whether s provides for that name in particular.
func schemaOfMember(s *jsonschema.Schema, name string) (_ *jsonschema.Schema, known bool) {
	if property, ok := s.Properties[name]; ok {
		return property, true
	}
	for _, pattern := range slices.Sorted(maps.Keys(s.PatternProperties)) {
		if matched, err := regexp.MatchString(pattern, name); err != nil {
			return nil, true
		} else if matched {
			return s.PatternProperties[pattern], true
		}
	}
	return s.AdditionalProperties, slices.Contains(s.Required, name)
}

// forbids reports whether s is the schema "false".
func forbids(s *jsonschema.Schema) bool {
	return s != nil && s.Not != nil && reflect.ValueOf(*s.Not).IsZero()
}

// silent reports whether s says nothing of the names that it does not list.
func silent(s *jsonschema.Schema) bool {
	return s.AdditionalProperties == nil && s.UnevaluatedProperties == nil && s.PropertyNames == nil && s.If == nil &&
		len(s.AllOf)+len(s.AnyOf)+len(s.OneOf)+len(s.DependentSchemas)+len(s.DependencySchemas) == 0
}

// meant returns the one property that an unknown name stands for, if any.
func meant(s *jsonschema.Schema, name string, given map[string]bool) string {
	for i, spelling := range []string{fold(name), cmp.Or(aliases[name], aliases[fold(name)])} {
		found := slices.DeleteFunc(slices.Collect(maps.Keys(s.Properties)), func(property string) bool {
			return spelling == "" || fold(property) != spelling
		})
		if len(found) == 0 {
			continue
		}
		// A schema that is silent on other names has no use for a near miss either.
		needed := !given[found[0]] && (slices.Contains(s.Required, found[0]) || silent(s) && i == 0)
		if len(found) == 1 && (needed || forbids(s.AdditionalProperties)) {
			return found[0]
		}
		break
	}
	return ""
}

// inUnitOf converts a timeout that was sent under another name to whole seconds.
// A bare "timeout" is in milliseconds for some agents and in seconds for others.
func (r *reader) inUnitOf(property string, m member) json.RawMessage {
	amount, err := strconv.ParseFloat(strings.Trim(string(m.Value), `" `), 64)
	switch {
	case fold(property) != timeoutSeconds || fold(m.Name) == timeoutSeconds || err != nil:
	case fold(m.Name) == "timeoutms" || math.Mod(amount, 1000) == 0 || amount > longestTimeout:
		if amount >= 0 && amount < math.MaxInt64 {
			return strconv.AppendFloat(nil, math.Ceil(amount/1000), 'f', -1, 64)
		}
	case amount >= 100:
		r.fault("%s could be in seconds or in milliseconds: give %s", m.Name, property)
	}
	return m.Value
}
