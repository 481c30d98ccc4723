// Package rawjson works on JSON that stays encoded, where the order of members,
// the spelling of numbers or the cost of a copy matters.
package rawjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	json2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	json1 "github.com/go-json-experiment/json/v1"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
)

// Decoding makes the successor of encoding/json read as that does. It takes a third of the time, since it makes no
// first pass to validate.
var Decoding = json2.JoinOptions(json1.DefaultOptionsV1(), json1.ReportErrorsWithLegacySemantics(false))

// As decodes as much of a loosely specified value as fits T.
func As[T any](raw json.RawMessage) T {
	var value T
	_ = json.Unmarshal(raw, &value)
	return value
}

// Encode is [json.Marshal] but for <, > and &, which stay as they are: an escaped
// secret would not be redacted, and escaped source code is hard to read.
func Encode[T any](value T) (json.RawMessage, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(encoded.Bytes()), err
}

// Of is for values made only of strings, numbers and valid JSON, which always encode.
func Of[T any](value T) json.RawMessage {
	raw, _ := Encode(value)
	return raw
}

// lenient reads all that encoding/json would.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Canonical spells a value in one way: compact, with sorted members, and with no escape that
// is not needed. Numbers stay as they are written, and so does all of a text that is no JSON.
func Canonical(raw json.RawMessage) string {
	plain, _ := jsontext.AppendFormat(nil, []byte(raw), append(lenient, jsontext.ReorderRawObjects(true))...)
	return string(plain)
}

// Path says where a value has the wrong type. Go's embedded structs are no part of it.
func Path(mismatch *json.UnmarshalTypeError) string {
	inJSON := func(name string) bool { return name != "" && !unicode.IsUpper(rune(name[0])) }
	return strings.Join(lists.Filter(strings.Split(mismatch.Field, "."), inJSON), ".")
}

// Present reports whether a member holds something.
func Present(raw json.RawMessage) bool {
	switch string(raw) {
	case "", "null", `""`, "{}", "false":
		return false
	}
	return true
}

// Object is a JSON object in its own order, with the repeats that a map would hide.
type Object []Member

// Member is a name and its value.
type Member struct {
	Name  string
	Value json.RawMessage
}

// Read returns nothing for a value that is no object, and stops at a syntax error.
func Read(raw json.RawMessage) (o Object) {
	d := jsontext.NewDecoder(bytes.NewBuffer(raw), lenient...)
	if open, _ := d.ReadToken(); open.Kind() != '{' {
		return nil
	}
	for d.PeekKind() == '"' {
		token, _ := d.ReadToken() // after an error, ReadValue fails too
		name := token.String()
		value, err := d.ReadValue()
		if err != nil {
			break
		}
		o = append(o, Member{name, bytes.Clone(value)})
	}
	return o
}

// Get returns the first value of a name, or nil.
func (o Object) Get(name string) json.RawMessage {
	return lists.Find(o, func(m Member) bool { return m.Name == name }).Value
}

// Set replaces the first value of a name, or adds it at the end.
func (o *Object) Set(name string, value json.RawMessage) {
	if i := slices.IndexFunc(*o, func(m Member) bool { return m.Name == name }); i >= 0 {
		(*o)[i].Value = value
	} else {
		*o = append(*o, Member{name, value})
	}
}

// Delete removes every member with one of the names.
func (o *Object) Delete(names ...string) {
	*o = slices.DeleteFunc(*o, func(m Member) bool { return slices.Contains(names, m.Name) })
}

// Encode leaves each value as it is.
func (o Object) Encode() json.RawMessage {
	out := Buffer("{")
	for _, m := range o {
		out.Put("?:?,", m.Name, m.Value)
	}
	out.End("}")
	return json.RawMessage(out)
}

// Buffer is JSON that is being written. Each member and element is followed by a comma,
// and [Buffer.End] takes the last one back.
type Buffer []byte

// Put writes a template with a value in the place of each question mark. A value is a
// string of any type, an int, a bool or a [json.RawMessage]. The <, > and & of source code are not escaped.
func (b *Buffer) Put(template string, values ...any) {
	out := *b
	for _, value := range values {
		var before string
		before, template, _ = strings.Cut(template, "?")
		out = append(out, before...)
		switch value := value.(type) {
		case json.RawMessage:
			out = append(out, value...)
		case int:
			out = strconv.AppendInt(out, int64(value), 10)
		case bool:
			out = strconv.AppendBool(out, value)
		default:
			out, _ = jsontext.AppendQuote(out, reflect.ValueOf(value).String()) // it replaces invalid UTF-8
		}
	}
	out = append(out, template...)
	*b = out
}

// PutIf is [Buffer.Put] for what is optional.
func (b *Buffer) PutIf(wanted bool, template string, values ...any) {
	if wanted {
		b.Put(template, values...)
	}
}

// End closes a list or an object with the given text.
func (b *Buffer) End(closing string) { *b = append(bytes.TrimSuffix(*b, []byte(",")), closing...) }
