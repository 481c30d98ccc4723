package text_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
)

func TestScreen(t *testing.T) {
	for output, want := range map[string]string{
		"a\tb\n":                          "a\tb\n",
		"\x1b[1;31mred\x1b(B\x1b[m\r\n\a": "red\n",
		" 10%\r 55%\r100%\ndone":          "100%\ndone",
		"long line\rshört":                "shörtline",
		"long line\r\x1b[Kshort":          "short",
		"wait |\b/\x1b[2K\x1b[1Gok":       "ok",
		"a 0\nb 0\n\x1b[2Aa 1\n\x1b[1Bc":  "a 1\nb 0\nc",
		"1\n2\n3\n\x1b[2F\x1b[Jx":         "1\nx",
		"kept\x1b[2J\x1b[Hnext":           "kept\nnext",
		"\x1b[?25la\x1b[3Cb\x00\x1b[":     "a   b\u2400",
		"\x1b]0;never closed\nnext":       "\nnext",

		"\x1b]8;;http://x\x1b\\link\x1b]8;;\a": "link",
	} {
		if got := text.Screen(output); got != want {
			t.Errorf("%q shows as %q, want %q", output, got, want)
		}
	}
}

func FuzzScreen(f *testing.F) {
	f.Add("a\x1b[999Cb\r\n\x1b[9A\x1b]x\a\x00")
	f.Fuzz(func(t *testing.T, output string) {
		output = text.Valid(output)
		shown := text.Screen(output)
		if !utf8.ValidString(shown) || strings.ContainsAny(shown, "\x1b\r\x00") || len(shown) > 4*len(output)+256 {
			t.Errorf("%q shows as %q", output, shown)
		}
	})
}

func TestAnExcerptHasTheOneFailureInAnyNoise(t *testing.T) {
	for _, noise := range []string{
		"--- PASS: TestFAILover%d (0.00s)", "12:00:%d ERROR retrying", "worker %d: error: connection refused",
		"warning: é%d",
	} {
		for _, failure := range []string{
			"    a_test.go:7: want 42\n--- FAIL: TestSum (0.00s)", "test sum ... FAILED\n\nleft 41\nright 42",
			"TypeError: 42 is not a function", "  ● sum › adds\n\n    Expected: 42",
		} {
			var log strings.Builder
			for i := range 1000 {
				if fmt.Fprintf(&log, noise+"\n", i); i == 500 {
					log.WriteString(failure + "\n")
				}
			}
			got := text.Excerpt(log.String(), true)
			if !strings.Contains(got, failure) || len(got) > 7<<10 || !strings.HasPrefix(got, fmt.Sprintf(noise, 0)) ||
				!strings.HasSuffix(got, fmt.Sprintf(noise+"\n", 999)) {
				t.Errorf("%q in %q gave %d bytes:\n%s", failure, noise, len(got), got)
			}
		}
	}
}

func TestAnExcerptSaysWhichLinesItLeavesOut(t *testing.T) {
	var log strings.Builder
	for i := 1; i <= 5000; i++ {
		fmt.Fprintln(&log, i, map[int]string{3000: "FAIL"}[i])
	}
	next := 1
	for line := range strings.Lines(text.Excerpt(log.String(), true)) {
		var first, last int
		if _, err := fmt.Sscanf(line, "[... cut: lines %d to %d", &first, &last); err != nil {
			_, _ = fmt.Sscan(line, &first)
			last = first
		}
		if first != next {
			t.Fatalf("%q follows line %d", line, next-1)
		}
		next = last + 1
	}
	got := text.Excerpt(strings.Repeat("€", 10_000), false)
	if next != 5001 || !utf8.ValidString(got) || len(got) > 8<<10 {
		t.Errorf("it ends before line %d, and one long line gives %d bytes", next, len(got))
	}
}
