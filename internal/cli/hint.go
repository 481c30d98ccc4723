package cli

import (
	"fmt"
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w./:=@+-]+$`)

// hint is a command line to paste, which reaches the same daemon as this one.
func (p *program) hint(format string, args ...any) string {
	line := "holdfast " + fmt.Sprintf(format, args...)
	if p.data != "" {
		line += " --data " + shellWord(p.data)
	}
	return line
}

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
