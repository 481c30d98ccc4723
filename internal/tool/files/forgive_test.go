package files

import (
	"strings"
	"testing"
)

func TestEditForgivesWhiteSpaceAndQuotes(t *testing.T) {
	b := newBench(t)
	for name, c := range map[string]struct{ file, from, to, want string }{
		"spaces for tabs": {"f {\r\n\tif x {\r\n\t\ty()\r\n\t}\r\n}", "    if x {\n        y()\n    }",
			"    if x {\n        for {\n            z()\n        }\n    }",
			"f {\r\n\tif x {\r\n\t\tfor {\r\n\t\t\tz()\r\n\t\t}\r\n\t}\r\n}"},
		"dedented": {"class A:\n    def f():\n        a\n", "def f():\n    a\n", "def f():\n    b\n\ndef g():\n    c\n",
			"class A:\n    def f():\n        b\n\n    def g():\n        c\n"},
		"begins after the indentation": {"\tif x {\n\t\ty\n\t}\n", "if x {\n        y\n    }",
			"if x {\n        y\n    }\n    z",
			"\tif x {\n\t\ty\n\t}\n\tz\n"},
		"one depth": {"\t\ta\n", "        a",
			"        if x {\n            a\n        }", "\t\tif x {\n\t\t\ta\n\t\t}\n"},
		"trailing blanks": {"a  \nb\t\nc\n", "a\nb\nc", "a\nB\nc", "a  \nB\nc\n"},
		"alignment":       {"\tx     = 1 // one\n", "x = 1 // one", "x = 2 // one", "\tx     = 2 // one\n"},
		"curly in a file": {"I say “it’s fine” to Bob.\n", `say "it's fine" to Bob`, `say "it's fine" to Al`,
			"I say “it’s fine” to Al.\n"},
		"curly in a call": {`f("a")`, "f(“a”)", "f(“a”, “b”)", `f("a", "b")`},
		"deletes lines":   {"a\n\tb\n\tc\nd\n", "  b\n  c\n", "", "a\nd\n"},
		"other bytes":     {"\xe9\n\ta  b\n", "a b", "a c", "\xe9\n\ta c\n"},
	} {
		b.put("a", c.file)
		result := b.try(editOf("a", c.from, c.to))
		if !strings.Contains(result.Output, looseNote) || b.get("a") != c.want {
			t.Errorf("%s: %s\nleft %q\nwant %q", name, result.Output, b.get("a"), c.want)
		}
	}
}

func TestEditForgivesNothingThatIsUnclear(t *testing.T) {
	b := newBench(t)
	for _, c := range []struct{ file, from, to, want string }{
		{"\ta = 1\n\ta  = 1\n", "  a = 1", "  a = 2", "at lines 1, 2"},
		{"max  = 1\n", "x = 1", "x = 2", "not found"},
		{"x  = 10\n", "x = 1", "x = 2", "not found"},
		{"f('a')\n", `f("a")`, `f("b")`, "closest"},
		// Which block the new line is in cannot be told.
		{"if a:\n    b\nc\n", "  if a:\n  b\n  c", "  if a:\n  b\n  new\n  c", "Only white space differs"},
	} {
		b.put("a", c.file)
		b.fails(editOf("a", c.from, c.to), c.want)
		b.has("a", c.file)
	}
}
