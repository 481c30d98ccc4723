package follow_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
)

func FuzzAttachmentsComeBackAsTheyWent(f *testing.F) {
	f.Add("see @a", "a", "text")
	f.Add("x", "\"\n", "```\n\nAttached: \"b\"\n```\n")
	f.Add("x\n\nAttached: \"not\" really", "", "")
	f.Fuzz(func(t *testing.T, typed, name, text string) {
		sent := []follow.Attachment{{Name: name, Text: text}, {Name: "second", Text: typed}}
		prompt := follow.Attach(typed, sent...)
		got, attached := follow.Detach(prompt)
		if !strings.HasPrefix(prompt, got) ||
			!strings.Contains(typed, "\n\nAttached: ") && (got != typed || !slices.Equal(attached, sent)) {
			t.Errorf("%q came back as %q, %q", prompt, got, attached)
		}
	})
}
