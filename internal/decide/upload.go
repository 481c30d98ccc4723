package decide

import (
	"crypto/sha256"
	"fmt"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A file's content is stored once. Turns, items and transcripts only name it, and it goes with its last use.

// Upload is a file that has been checked, and that its caller may use.
type Upload struct {
	thread.File
	// Owner is whose it is. Within, if set, is the only thread that its uploader's token sees.
	Owner  thread.OwnerID `json:"owner,omitempty"`
	Within thread.ID      `json:"within,omitempty"`
	// Content is nil for one that is stored already.
	Content []byte `json:"-"`
	// Quota, if set, is how many bytes of files the owner may have with this one.
	Quota int64 `json:"-"`
}

// Holding returns the upload of a file by the same uploader. Its id depends on who that is, so
// equal content tells one owner nothing of another.
func (u Upload) Holding(file thread.File, content []byte) Upload {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q\n", u.Owner, u.Within, file.Name)
	sum.Write(content)
	file.ID = thread.FileID(fmt.Sprintf("file_%.16x", sum.Sum(nil)))
	u.File, u.Content = file, content
	return u
}

// FileUse keeps an upload for as long as a turn's rows are kept.
type FileUse struct {
	Upload
	Thread thread.ID
	Turn   thread.Seq
}

// CheckWords is [CheckPrompt] for a prompt that has so many files.
func CheckWords(prompt string, files int) error {
	if files > 0 && prompt == "" {
		return nil
	}
	return CheckPrompt(prompt)
}

func countImages(files []thread.File) int { return len(lists.Filter(files, thread.File.IsImage)) }

// UseFiles keeps the uploads of the item that has just been added.
func (a *Adoption) UseFiles(uploads []Upload) {
	for _, upload := range uploads {
		a.batch.Uses = append(a.batch.Uses, FileUse{upload, a.holder, a.turn.Seq})
	}
}
