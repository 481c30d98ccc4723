package picture

import (
	"bytes"
	"encoding/base64"
	"image"
)

// File is an image as a file holds it.
type File struct {
	// URL is a data URL for [Fit].
	URL, Format   string
	Width, Height int
}

// Of reports whether a file's content begins as an image does.
func Of(content []byte) (File, bool) {
	header, format, err := image.DecodeConfig(bytes.NewReader(withoutDamagedExtras(content)))
	if err != nil {
		return File{}, false
	}
	url := "data:image/" + format + ";base64," + base64.StdEncoding.EncodeToString(content)
	return File{url, format, header.Width, header.Height}, true
}
