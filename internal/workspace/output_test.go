package workspace

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestCaptureKeepsTextHoweverItIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// The lengths gather around the two limits.
		size := rapid.SampledFrom([]int{20, MaxEmitBytes, MaxEmitBytes + TailBytes}).Draw(t, "limit") +
			rapid.IntRange(-20, 20).Draw(t, "offset")
		whole := strings.Repeat("x", size%10) + strings.Repeat("aé€😀", size/10)
		step := rapid.IntRange(1+size/100, TailBytes).Draw(t, "step")
		var head strings.Builder
		output := &capture{emit: func(text string) {
			if !utf8.ValidString(text) {
				t.Fatal("emitted invalid text")
			}
			head.WriteString(text)
		}}
		for rest := whole; rest != ""; rest = rest[min(step, len(rest)):] {
			output.write(int64(len(whole)-len(rest)), []byte(rest[:min(step, len(rest))]))
		}
		end := output.finish(TailBytes)
		if _, tail, cut := strings.Cut(end, "cut ...]\n"); cut {
			if !strings.HasPrefix(whole, head.String()) || !strings.HasSuffix(whole, tail) ||
				len(tail) <= TailBytes-utf8.UTFMax {
				t.Fatalf("wrong head or tail: %d and %d bytes", head.Len(), len(tail))
			}
		} else if head.String()+end != whole {
			t.Fatal("text was lost without a notice")
		}
	})
}

func TestCaptureGivesTheSameTextForAnySplitOfAnyBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SampledFrom([]string{"a", "€", "\xff", "\xe2\x82", "\xac", "\uFFFD"}))
		seam := strings.Join(pieces.Draw(t, "pieces"), "")
		whole := strings.Repeat("x", rapid.SampledFrom([]int{0, 0, 0, 0, 0, 0, 0, MaxEmitBytes - 10}).Draw(t, "lead")) +
			seam
		textOf := func(step int) (text string) {
			output := &capture{emit: func(chunk string) { text += chunk }}
			output.write(0, []byte(whole[:len(whole)-len(seam)]))
			for at := len(whole) - len(seam); at < len(whole); at += step {
				output.write(int64(at), []byte(whole[at:min(at+step, len(whole))]))
			}
			rest := output.finish(TailBytes)
			return text + rest
		}
		if got := textOf(rapid.IntRange(1, 5).Draw(t, "step")); got != textOf(len(whole)) || !utf8.ValidString(got) {
			t.Fatalf("the text ends with %q", lastOf(got, 50))
		}
	})
}
