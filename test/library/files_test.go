package library_test

import (
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func useFiles(t *testing.T, u user) {
	ctx := t.Context()
	file := must(u.Upload(ctx, []byte("some notes"), thread.UploadOptions{Name: "a & b.txt"}))(t)
	id := must(u.CreateThread(ctx, thread.Draft{}))(t).ID
	prompt := thread.Prompt{Prompt: "see", Files: []thread.Attachment{{File: file}}}
	u.wait(must(u.StartTurn(ctx, id, prompt))(t).Turn)
	harness.Check(t, u.DeleteUpload(ctx, file.ID))
	var content strings.Builder
	harness.Check(t, u.ReadUpload(ctx, id, file.ID, &content))
	equal(t, []string{file.Name, content.String()}, []string{"a & b.txt", "some notes"})

	full := thread.Patch{Overrides: thread.Overrides{Posture: new(thread.FullAccess)}}
	id = u.wait(u.start(full, `write {"path":"out/a & b","content":"made"}`)).ThreadID
	content.Reset()
	harness.Check(t, u.ReadFile(ctx, id, must(u.ListFiles(ctx, id, "out"))(t).Entries[0].Path, &content))
	equal(t, content.String(), "made")
}
