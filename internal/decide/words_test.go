package decide_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// words reads the arguments of a line of script. A mistake in it is a panic.
type words struct{ rest string }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// more reports whether the current command has another argument.
func (a *words) more() bool {
	a.rest = strings.TrimLeft(a.rest, " ")
	return a.rest != "" && a.rest[0] != ';'
}

// next returns a word or a quoted text, or "" at the command's end.
func (a *words) next() string {
	if !a.more() {
		return ""
	}
	if a.rest[0] == '"' {
		quoted := must(strconv.QuotedPrefix(a.rest))
		a.rest = a.rest[len(quoted):]
		return must(strconv.Unquote(quoted))
	}
	end := strings.IndexAny(a.rest+" ", " ;")
	word := a.rest[:end]
	a.rest = a.rest[end:]
	return word
}

// decode reads an optional JSON argument.
func (a *words) decode(into any) {
	if !a.more() {
		return
	}
	decoder := json.NewDecoder(strings.NewReader(a.rest))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		panic(err)
	}
	a.rest = a.rest[decoder.InputOffset():]
}

// duration reads an optional duration.
func (a *words) duration() time.Duration {
	if !a.more() {
		return 0
	}
	return must(time.ParseDuration(a.next()))
}

// numbered reads NAME or NAME@NUMBER. The number is 0 if it was left out.
func (a *words) numbered() (string, int) {
	name, number, found := strings.Cut(a.next(), "@")
	if !found {
		return name, 0
	}
	return name, must(strconv.Atoi(number))
}

// then moves past the ";" between two commands, and reports whether there was one.
func (a *words) then() (found bool) {
	if a.more() {
		panic(fmt.Sprintf("%q is left over", a.rest))
	}
	a.rest, found = strings.CutPrefix(a.rest, ";")
	return found
}
