package checkpoint

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
)

func reversalOf(t rapid.TB, before, after string) (r reversal, size int) {
	data := Write{Before: disk.File{Exists: true, Content: before}, After: after}.Reversal(text.NewRedactor())
	if err := json.Unmarshal(data, &r); err != nil {
		t.Fatal(err)
	}
	return r, len(data)
}

func TestReversalGivesBackEveryByte(t *testing.T) {
	content := rapid.SliceOf(rapid.SampledFrom([]string{"a", "b", "\n", "\r\n", "\xe9", "é", "\uFEFF"}))
	rapid.Check(t, func(t *rapid.T) {
		before, after := strings.Join(content.Draw(t, "before"), ""), strings.Join(content.Draw(t, "after"), "")
		r, _ := reversalOf(t, before, after)
		if got, err := r.undo(disk.File{Exists: true, Content: after}); got.Content != before || err != nil {
			t.Fatalf("got %q, %v", got.Content, err)
		}
	})
}

func TestReversalGrowsWithTheChangeAndNotWithTheFile(t *testing.T) {
	middle := strings.Repeat("a line that stays\n", 20_000)
	if _, size := reversalOf(t, "old\n"+middle+"old\n", "new\n"+middle+"new\n"); size > 500 {
		t.Errorf("it has %d bytes", size)
	}
}
