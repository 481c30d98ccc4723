package policy

import (
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A command that only looks runs unasked, in a sandbox that lets it change nothing and has no network.
// That sandbox is what makes it safe, whatever PATH or git's config have it run. The tables here only choose
// the commands that will work there, and what they lack is asked about.

var (
	// viewers look at something, whatever their arguments.
	viewers = set("ls cat head tail wc grep egrep fgrep diff cmp comm cut tr nl stat du df which type basename " +
		"dirname realpath readlink pwd jq column paste rev fold expand od hexdump strings md5sum sha1sum sha256sum " +
		"shasum cksum whoami id uname nproc")
	// glue joins viewers into a script, and looks at nothing itself.
	glue = set("cd echo printf true false : test [ sleep seq read")
	// reporters are the glue that looks at something if a script has nothing else, as echo "$PATH" does.
	reporters = set("echo test [")
	// viewersUnless have options with which they write, or run a program.
	viewersUnless = map[string]string{
		"find":  "-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls",
		"fd":    "-x -X --exec --exec-batch",
		"rg":    "--pre --hostname-bin",
		"sort":  "-o --output --compress-program",
		"tree":  "-o -R",
		"file":  "-C --compile",
		"gofmt": "-w -cpuprofile",
		"date":  "-s --set",
	}
	// toolchains only look if they are asked for their version.
	toolchains = set("git go node npm python python3 ruby java cargo rustc gcc clang make")
	// formatVariables change only how a program prints.
	formatVariables = set("LANG LC_ALL TZ NO_COLOR COLUMNS")

	// sedViews has scripts that print, delete or substitute, with no w or e.
	sedViews = text.Lazy(`^(\s*((\d+|\$|/(\\.|[^/\\])*/)\s*[,~]?\s*\+?){0,2}!?\s*([pdq={}]|` +
		`s(/(\\.|[^/\\])*/(\\.|[^/\\])*/|\|[^|]*\|[^|]*\||#[^#]*#[^#]*#)[gpI\d]*)\s*;?)+$`)
	awkActs = text.Lazy(`system|getline|print[^;}]*[>|]`)
)

// Looks reports whether a command is to run as one that only looks. Under a posture that lets any confined
// command run, none is: there the usual sandbox costs no question.
func (g Guard) Looks(action Action) bool {
	if !g.wary || !action.Needs.IsZero() {
		return false
	}
	s := parseScript(action, g.workspace)
	if s.unresolved+s.unvouched != "" || len(s.outputs) > 0 || s.tangled || s.detaches {
		return false
	}
	// What a person must allow to be read would be hidden in that sandbox, even once they had.
	held := func(file namedFile) bool { return g.holds(file.path) }
	reports := len(s.parts) > 0 && !slices.ContainsFunc(s.parts, func(p *part) bool { return !reporters[p.program()] })
	return !slices.ContainsFunc(s.files, held) && (reports || slices.ContainsFunc(s.parts, (*part).views)) &&
		!slices.ContainsFunc(s.parts, func(p *part) bool { return !p.looks() || g.showsHistory(s, p) })
}

// NamedPaths returns the paths that a command seems to use. Some are patterns, or start with ~ or $.
func NamedPaths(action Action, workspace string) []string {
	return lists.Map(parseScript(action, workspace).files, func(file namedFile) string { return file.path })
}

// Conceals reports whether a path is hidden from a command that only looks. That sees no more than
// a search would, although a rule may open more to the commands that a person has allowed.
func (g Guard) Conceals(path string) bool { return g.Hides(shellTool, path) || g.Hides("grep", path) }

// holds reports whether a path is concealed, although a command that was allowed could read it.
func (g Guard) holds(path string) bool { return g.Forbids(shellTool, path) == nil && g.Conceals(path) }

func (p *part) program() string {
	if len(p.words) == 0 {
		return ""
	}
	name, _ := standardName(p.words[0].text)
	return name
}

// views reports whether a part that looks is more than glue.
func (p *part) views() bool { return len(p.words) > 0 && !p.transparent && !glue[p.program()] }

func (p *part) looks() bool {
	if slices.ContainsFunc(p.assigns, func(assign word) bool {
		name, _, _ := strings.Cut(assign.text, "=")
		return !formatVariables[name] && name != strings.ToLower(name)
	}) {
		return false
	}
	name := p.program()
	if name == "" || p.transparent || viewers[name] || glue[name] {
		return true
	}
	args := p.words[1:]
	switch options, known := viewersUnless[name]; {
	case known:
		return !hasOption(name, args, options)
	case toolchains[name] && len(args) == 1 && (args[0].is("--version") || name == "go" && args[0].is("version")):
		return true
	case name == "git":
		return gitLooks(args)
	case name == "go":
		return len(args) > 0 && args[0].is("env") && len(operands(args)) == len(args)
	case name == "command":
		return len(args) > 0 && args[0].is("-v")
	case name == "uniq": // A second operand is its output.
		return len(operands(args)) < 2
	case name == "sed":
		return !hasOption(name, args, "-i -f --in-place --file") && sedLooks(args)
	case name == "awk":
		return !hasOption(name, args, "-f -i -E --file --include") && !awkActs().MatchString(joinWords(args).text)
	}
	return false
}

// hasOption reports whether the arguments have one of some options, also in a group or shortened.
func hasOption(program string, args []word, options string) bool {
	d := dialect{words: wordOptions[program]}
	return slices.ContainsFunc(strings.Fields(options), func(option string) bool {
		want := pattern{dialect: d, options: d.options(option)}
		return want.isIn(args, surely)
	})
}

func operands(args []word) []word {
	return lists.Filter(args, func(w word) bool { return !isOption(w.text) })
}

func sedLooks(args []word) bool {
	scripts := 0
	for i, arg := range args {
		if isOption(arg.text) || scripts > 0 && !hasOption("sed", args[i-1:i], "-e") {
			continue
		}
		if scripts++; arg.kind == unknown || !sedViews().MatchString(arg.text) {
			return false
		}
	}
	return scripts > 0
}

const (
	// gitActs write a file or run a program.
	gitActs = "--output --ext-diff --open-files-in-pager"
	// refListing are the options with which git branch and git tag list, if they are given no name.
	refListing = "-a -r -v -n --all --remotes --verbose --show-current --sort --format --no-color"
	// refFilters make them list whatever names they are given.
	refFilters = "-l --list --merged --no-merged --contains --no-contains --points-at"
)

var (
	// gitViewers print names and ids, and gitPrinters the content of files too.
	gitViewers = set("status rev-parse ls-files ls-tree merge-base describe shortlog show-ref for-each-ref " +
		"name-rev check-ignore check-attr cherry count-objects")
	gitPrinters = set("diff log show blame grep rev-list diff-tree")
	// gitLists are the subcommands that only look if one of these words comes first. With "-", none need come.
	gitLists = map[string]string{
		"stash": "list show", "worktree": "list", "remote": "- -v --verbose get-url", "reflog": "- show",
		"submodule": "- status", "config": "get list --get --get-all --get-regexp --list -l",
	}
)

// gitCommand returns the arguments from the subcommand on, or nil if an option before it could do anything.
func gitCommand(args []word) []word {
	for len(args) > 0 && isOption(args[0].text) {
		switch {
		case args[0].is("--no-pager"), args[0].is("-P"), args[0].is("--no-optional-locks"):
			args = args[1:]
		case args[0].is("-C") && len(args) > 1:
			args = args[2:]
		default:
			return nil
		}
	}
	return args
}

func gitLooks(args []word) bool {
	if args = gitCommand(args); len(args) == 0 || args[0].kind != literal || hasOption("git", args, gitActs) {
		return false
	}
	command, args := args[0].text, args[1:]
	switch first, listed := gitLists[command]; {
	case gitViewers[command]:
		return true
	case command == "branch" || command == "tag":
		return listsRefs(args)
	case hasOption("git", args, gitUnhides):
		return false
	case command == "config" && len(args) == 1 && strings.Contains(args[0].text, "."): // A key with no value.
		return args[0].kind == literal && !isOption(args[0].text)
	case listed && len(args) == 0:
		return set(first)["-"]
	case listed:
		return set(first)[args[0].text] && (command != "remote" || len(args) == 1 || args[0].is("get-url"))
	}
	return gitPrinters[command]
}

func listsRefs(args []word) bool {
	options, filters := strings.Fields(refListing+" "+refFilters), set(refFilters)
	filtered := slices.ContainsFunc(args, func(arg word) bool { return filters[arg.text] })
	return (filtered || len(operands(args)) == 0) &&
		!slices.ContainsFunc(args, func(arg word) bool { return !isPlain(arg, options) })
}

// planRefusal says why plan mode does not let an action through, if it does not.
func planRefusal(authority Authority, action Action) Verdict {
	switch {
	case authority.Mode != thread.ModePlan || action.Access.Harmless() || action.Looks || action.WouldLook:
		return Verdict{}
	case action.Access == Act || action.Access == Remote:
		return deny("plan mode cannot use a tool that may have side effects")
	}
	return deny("plan mode cannot change files or run commands, but for those that only look, such as ls and git diff")
}
