package policy

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"
)

// maxPathBytes is the longest path that the system would open.
const maxPathBytes = 4096

// namedFile is a path that a command seems to use: absolute, or [floating].
type namedFile struct {
	path    string
	written bool
	// sure says that the word can be nothing but a file's name.
	sure bool
}

// What programs do with their operands, as far as the deny list cares.
var (
	// opensNothing take text, or look only at names.
	opensNothing = set("echo printf ls stat test [ basename dirname realpath which export")
	// takesPattern have a pattern or a script as their first operand.
	takesPattern = set("grep egrep fgrep rg ag sed awk jq yq")
	// writesFiles change the files that they are given.
	writesFiles = set("cp mv ln tee install chmod touch")
	// readsFiles take nothing but files.
	readsFiles = set("cat head tail less more wc sort base64 xxd od strings rm cd")
	// loadsFiles take a file too, but do their job with the stand-in for a secret one.
	loadsFiles = set("source .")
	// walksFiles take files, and patterns of their names.
	walksFiles = set("diff tar zip find")
	// countOptions of those that take a pattern have a number as their value.
	countOptions = set("-A -B -C --context --after-context --before-context --max-count --max-depth --indent")
	// textOptions have a value that is text or a pattern, not a file to open.
	textOptions = set("-m -am --message --title --body --grep --exclude --exclude-dir --ignore --glob " +
		"-name -iname -path -ipath --regexp")
)

func set(names string) map[string]bool {
	members := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		members[name] = true
	}
	return members
}

// takesFiles reports whether even a word like "build" is a file to the program.
func takesFiles(program string) bool {
	return readsFiles[program] || loadsFiles[program] || writesFiles[program] || walksFiles[program] ||
		takesPattern[program]
}

// noteArguments records the words of a part that probably name files. It is a
// guess that gives an early, clear denial; the sandbox is what enforces.
func (s *script) noteArguments(p *part) {
	name, args := programName(p.words[0].text), p.words[1:]
	if strings.Contains(p.words[0].text, "/") {
		s.noteFile(namedFile{path: p.words[0].text, sure: true})
	}
	if opensNothing[name] || name == "git" && onlyNamesForGit(args) {
		return
	}
	if name == "git" && len(args) > 0 && args[0].is("grep") {
		name, args = "grep", args[1:]
	}
	for _, text := range fileOperands(name, args) {
		if takesFiles(name) || !isSubcommand(text) {
			sure := (readsFiles[name] || writesFiles[name]) && !strings.Contains(text, "$")
			s.noteFile(namedFile{path: text, written: writesFiles[name], sure: sure})
		}
	}
	if name == "cd" || name == "pushd" || name == "popd" {
		s.moves++
		if len(args) > 0 && len(s.dir) < maxPathBytes {
			s.dir = join(s.dir, args[len(args)-1].text)
		}
	}
}

func onlyNamesForGit(args []word) bool {
	return len(args) > 0 && (args[0].is("check-ignore") || args[0].is("ls-files") || args[0].is("status") ||
		args[0].is("rm") && hasWord(args, "--cached"))
}

func fileOperands(program string, args []word) []string {
	var files []string
	pattern := takesPattern[program]
	for i := 0; i < len(args); i++ {
		text := args[i].text
		option, value, joined := strings.Cut(text, "=")
		switch {
		case textOptions[option] || takesPattern[program] && (option == "-e" || option == "-g"):
			pattern = pattern && option != "-e" && option != "--regexp"
			if !joined {
				i++
			}
		case isOption(text):
			pattern = pattern && text != "-f"
			files = append(files, value)
		case pattern && i > 0 && isNumber(text) && countOptions[args[i-1].text]:
		case pattern:
			pattern = false
		case !strings.Contains(text, "://"):
			// As in dd if=FILE and curl -d @FILE.
			files = append(files, strings.TrimPrefix(text, "@"), strings.TrimPrefix(value, "@"))
		}
	}
	return files
}

// noteFile takes a file with its path as the command gives it.
func (s *script) noteFile(file namedFile) {
	if file.path == "" || len(file.path) > maxPathBytes {
		return
	}
	if s.namedBytes += len(s.dir) + len(file.path); s.namedBytes > maxNamedBytes {
		s.cannotResolve("it names too many files")
		return
	}
	file.path = join(s.dir, file.path)
	s.files = append(s.files, file)
}

// NotFiles returns the value for [Action.NotFiles]: the words of a command that
// look like secret files, as item.key does, where stat finds no such file. The
// policy does no I/O, so whoever plans the call must do this.
func NotFiles(action Action, workspace string, stat func(string) (fs.FileInfo, error)) (paths []string) {
	s := parseScript(action, workspace)
	for _, file := range s.files {
		if relative, _ := below(workspace, file.path); !isAbs(file.path) || !isSecret(relative, file.path) {
			continue
		}
		_, err := stat(file.path)
		absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG)
		// A pattern, or a name after a cd that cannot be followed, may lead to another file.
		guess := !file.sure && s.moves == 0 && !containsAny(file.path, "*", "?", "$")
		if _, err := stat(file.path + "/pyvenv.cfg"); err == nil || absent && guess {
			paths = append(paths, file.path)
		}
	}
	return paths
}

// opens reports whether a word is to be taken for the secret file that it looks like.
// Where the sandbox hides such files, a guess could only add wrong denials.
func (a Action) opens(file namedFile) bool {
	return (file.sure || !a.Confined || a.Exposes != "") && !slices.Contains(a.NotFiles, file.path)
}
