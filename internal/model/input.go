package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/thread"
)

// maxInputDepth leaves room for the records that a call's input is nested in.
const maxInputDepth = thread.MaxJSONDepth - 16

// CleanInput turns a call's arguments into the form that [Call] promises for
// its Input. No arguments, or null, count as {}; so does an error's result.
func CleanInput(arguments []byte) (json.RawMessage, error) {
	empty := json.RawMessage("{}")
	arguments = bytes.TrimSpace(arguments)
	if len(arguments) == 0 || string(arguments) == "null" {
		return empty, nil
	}
	if !utf8.Valid(arguments) {
		arguments = bytes.ToValidUTF8(arguments, []byte("\ufffd"))
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, arguments); err != nil {
		return empty, fmt.Errorf("not valid JSON (%w)", err)
	}
	input := compact.Bytes()
	if input[0] != '{' {
		return empty, errors.New("not a JSON object")
	}
	if mendAndMeasure(input) > maxInputDepth {
		return empty, fmt.Errorf("nested more than %d deep", maxInputDepth)
	}
	return input, nil
}

// mendAndMeasure overwrites the lone surrogates in valid JSON, and returns how
// deep it is nested.
func mendAndMeasure(input []byte) (deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(input); i++ {
		switch c := input[i]; {
		case c == '\\':
			i += mendEscape(input[i:]) - 1
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
			deepest = max(deepest, depth)
		case c == '}' || c == ']':
			depth--
		}
	}
	return deepest
}

// mendEscape returns how many bytes to skip of the escape that starts text.
func mendEscape(text []byte) int {
	const width = len(`\u0000`)
	first := escapedRune(text)
	switch {
	case !utf16.IsSurrogate(first):
		return 2
	case utf16.DecodeRune(first, escapedRune(text[width:])) != utf8.RuneError:
		return 2 * width
	}
	return copy(text, `\ufffd`)
}

func escapedRune(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	code, _ := strconv.ParseUint(string(text[2:6]), 16, 16) // valid JSON has four hex digits here
	return rune(code)
}
