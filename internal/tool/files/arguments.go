package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// aliases are the names that models know from other agents' tools.
var aliases = map[string]string{
	"path": "file_path", "old_text": "old_string", "new_text": "new_string", "glob": "include",
}

// arguments reads a call's fields. It forgives slips whose meaning is plain,
// and gathers the other faults in err so that one retry can mend them all.
type arguments struct {
	fields map[string]json.RawMessage
	err    error
}

func parseArguments(input json.RawMessage) *arguments {
	args := &arguments{}
	if json.Unmarshal(input, &args.fields) != nil {
		args.fail("the input must be a JSON object")
	}
	return args
}

func (a *arguments) fail(format string, values ...any) {
	a.err = errors.Join(a.err, fmt.Errorf(format, values...))
}

// take removes a field and returns its value, or nil if it is absent or null.
func (a *arguments) take(name string) json.RawMessage {
	if alias, ok := aliases[name]; ok && a.fields[name] == nil {
		name = alias
	}
	value := a.fields[name]
	delete(a.fields, name)
	if string(value) == "null" {
		return nil
	}
	return value
}

// text returns a string that must be given but may be empty.
func (a *arguments) text(name string) string {
	value := a.take(name)
	if value == nil {
		a.fail("%s is required", name)
	}
	return a.decodeText(name, value)
}

func (a *arguments) nonEmpty(name string) string {
	if string(a.fields[name]) == `""` || string(a.fields[aliases[name]]) == `""` && a.fields[name] == nil {
		a.fail("%s must not be empty", name)
	}
	return a.text(name)
}

func (a *arguments) optional(name string) string { return a.decodeText(name, a.take(name)) }

func (a *arguments) decodeText(name string, value json.RawMessage) (text string) {
	if value != nil && json.Unmarshal(value, &text) != nil {
		a.fail("%s must be a string, not %.40s", name, string(value))
	}
	return text
}

// count returns a whole number that is not negative, or 0 if there is none.
func (a *arguments) count(name string) int {
	text := scalar(a.take(name))
	if text == "" {
		return 0
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || number < 0 || number != math.Trunc(number) {
		a.fail("%s must be a positive whole number, not %.40s", name, text)
		return 0
	}
	return int(min(number, math.MaxInt32))
}

func (a *arguments) flag(name string) bool {
	text := scalar(a.take(name))
	value, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		a.fail("%s must be true or false, not %.40s", name, text)
	}
	return value
}

// scalar returns the text of a number or boolean, quoted or not.
func scalar(value json.RawMessage) string { return strings.Trim(string(value), `" `) }

// unused lists the fields that nothing has read.
func (a *arguments) unused() string {
	return strings.Join(slices.Sorted(maps.Keys(a.fields)), ", ")
}
