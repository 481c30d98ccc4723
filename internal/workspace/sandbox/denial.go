package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// The kernel does not tell an unprivileged process what it denied, so all there
// is to go by is how programs word the errors. These are in lower case.
var (
	readOnlyErrors   = []string{"read-only file system", "erofs"}
	permissionErrors = []string{
		": permission denied", "] permission denied", "connect eacces", "permission denied (os error",
		"permission denied while",
		": operation not permitted", "] operation not permitted", "- operation not permitted",
	}
	// maskErrors come from a mount over a path.
	maskErrors = []string{
		"permission denied", "operation not permitted", "no such file", "resource busy", "eacces",
		"read-only file system", "unsupported file type", "can only add regular files", "is not a file",
	}
	networkErrors = []string{
		"network is unreachable", "enetunreach", "connection refused", "econnrefused", "failed to connect",
		"could not resolve", "name resolution", "no such host", "eai_again", "enotfound",
	}
)

// Denial is a line of a command's output that shows the sandbox at work.
type Denial struct {
	Line string
	// Withheld is the path that a grant would open, if the line names one.
	Withheld string
	// Control says that it names git's config or hooks, and Offline that it is about the network.
	Control, Offline bool
	// Missed are the hidden files of settings whose true values the output, on any line, seems to miss.
	Missed []string
}

// Denial returns the first one in some output, or else one with no line.
func (p *Plan) Denial(output string) Denial {
	const maxLineBytes = 2 << 10
	for line := range strings.Lines(output) {
		if line = strings.TrimSpace(line); len(line) <= maxLineBytes {
			if denial, ok := p.explain(line); ok {
				denial.Missed = p.missedIn(output)
				return denial
			}
		}
	}
	return Denial{Missed: p.missedIn(output)}
}

func (p *Plan) explain(line string) (Denial, bool) {
	lower := strings.ToLower(line)
	says := func(phrases []string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(lower, phrase) })
	}
	denial := Denial{Line: line, Offline: !p.Network && says(networkErrors)}
	if p.Walled { // To look at the paths that it names would tell of the machine.
		return denial, denial.Offline || says(readOnlyErrors)
	}
	if says(maskErrors) {
		for _, path := range p.named(line) {
			denial.Control = p.ReadOnly.Has(path) && p.isControl(path)
			if denial.Control || p.Private.Has(path) {
				return denial, true
			} else if p.withholds(path) && !says(readOnlyErrors) {
				return Denial{Line: line, Withheld: path}, true
			}
		}
	}
	// With "publickey", it was the server that refused.
	return denial, denial.Offline || says(readOnlyErrors) ||
		says(permissionErrors) && !strings.Contains(lower, "(publickey") && !p.blamesWritable(words(line))
}

// named returns the paths that a line may be about, in a command that may have changed its directory.
func (p *Plan) named(line string) (paths []string) {
	busy := strings.Contains(line, "esource busy")
	for _, word := range words(line) {
		path := fspath.Real(fspath.From(p.dir(), p.env.expand(word)))
		paths = append(paths, path)
		if !fspath.Exists(path) && strings.Contains(line, "ermission denied") {
			paths = append(paths, fspath.From(p.env.get("HOME"), word))
		}
		for _, protected := range slices.Concat(p.Secrets, p.ReadOnly) {
			// A directory above one cannot be moved.
			if busy && fspath.Within(path, protected) || !fspath.Exists(path) &&
				strings.HasSuffix(protected, "/"+word) {
				paths = append(paths, protected)
			}
		}
	}
	return paths
}

func (p *Plan) isControl(path string) bool {
	for control := range p.controls {
		if fspath.Within(control, path) {
			return true
		}
	}
	return false
}

func (p *Plan) withholds(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	foreign := info.Mode().Type() == os.ModeSocket && !slices.Concat(p.Writable, p.Sockets).Has(path)
	return foreign || p.Secrets.Has(path) || !info.IsDir() && p.Closes(path)
}

// blamesWritable reports whether the words name paths, and only such as the
// sandbox allows, so that a file's own mode must be the cause.
func (p *Plan) blamesWritable(words []string) (blames bool) {
	for _, word := range words[1:] { // The first is the program's name.
		path := fspath.From(p.dir(), word)
		if filepath.IsAbs(word) || fspath.Exists(path) || strings.Contains(word, "/") &&
			fspath.Exists(filepath.Dir(path)) {
			if blames = p.Writable.Has(fspath.Real(path)); !blames {
				break
			}
		}
	}
	return blames
}

func words(line string) []string {
	return strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t:,'\"`‘’()[]", r) })
}
