package aisdk

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/api/walk"
)

// Each of the model's tries ends at a slash, and all but the last are taken back.
func FuzzAPageThatCannotTakeTextBackEndsWithTheLastTry(f *testing.F) {
	for _, tries := range []string{"ab/abc", "ab/ab", "abc/ab", "ab/xy", "abc/a/abcd", "a/ab/ax/ax", "ab/", "ab//a"} {
		f.Add(tries)
	}
	f.Fuzz(func(t *testing.T, given string) {
		tries := strings.Split(strings.ToValidUTF8(given, "?"), "/")
		s := new(walk.Stream)
		w := newWriter(s, false)
		s.Translate = func(context.Context, []walk.Change) error {
			for i, try := range tries {
				c := walk.Change{ID: fmt.Sprint("item", i), Op: walk.Text}
				for _, letter := range try {
					c.Text = string(letter)
					w.change(c)
				}
				if c.Op, c.Text = walk.Retract, try; i == len(tries)-1 {
					c.Op = walk.TextEnd
				}
				if try != "" {
					w.change(c)
				}
			}
			w.endStep()
			return nil
		}
		frames, _, _ := s.Next(t.Context())
		shown, open := pageAfter(t, string(frames))
		if shown != tries[len(tries)-1] || len(open) > 0 {
			t.Errorf("the page shows %q after %s", shown, frames)
		}
	})
}

// pageAfter returns the text that a page shows after these frames, and the parts that they leave open.
func pageAfter(t *testing.T, frames string) (shown string, open map[string]string) {
	open = map[string]string{}
	for frame := range strings.SplitSeq(frames, "\n\n") {
		var c chunk
		_ = json.Unmarshal([]byte(strings.TrimPrefix(frame, "data: ")), &c) // The last is empty.
		switch text, isOpen := open[c.ID]; {
		case c.Type == "":
		case isOpen == (c.Type == "text-start"):
			t.Fatalf("%s is out of order in %s", frame, frames)
		case c.Type != "text-end":
			open[c.ID] = text + c.Delta
		default:
			if delete(open, c.ID); !c.ProviderMetadata.Holdfast.Superseded {
				shown += text
			}
		}
	}
	return shown, open
}
