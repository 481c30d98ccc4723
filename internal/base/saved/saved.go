// Package saved reads text as people save it. It is apart from package text, which must need no outside module.
package saved

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text turns a file that a user has saved into text, whose lines end in \n.
func Text(data []byte) string {
	// It replaces what it cannot read.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return strings.ReplaceAll(strings.ReplaceAll(string(decoded), "\r\n", "\n"), "\r", "\n")
}
