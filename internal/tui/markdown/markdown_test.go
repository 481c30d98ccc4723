package markdown

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
)

func render(width int, fragments ...string) (rows []tty.Line) {
	var r Renderer
	for _, fragment := range fragments {
		rows = append(rows, r.Write(fragment, width)...)
		r.Rest(width) // Looking must change nothing.
	}
	return append(rows, r.Rest(width)...)
}

func plain(rows []tty.Line) string {
	var text []string
	for _, row := range rows {
		text = append(text, strings.TrimPrefix(row.String(), margin))
	}
	return strings.Join(text, "\n")
}

func styled(line tty.Line) (text string) {
	for _, span := range line {
		if span.Style == tty.Plain || span.Text == "" {
			text += span.Text
		} else {
			text += "<" + string(span.Style) + ":" + span.Text + ">"
		}
	}
	return text
}

func TestBlocks(t *testing.T) {
	rule := strings.Repeat("─", 21)
	for source, want := range map[string]string{
		"\n\na\n\n\n\nb\n\n":                    "a\n\nb",
		"a\n## Title\n#hashtag":                 "a\n\nTitle\n#hashtag",
		"10. one two three four five six":       "10. one two three four\n    five six",
		"- [ ] to do\r\n- [x] done\r\n  * deep": "☐ to do\n☑ done\n  • deep",
		"> > one two three four five six":       "│ │ one two three four\n│ │ five six",
		"* * *":                                 strings.Repeat("─", 24),
		"````md\n```\n\t**a | b**\n````\nafter": "  ```\n      **a | b**\n\nafter",
		"- a\n  ```\n  code\n  ```":             "• a\n\n    code",
		"ls | wc\nps | wc\ntext":                "ls | wc\nps | wc\ntext",
		"a | b\n:-:|-\nxyz | `1\\|2` | extra":   " a   b\n───  ───  ─────\nxyz  1|2  extra",

		">= 5\n>>> x\n+ a\n0. b\n```go title=a%20b.go\nx\n```": ">= 5\n>>> x\n+ a\n0. b\n\ngo title=a%20b.go\n  x",

		"|k|v|\n|-|-|\n|a|one two three four five six|": "k  v\n─  " + rule + "\na  one two three four\n   five six",

		"|k|v|w|\n|-|-|-|\n|first column|second column|a third|": "k: first column\nv: second column\nw: a third",
	} {
		if got := plain(render(26, source)); got != want {
			t.Errorf("%q gives\n%s\nwant\n%s", source, got, want)
		}
	}
}

func TestInline(t *testing.T) {
	for source, want := range map[string]string{
		"**a *b* `*c*`**":           "<1:a ><1;3:b><1: ><1;36:*c*>",
		"***a*** ~~b~~ _c_":         "<3;1:a> <9:b> <3:c>",
		"snake_case_name 2*3*4 * x": "snake_case_name 2*3*4 * x",
		"**open `tick \\*":          "**open `tick *",
		"[a](http://b) f[i](x)":     "<4:a><2: (http://b)> f[i](x)",
		"[a](http://b/c_(d)) ~/e~":  "<4:a><2: (http://b/c_(d))> ~/e~",
		"<b>a</b> [c][d] C:\\e\\":   "<b>a</b> [c][d] C:\\e\\",
		"![alt](x.png) &#27;":       "<4:alt><2: (x.png)> &#27;",
		`[a](b "c") a\.b \\h`:       `<4:a><2: (b "c")> a\.b \\h`,
		"__init__ 2**3+4**5 1~~2~~": "__init__ 2**3+4**5 1~~2~~",
		"f(*),g(*) a/*.c,b/*.h":     "f(*),g(*) a/*.c,b/*.h",
	} {
		if got := styled(inline(source, tty.Plain)); got != want {
			t.Errorf("%q gives %q, want %q", source, got, want)
		}
	}
}

func TestTextIsLaidOutAlikeHoweverItIsSplit(t *testing.T) {
	pieces := []string{
		"\n", "\n", "\n|-|:-:|\n", " ", "\t", "Z", "Z", "日", "|", "*", "**", "_", "~~", "`", "\n```", "\n```go\n", "# ",
		"- ", "1. ", ">",
		"[", "](", ")", "!", "\\", "\"", "//", "\r", "\x1b", "\xff",
	}
	rapid.Check(t, func(t *rapid.T) {
		fragments := rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 60).Draw(t, "fragments")
		width := rapid.IntRange(1, 40).Draw(t, "width")
		source := strings.Join(fragments, "")
		if split, whole := plain(render(width, strings.Split(source, "")...)),
			plain(render(width, source)); split != whole {
			t.Fatalf("in pieces:\n%s\nwhole:\n%s", split, whole)
		}
	})
}

func TestWhatIsUnfinishedStaysBounded(t *testing.T) {
	for _, piece := range []string{"Z ", "日Z", "|Z|\n|-|\n", "[Z*"} {
		var r Renderer
		const copies = 9000
		done := r.Write(strings.Repeat(piece, copies), 80)
		if len(r.partial) > maxLineBytes || len(r.table) > maxTableRows {
			t.Errorf("%q leaves %d bytes and %d rows unfinished", piece, len(r.partial), len(r.table))
		}
		if text := plain(append(done, r.Rest(80)...)); strings.Count(text, "Z") < copies ||
			strings.Contains(text, "\uFFFD") {
			t.Errorf("some of %q was lost or broken", piece)
		}
	}
}

func TestHighlight(t *testing.T) {
	for code, want := range map[string]string{
		`if x1 > 20 { f("a\"//b", 'c') } // if`: `<35:if> x1 > <33:20> { f(<32:"a\"//b">, <32:'c'>) } <2:// if>`,
		"it's `for` forêt a//b \xff":            "it's <32:`for`> forêt a//b \xff",
	} {
		if got := styled(highlight(code, "go")); got != want {
			t.Errorf("%q gives %q, want %q", code, got, want)
		}
	}
}

func FuzzOnlyMarksAreLeftOut(f *testing.F) {
	f.Add("**Z _Z_** ![Z](Z) ~~Z `Z` \\Z &Z; <Z>\r[Z]: Z")
	f.Fuzz(func(t *testing.T, source string) {
		// A link may have a title, which is left out, or an address that is its label too.
		shown := inline(source, tty.Plain).String()
		if !strings.Contains(source, "](") && strings.Count(shown, "Z") != strings.Count(source, "Z") {
			t.Errorf("%q is shown as %q", source, shown)
		}
	})
}
