package sandbox

import (
	"path/filepath"
	"slices"
	"strings"
)

// The kernel does not tell an unprivileged process what it denied, so all there
// is to go by is how programs word the errors. These are in lower case.
var (
	readOnlyErrors   = []string{"read-only file system", "erofs"}
	permissionErrors = []string{
		": permission denied", "] permission denied",
		": operation not permitted", "] operation not permitted", "- operation not permitted",
	}
	// maskErrors come from the stand-in for a hidden path.
	maskErrors = []string{
		"permission denied", "operation not permitted", "no such file", "resource busy",
		"unsupported file type", "can only add regular files",
	}
	networkErrors = []string{
		"network is unreachable", "enetunreach", "connection refused", "econnrefused", "failed to connect",
		"could not resolve", "name resolution", "no such host", "eai_again", "enotfound",
	}
)

// Denial returns the first line of a failed command's output that shows the
// sandbox at work, or "".
func (p *Profile) Denial(output string) string {
	const maxLineBytes = 2 << 10
	for line := range strings.Lines(output) {
		if line = strings.TrimSpace(line); len(line) <= maxLineBytes && p.explains(line) {
			return line
		}
	}
	return ""
}

func (p *Profile) explains(line string) bool {
	lower := strings.ToLower(line)
	says := func(phrases []string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(lower, phrase) })
	}
	switch {
	case says(readOnlyErrors), !p.Network && says(networkErrors):
		return true
	case says(maskErrors) && slices.ContainsFunc(words(line), p.hides):
		return true
	case strings.Contains(lower, "(publickey"):
		return false // The server refused.
	default:
		return says(permissionErrors) && !p.blamesWritable(words(line))
	}
}

func (p *Profile) hides(word string) bool { return withinAny(p.hidden(), from(p.Workspace, word)) }

// blamesWritable reports whether the words name paths, and only such as the
// sandbox allows, so that a file's own mode must be the cause.
func (p *Profile) blamesWritable(words []string) (blames bool) {
	for _, word := range words[1:] { // The first is the program's name.
		path := from(p.Workspace, word)
		if filepath.IsAbs(word) || exists(path) || strings.Contains(word, "/") && exists(filepath.Dir(path)) {
			if blames = withinAny(p.Writable, resolve(path)); !blames {
				break
			}
		}
	}
	return blames
}

func words(line string) []string {
	return strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t:,'\"`‘’()[]", r) })
}
