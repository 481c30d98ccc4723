package diff

import (
	"strings"
	"testing"
)

// However a change is adapted, only white space and quotes may differ from what was asked for.
func FuzzAdapt(f *testing.F) {
	f.Add("a\n\tif  x {\n\t\t“y”\n", "  if x {\n    \"y\"", "  if z {\n      \"y\" w\nv")
	f.Add("a  b", "a b", "a ")
	f.Fuzz(func(t *testing.T, text, from, to string) {
		squeeze := func(s string) string { return strings.ReplaceAll(loosen(s), " ", "") }
		for _, place := range FindLoosely(text, from) {
			have := text[place[0]:place[1]]
			if loosen(have) != loosen(from) {
				t.Fatalf("found %q", have)
			}
			if got, ok := Adapt(have, from, to); ok && squeeze(got) != squeeze(to) {
				t.Fatalf("%q became %q", have, got)
			}
		}
	})
}
