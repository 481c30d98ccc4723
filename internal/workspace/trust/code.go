package trust

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"mvdan.cc/sh/v3/syntax"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An agent can write a project's files, and a hook or server runs outside its sandbox. So trust covers
// the files that a command runs as well as the command. Reading a command cannot find all of those, so
// it also notes when the project itself chooses what runs.

const (
	maxScripts     = 200
	maxScriptBytes = 256 << 20
	maxDepth       = 8
	maxFolder      = 2000
	// unknown stands for a part of a word that only the shell can work out.
	unknown = "\x00"
	// unreadable is the runner of a command in which it cannot be told what runs.
	unreadable = "a command that cannot be read"

	runners = `make|just|task|mage|rake|np[mx]|pnp[mx]|yarn|bunx?|deno|uv|poetry|pdm|hatch|pipenv|tox|nox|pytest|` +
		`mypy|pylint|go|golangci-lint|cargo|mvnw?|gradlew?|dotnet|bundle|rubocop|composer|mix|swift|bazel|nx|` +
		`turbo|prettier|eslint|jest|vitest|tsx|ts-node|pre-commit|lefthook|lint-staged|mise|direnv|nix`
)

var (
	runner      = text.Lazy(`^(` + runners + `)$`)
	shell       = text.Lazy(`^((ba|da|z|k)?sh|source|\.|eval)$`)
	interpreter = text.Lazy(`^(python|node|nodejs|ruby|perl|php|lua|pwsh|fish)[\d.]*$`)
	wrapper     = text.Lazy(`^(env|exec|command|nice|nohup|stdbuf|time|timeout|xargs|sudo|-.*|\d+[sm]?|\w+=.*)$`)
	scriptName  = text.Lazy(`\.((ba|z)?sh|py|[cm]?[jt]s|rb|pl|php|lua|ps1|awk|jar)$`)
	shellScript = text.Lazy(`^#!.*\b(ba|da|z|k)?sh\b`)
	installed   = text.Lazy(`(^|/)(node_modules|\.?venv|vendor)/`)
	// A script in another language is only searched for a runner's name at the start of a string.
	spawns      = text.Lazy(`subprocess|child_process|system\(|popen|Bun\.|Deno\.`)
	quotedStart = text.Lazy("[\"'`](" + runners + ")[ \"'`]")
)

// Code is what a command would run of a directory's own.
type Code struct {
	Scripts []thread.Script
	// Runner is as in [thread.TrustEntry].
	Runner string
	// Programs are the names that it looks up on PATH.
	Programs []string
	// Modules are the folders of its Python scripts, from which alone those may import.
	Modules []string
	// CRLF names a shell script whose lines end so, which no shell runs as it was meant.
	CRLF string
}

// Inspect reads a shell command that starts in dir, and the scripts that it leads to.
func Inspect(dir, command string) Code {
	in := &inspection{dir: dir, digests: map[string]string{}, read: map[string]bool{}}
	in.script(command, []string{dir}, 0)
	for _, path := range slices.Sorted(maps.Keys(in.digests)) {
		in.Scripts = append(in.Scripts, thread.Script{Path: path, Digest: in.digests[path]})
	}
	return in.Code
}

// Changed names a file in which the code departs from what was trusted, or returns "".
func (c Code) Changed(trusted []thread.Script) string {
	for _, script := range slices.Concat(c.Scripts, trusted) {
		if !slices.Contains(c.Scripts, script) || !slices.Contains(trusted, script) {
			return script.Path
		}
	}
	return ""
}

type inspection struct {
	Code
	dir     string
	digests map[string]string
	read    map[string]bool
	// inline says that the statement at hand has its input written out.
	inline bool
}

func (in *inspection) runs(name string) { in.Runner = cmp.Or(in.Runner, name) }

// script reads shell code. Its relative names may start from any of the bases.
func (in *inspection) script(code string, bases []string, depth int) {
	file, err := syntax.NewParser().Parse(strings.NewReader(code), "")
	if err != nil || depth > maxDepth {
		in.runs(unreadable)
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if stmt, ok := node.(*syntax.Stmt); ok {
			in.inline = slices.ContainsFunc(stmt.Redirs, func(r *syntax.Redirect) bool { return r.Hdoc != nil })
		} else if call, ok := node.(*syntax.CallExpr); ok {
			words := lists.Map(call.Args, func(w *syntax.Word) string { return flatten(w.Parts) })
			if len(words) == 2 && words[0] == "cd" && len(bases) < maxDepth {
				bases = append(slices.Clip(bases), in.candidates(words[1], bases[:1])...)
			}
			in.call(words, bases, depth)
		}
		return true
	})
}

func flatten(parts []syntax.WordPart) (word string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			word += strings.ReplaceAll(part.Value, `\`, "")
		case *syntax.SglQuoted:
			word += part.Value
		case *syntax.DblQuoted:
			word += flatten(part.Parts)
		default:
			if variable, ok := part.(*syntax.ParamExp); ok && variable.Param != nil && variable.Param.Value == "HOME" {
				word += "~"
			} else {
				word += unknown
			}
		}
	}
	return word
}

func (in *inspection) call(words, bases []string, depth int) {
	for len(words) > 0 && wrapper().MatchString(words[0]) {
		if words[0] == "command" && slices.Contains(words, "-v") {
			return
		}
		words = words[1:]
	}
	if len(words) == 0 {
		return
	}
	name, rest := filepath.Base(words[0]), words[1:]
	if strings.Contains(words[0], "/") || strings.Contains(name, unknown) {
		in.program(words[0], bases, depth)
	} else {
		in.Programs = append(in.Programs, name)
	}
	at := slices.IndexFunc(rest, func(word string) bool { return !strings.HasPrefix(word, "-") })
	flags := strings.Join(rest[:max(at, 0)], "")
	switch isShell := shell().MatchString(name); {
	case runner().MatchString(name):
		in.runs(name)
	case name == "find" && slices.Contains(rest, "-exec"):
		in.call(rest[slices.Index(rest, "-exec")+1:], bases, depth)
		return
	case !isShell && !interpreter().MatchString(name):
		if name != "awk" && name != "java" {
			return // Its arguments are data.
		}
	case at < 0:
		if (isShell || !in.inline) && !slices.Contains(rest, "--version") {
			in.runs(unreadable) // Its input is its code.
		}
	case isShell && (name == "eval" || strings.HasSuffix(flags, "c")):
		in.script(strings.ReplaceAll(rest[at], unknown, "${unknown}"), bases, depth+1)
	case strings.HasSuffix(flags, "-m") && rest[at] != "json.tool":
		in.runs(name + " -m")
	case strings.HasSuffix(flags, "c") || strings.HasSuffix(flags, "e") || strings.HasSuffix(flags, "-p") ||
		strings.HasSuffix(flags, "-m"):
		in.foreign(rest[at])
	default:
		in.program(rest[at], bases, depth)
		return
	}
	// Whatever follows a script is that script's data.
	if i := slices.IndexFunc(rest, scriptName().MatchString); i >= 0 && launches(name, rest[:i]) {
		in.program(rest[i], bases, depth)
	}
}

// launches tells `uv run x.py` from `prettier x.js`.
func launches(name string, before []string) bool {
	return slices.Contains([]string{"awk", "java", "bun", "deno", "tsx", "ts-node"}, name) ||
		slices.ContainsFunc(before, func(word string) bool {
			return word == "run" || word == "tsx" || word == "ts-node" || interpreter().MatchString(word)
		})
}

// candidates lists the directory's files that a word may name. What only the shell knows of its start is
// most often the project's directory or the script's.
func (in *inspection) candidates(word string, bases []string) []string {
	if strings.HasPrefix(word, "~") {
		return nil
	}
	if at := strings.LastIndex(word, unknown); at >= 0 {
		word = "./" + word[at+1:]
	}
	paths := lists.Map(bases, func(base string) string { return fspath.From(base, word) })
	return lists.Filter(paths, func(path string) bool { return fspath.Within(in.dir, path) })
}

// program takes in a word that names a file to run.
func (in *inspection) program(word string, bases []string, depth int) {
	if strings.Contains(filepath.Base(word), unknown) || strings.ContainsAny(word, "*?") {
		in.runs(unreadable)
		return
	}
	paths := in.candidates(word, bases)
	if found := lists.Filter(paths, fspath.Exists); len(found) > 0 {
		paths = found
	}
	for _, path := range paths {
		relative := fspath.Relative(in.dir, path)
		if info, err := os.Stat(path); installed().MatchString(relative) || err == nil && info.IsDir() {
			in.runs(relative)
		} else if !in.read[path] {
			in.read[path] = true
			in.file(path, depth)
		}
	}
}

func (in *inspection) file(path string, depth int) {
	in.pin(path)
	content, _ := fspath.ReadFile(fspath.Real(path), fspath.MaxTextBytes)
	switch foreign := scriptName().MatchString(path) && !strings.HasSuffix(path, "sh"); {
	case content == "" || strings.Contains(content, unknown):
	case shellScript().MatchString(content) || !foreign && !strings.HasPrefix(content, "#!"):
		if line, _, _ := strings.Cut(content, "\n"); strings.HasSuffix(line, "\r") {
			in.CRLF = cmp.Or(in.CRLF, path)
		}
		in.script(content, []string{in.dir, filepath.Dir(path)}, depth+1)
	default:
		line, _, _ := strings.Cut(content, "\n")
		python := strings.HasSuffix(path, ".py")
		if strings.HasPrefix(line, "#!") {
			python = python || strings.Contains(line, "python")
			in.runs(lists.Find(lists.Map(strings.Fields(line), filepath.Base), runner().MatchString))
		}
		in.foreign(content)
		// Python takes even its own modules from a script's folder, so whoever can add a file there chooses what runs.
		if whole := in.neighbours(filepath.Dir(path)); python && whole {
			in.Modules = append(in.Modules, filepath.Dir(path))
		} else if python {
			in.runs(fspath.Relative(in.dir, path))
		}
	}
}

func (in *inspection) foreign(code string) {
	if found := quotedStart().FindStringSubmatch(code); found != nil && spawns().MatchString(code) {
		in.runs(found[1])
	}
}

// neighbours takes in what a script may import, if its folder is meant for such scripts. The files of
// any other folder are the agent's work. It reports whether it has taken in the folders below too.
func (in *inspection) neighbours(folder string) (whole bool) {
	first, below, _ := strings.Cut(fspath.Relative(in.dir, folder), "/")
	if first != ".claude" && first != ".codex" && !forHooks(folder) || folder == in.dir {
		return false
	}
	seen, whole := 0, below != "" || forHooks(folder)
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error {
		if seen++; seen > maxFolder {
			return fs.SkipAll
		} else if entry != nil && entry.IsDir() && path != folder &&
			(!whole || installed().MatchString(entry.Name()+"/")) {
			return fs.SkipDir
		} else if scriptName().MatchString(path) {
			in.pin(path)
		}
		return nil
	})
	return whole
}

func forHooks(folder string) bool { return strings.TrimPrefix(filepath.Base(folder), ".") == "hooks" }

func (in *inspection) pin(path string) {
	if len(in.digests) >= maxScripts {
		in.runs(fmt.Sprintf("more than %d scripts", maxScripts))
		return
	}
	relative := fspath.Relative(in.dir, path)
	in.digests[relative] = ""
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer file.Close()
	sum := sha256.New()
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() <= maxScriptBytes {
		// A guard that may not be executed fails, which would let every call through.
		fmt.Fprintln(sum, info.Mode()&0o100)
		_, _ = io.CopyN(sum, file, info.Size()) // What is cut short has another digest.
	} else {
		in.runs(relative)
	}
	in.digests[relative] = fmt.Sprintf("%x", sum.Sum(nil))
}
