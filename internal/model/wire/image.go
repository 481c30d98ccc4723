package wire

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
)

var commonImageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// imagePart turns an image that the service would refuse, in this request and
// in every later one, into a note.
func (m *Model) imagePart(url string) Part {
	inline := strings.HasPrefix(url, "data:image/")
	switch {
	case m.endpoint.Quirks.TextOnly:
	case strings.HasPrefix(url, "https://"), strings.HasPrefix(url, "http://"), inline && m.traits.MaxImageBytes == 0:
		return Part{Image: url}
	case inline:
		if mediaType, data := inspect(url, m.traits.MaxImageBytes); slices.Contains(commonImageTypes, mediaType) {
			return Part{Image: "data:" + mediaType + ";base64," + data}
		}
	}
	return Part{Text: UnseenImage}
}

// inspect goes by an image's bytes, since a wrong label is refused too.
func inspect(url string, limit int) (mediaType, data string) {
	_, data, _ = Inline(url)
	if len(data) > limit || strings.ContainsAny(data, "\r\n") {
		return "", ""
	}
	image, err := base64.StdEncoding.DecodeString(data)
	if err != nil {
		return "", ""
	}
	return http.DetectContentType(image), data
}

// Inline takes a base64 data URL apart.
func Inline(url string) (mediaType, data string, ok bool) {
	if rest, isData := strings.CutPrefix(url, "data:"); isData {
		return strings.Cut(rest, ";base64,")
	}
	return "", "", false
}
