package decide

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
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

// checkFiles refuses those of a prompt itself, since nobody has checked that its caller may use them.
func checkFiles(prompt thread.Prompt, files []Upload) error {
	var all, texts int64
	for _, file := range files {
		if all += file.Size; file.MediaType == thread.MediaText {
			texts += file.Size
		}
		if all > thread.MaxFilesBytes || texts > thread.MaxPromptBytes {
			return thread.Errorf(thread.CodeTooLarge,
				"the file %q takes the prompt over its limit of %d MiB of files, or %d MiB of texts",
				file.Name, thread.MaxFilesBytes>>20, thread.MaxPromptBytes>>20)
		}
	}
	if len(prompt.Files) > 0 {
		return invalid("this prompt cannot have files")
	}
	return CheckWords(prompt.Prompt, len(files))
}

// attach gives a new turn its files. Their names sum up one that has no words.
func (tx *Tx) attach(turn *Turn, files []Upload) {
	for _, file := range files {
		turn.Files = append(turn.Files, file.File)
		tx.changes.Uses = append(tx.changes.Uses, FileUse{file, turn.ThreadID, turn.Seq})
	}
	if turn.InputSummary == "" {
		turn.InputSummary = summarize(strings.Join(lists.Map(files, func(u Upload) string { return u.Name }), ", "))
	}
}

// addPrompt is [Tx.addUserMessage] for the message with which a turn starts.
func (tx *Tx) addPrompt(turn *Turn) transcript.Block {
	block := tx.addMessageWith(turn, turn.Prompt, thread.ItemMetadata{
		ImageCount: len(turn.Images) + countImages(turn.Files), Files: turn.Files,
	})
	block.Images, block.Files = turn.Images, turn.Files
	turn.Prompt, turn.Images, turn.Files = "", nil, nil
	return block
}

func countImages(files []thread.File) int { return len(lists.Filter(files, thread.File.IsImage)) }

// UseFiles keeps the uploads of the item that has just been added.
func (a *Adoption) UseFiles(uploads []Upload) {
	for _, upload := range uploads {
		a.batch.Uses = append(a.batch.Uses, FileUse{upload, a.holder, a.turn.Seq})
	}
}
