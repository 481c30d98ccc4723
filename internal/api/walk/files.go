package walk

import (
	"context"
	"encoding/base64"
	"io"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/thread"
)

// inlineBytes bounds the images that come within a history, which a page posts back with each message.
const inlineBytes = 4 << 20

// File is one of a prompt's.
type File struct {
	thread.File
	// URL is a data URL, or else the path at which the token can fetch it.
	URL string
}

// Attach adds a file of the user's message to its prompt. It comes as a data URL, as the link of an image, or
// as the id or the path of an upload.
func Attach(prompt *thread.Prompt, name, mediaType, url string) {
	given := thread.Attachment{File: thread.File{Name: name, MediaType: mediaType}, URL: url}
	switch _, id, uploaded := strings.Cut(url, "/uploads/"); {
	case !strings.Contains(url, ":") && uploaded:
		given = thread.Attachment{File: thread.File{ID: thread.FileID(id)}}
	case !strings.Contains(url, ":") && url != "":
		given = thread.Attachment{File: thread.File{ID: thread.FileID(url)}}
	case strings.HasPrefix(url, "http") && strings.HasPrefix(mediaType, "image"):
		prompt.Images = append(prompt.Images, url)
		return
	case !strings.Contains(mediaType, "/") || strings.HasSuffix(mediaType, "/*"):
		given.MediaType = ""
	}
	prompt.Files = append(prompt.Files, given)
}

// addFiles puts the newest images in a history, since an img element sends no token.
func (c Chat) addFiles(ctx context.Context, history []Exchange) error {
	room := int64(inlineBytes)
	for i := range slices.Backward(history) {
		for _, stored := range history[i].Prompt.Metadata.Files {
			file := File{stored, "/v1/threads/" + string(c.ID) + "/uploads/" + string(stored.ID)}
			if stored.IsImage() && stored.Size <= room && history[i].Turn().Status != thread.Queued {
				content, err := c.read(ctx, stored.ID)
				if err != nil {
					return err
				}
				room -= stored.Size
				file.URL = "data:" + stored.MediaType + ";base64," + base64.StdEncoding.EncodeToString(content)
			}
			history[i].Files = append(history[i].Files, file)
		}
	}
	return nil
}

func (c Chat) read(ctx context.Context, id thread.FileID) ([]byte, error) {
	file, err := c.Service.OpenUpload(ctx, c.Who, c.ID, id)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
