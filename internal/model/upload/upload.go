// Package upload checks the files that enter a thread. It goes by their bytes, and holds them to what they claim to be.
package upload

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/saved"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/model/picture"
	"github.com/holdfast-runtime/holdfast/thread"
)

// extensions lists the usual one of each type first.
var extensions = map[string][]string{
	"image/png": {".png"}, "image/jpeg": {".jpg", ".jpeg"}, "image/gif": {".gif"}, "image/webp": {".webp"},
	thread.MediaPDF: {".pdf"}, thread.MediaText: {".txt", ".md", ".csv", ".json"},
}

// noClaim lists what clients send when they do not know a type.
var noClaim = []string{"", "application/octet-stream", "application/x-www-form-urlencoded"}

func invalid(format string, args ...any) error {
	return thread.Errorf(thread.CodeInvalid, format, args...)
}

// Label is what an error calls a file. It is the place, if the file has no name.
func Label(name, place string) string {
	if name = text.FileName(name); name == "" {
		return place
	}
	return fmt.Sprintf("the file %q", name)
}

// Check returns an attachment's file, which has no id yet, and its content as it is to be stored.
func Check(ctx context.Context, place string, given thread.Attachment) (none thread.File, _ []byte, err error) {
	label, claim, data := Label(given.Name, place), "", given.Data
	if given.URL != "" {
		if claim, data, err = ParseURL(label, given.URL); err != nil {
			return none, nil, err
		}
	}
	file := thread.File{Name: text.FileName(given.Name), MediaType: TypeOf(data)}
	if err := cmp.Or(checkSize(label, file.MediaType, len(data)),
		checkClaim(label, cmp.Or(given.MediaType, claim), file)); err != nil {
		return none, nil, err
	}
	switch {
	case file.MediaType == thread.MediaPDF && !bytes.Contains(data, []byte("%%EOF")):
		return none, nil, invalid("%s is a PDF that is cut short: save or download it again", label)
	case file.MediaType == thread.MediaText && !utf8.Valid(data) &&
		!strings.Contains(http.DetectContentType(data), "utf-16"):
		return none, nil, invalid("%s is a text in an encoding that cannot be told: save it as UTF-8", label)
	case file.IsImage():
		var format string
		if data, format, err = picture.FitBytes(ctx, label, data); err != nil {
			return none, nil, err
		}
		if fitted := "image/" + format; fitted != file.MediaType {
			file.Name, file.MediaType = strings.TrimSuffix(file.Name, path.Ext(file.Name)), fitted
			file.Name = cmp.Or(file.Name, "file") + extensions[fitted][0]
		}
	}
	file.Name, file.Size = cmp.Or(file.Name, "file"+extensions[file.MediaType][0]), int64(len(data))
	return file, data, nil
}

// TypeOf returns the media type of an image, a PDF or a text. It is empty for anything else.
func TypeOf(data []byte) string {
	if kind := http.DetectContentType(data); extensions[kind] != nil {
		return kind
	}
	// Enough to tell, and a whole text need not be decoded.
	const sampleBytes = 64 << 10
	if strings.ContainsFunc(saved.Text(data[:min(len(data), sampleBytes)]), func(r rune) bool { return r < '\a' }) {
		return ""
	}
	return thread.MediaText
}

func checkSize(label, mediaType string, size int) error {
	switch {
	case size == 0:
		return invalid("%s is empty", label)
	case size > thread.MaxFileBytes:
		return TooLarge(label)
	case mediaType == thread.MediaText && size > thread.MaxPromptBytes:
		return thread.Errorf(thread.CodeTooLarge, "%s is over the limit of %d MiB for a text", label,
			thread.MaxPromptBytes>>20)
	}
	return nil
}

// TooLarge refuses a file that is over [thread.MaxFileBytes].
func TooLarge(label string) error {
	return thread.Errorf(thread.CodeTooLarge, "%s is over the limit of %d MiB", label, thread.MaxFileBytes>>20)
}

// checkClaim takes any type that is not an image's or a PDF's for a text's. Browsers send a .ts file as
// a video, and a .csv file as a spreadsheet.
func checkClaim(label, claim string, file thread.File) error {
	claim, _, _ = mime.ParseMediaType(claim) // One that cannot be read claims nothing.
	if slices.Contains(noClaim, claim) {
		claim = typeByName(file.Name)
	}
	want := strings.Replace(claim, "image/jpg", "image/jpeg", 1)
	if claim != thread.MediaPDF && !strings.HasPrefix(claim, "image/") || claim == "image/svg+xml" {
		want = thread.MediaText
	}
	switch {
	case file.MediaType == "":
		return invalid("%s is not a text, a PDF, or a PNG, JPEG, GIF or WebP image: convert it to one", label)
	case claim != "" && want != file.MediaType:
		return invalid("%s claims to be %.80s, but its content is %s", label, claim, file.MediaType)
	}
	return nil
}

func typeByName(name string) string {
	for mediaType, endings := range extensions {
		if slices.Contains(endings, strings.ToLower(path.Ext(name))) {
			return mediaType
		}
	}
	return ""
}

// ParseURL takes a data URL apart. An error begins with label.
func ParseURL(label, address string) (mediaType string, data []byte, err error) {
	rest, isData := strings.CutPrefix(address, "data:")
	header, body, whole := strings.Cut(rest, ",")
	if !isData || !whole {
		return "", nil, invalid("%s needs a data: URL, since holdfast fetches no other: upload it instead", label)
	}
	mediaType, encoded := strings.CutSuffix(header, ";base64")
	if encoded {
		data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(body, "=\r\n"))
	} else {
		body, err = url.PathUnescape(body)
		data = []byte(body)
	}
	if err != nil {
		return "", nil, invalid("%s has a data: URL that cannot be decoded: %v", label, err)
	}
	return mediaType, data, nil
}
