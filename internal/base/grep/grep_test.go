package grep

import (
	"bufio"
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"
)

// agrees holds a matcher to package regexp.
func agrees(t *testing.T, expression string, texts ...[]byte) {
	t.Helper()
	pattern, err := Compile(expression)
	if err != nil {
		return
	}
	m := pattern.Matcher()
	for _, text := range texts {
		reader, some := bufio.NewReaderSize(bytes.NewReader(text), len(text)+16), false
		for line, _, err := reader.ReadLine(); err == nil; line, _, err = reader.ReadLine() {
			want := pattern.Match(line)
			if some = some || want; m.Line(line) != want {
				t.Fatalf("%q on the line %.100q: want %t", expression, line, want)
			}
		}
		if m.AnyLine(text) != some {
			t.Fatalf("%q on %.100q: want %t", expression, text, some)
		}
		if sketch := make([]byte, SketchBytes(len(text))); Sketch(sketch, text) && some && !pattern.MayMatch(sketch) {
			t.Fatalf("%q is ruled out by the sketch of %.100q", expression, text)
		}
		if m.size > 2*maxAutomatonBytes {
			t.Fatalf("%q takes %d bytes", expression, m.size)
		}
	}
}

func draw(random *rand.Rand, most int, pieces ...string) string {
	var out strings.Builder
	for range 1 + random.IntN(most) {
		out.WriteString(pieces[random.IntN(len(pieces))])
	}
	return out.String()
}

func TestAMatcherAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var texts [][]byte
		for range 8 {
			texts = append(texts, []byte(draw(random, 10, "a", "b", "c", "A", "k", "\u212A", "\u017F", "é", "É", " ",
				"\n", "\r\n", "\r", "*", "\xff")))
		}
		agrees(t, draw(random, 4, "a", "ab", "B", "|", "(a|bc)", "(b|)", "c?", "(ab)*", "(ca)+", "a{0,2}", "(?i)", ".",
			"^", "$", "(?m)", `\b`, `\B`, `\w`, `\s`, `\n`, `\*`, "[^a]", "k", "s", "é", "\uFFFD"), texts...)
	}
}

func TestAPatternWithManyStatesTakesBoundedMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	line := make([]byte, 20_000)
	for i := range line {
		line[i] = "ab"[random.IntN(2)]
	}
	agrees(t, "a[ab]{14}[cd]", line, append(line, "abbbbbbbbbbbbbbc"...))
}

func FuzzAMatcherAgreesWithRegexp(f *testing.F) {
	f.Add(`(?i)\bfunc \w+\($`, []byte("x\r\nFUNC a(\r\n"))
	f.Add(`^$|TODO|FIXME`, []byte("a\n\n"))
	f.Fuzz(func(t *testing.T, expression string, text []byte) {
		if len(expression) < 40 {
			agrees(t, expression, text)
		}
	})
}
