package text

import (
	"strings"
	"unicode"
)

// FileName leaves out any directory, and the characters that could disguise a name or break a line.
func FileName(name string) string {
	const maxNameBytes = 255
	name = strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			return -1
		}
		return r
	}, name[strings.LastIndexAny(name, `/\`)+1:])
	if name = strings.TrimSpace(Cut(name, maxNameBytes)); strings.Trim(name, ".") == "" {
		return ""
	}
	return name
}
