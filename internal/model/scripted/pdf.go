package scripted

import (
	"encoding/base64"
	"strings"
)

// inlineFile is a file as both of OpenAI's wires have it.
type inlineFile struct {
	Filename string `json:"filename"`
	FileData string `json:"file_data"`
}

// pdf returns the content, unless the service would refuse it.
func (f inlineFile) pdf() string {
	if data, ok := strings.CutPrefix(f.FileData, "data:application/pdf;base64,"); ok && f.Filename != "" {
		return decodePDF(data)
	}
	return ""
}

// decodePDF returns nothing for what is no PDF.
func decodePDF(encoded string) string {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if pdf := string(data); err == nil && strings.HasPrefix(pdf, "%PDF-") {
		return pdf
	}
	return ""
}
