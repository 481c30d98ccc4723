package policy

import (
	"path"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The sandbox hides only the work tree's copy of a file, and git has every version that was committed. So for a
// command that only looks, git is told that each concealed file is binary. Whatever gets round that is asked about:
// an option that prints it anyway, and a name that leads to its content by another way than its path.

const (
	// gitUnhides print a file that git has been told is binary, or take names that the command does not show.
	gitUnhides = "-a --text --binary --textconv --stdin --indexed-objects --blob"
	// SecretGlobs match the names of most secret files.
	SecretGlobs = ".env .envrc .env.* .env-* .env_* .dev.vars *secret*.env *credential*.env *prod*.env *local*.env " +
		".netrc _netrc .pgpass .pypirc .git-credentials .vault-token *.key *.p12 *.pfx *.ppk *.pem " +
		"id_rsa id_dsa id_ecdsa id_ed25519 **/.ssh/** **/.aws/credentials **/.docker/config.json **/.kube/config"
	// PublicGlobs match those among them that are no secret.
	PublicGlobs = ".env*example* .env*sample* .env*template* .env*.dist"
	// npmSettings is secret only if it holds a token, which any version of it may.
	npmSettings = ".npmrc"
)

var (
	objectIDs = text.Lazy(`\b[0-9a-fA-F]{4,64}\b`)
	// unspeakable is what a pattern of git's attributes cannot have.
	unspeakable = text.Lazy(`\{.*\}|[\s"]`)
)

// GitPrint is a run of git that may print the content of files.
type GitPrint struct {
	Dir string
	// Names may be those of objects. If one is a file's or a directory's, git would print it without its path.
	Names []string
}

// GitPrints returns those of a command that only looks.
func GitPrints(action Action, workspace string) (prints []GitPrint) {
	s := parseScript(action, workspace)
	for _, p := range s.parts {
		if dir, args := s.gitPrint(p); args != nil {
			prints = append(prints, GitPrint{dir, objectNames(args)})
		}
	}
	return prints
}

// gitPrint returns the arguments from the subcommand on, if a part is a [GitPrint].
func (s *script) gitPrint(p *part) (dir string, args []word) {
	if p.program() != "git" {
		return "", nil
	}
	args = gitCommand(p.words[1:])
	if len(args) == 0 || !gitPrinters[args[0].text] && !slices.Contains([]string{"stash", "reflog"}, args[0].text) &&
		(!args[0].is("status") || !hasOption("git", args, "-v --verbose")) {
		return "", nil
	}
	dir = s.start
	for i, w := range p.words[:len(p.words)-len(args)] {
		if w.is("-C") {
			dir = join(dir, p.words[i+1].text)
		}
	}
	return dir, args
}

// revisions leaves out the subcommand, and the paths after "--".
func revisions(args []word) []word {
	if end := slices.IndexFunc(args, func(w word) bool { return w.is("--") }); end > 0 {
		return args[1:end]
	}
	return args[1:]
}

func objectNames(args []word) (names []string) {
	for _, arg := range operands(revisions(args)) {
		names = append(names, objectIDs().FindAllString(arg.text, -1)...)
		if strings.Contains(arg.text, ":") && !args[0].is("show") { // What that prints is judged by its path.
			names = append(names, arg.text)
		}
	}
	return names
}

// showsHistory reports whether a part may have git print a concealed file, as far as its words tell.
func (g Guard) showsHistory(s *script, p *part) bool {
	dir, args := s.gitPrint(p)
	if args == nil {
		return false
	}
	varies := func(w word) bool { return w.kind != literal }
	whole := args[0].is("show") || args[0].is("blame") // These print a file whole.
	if slices.ContainsFunc(p.words[:len(p.words)-len(args)], varies) || slices.ContainsFunc(revisions(args), varies) ||
		args[0].is("blame") && slices.ContainsFunc(args, varies) || s.moves > 0 && objectNames(args) != nil {
		return true
	}
	return slices.ContainsFunc(args[1:], func(arg word) bool {
		at := strings.LastIndexByte(arg.text, ':')
		return (whole || at >= 0) && g.concealsCommitted(arg.text[at+1:], dir, s.dir, g.workspace)
	})
}

// concealsCommitted takes a name that starts from one of some directories, or from a repository's top above them.
func (g Guard) concealsCommitted(name string, dirs ...string) bool {
	for more := true; more; _, name, more = strings.Cut(name, "/") {
		concealed := func(dir string) bool { return g.Conceals(join(dir, name)) }
		if name == npmSettings || slices.ContainsFunc(dirs, concealed) {
			return true
		}
	}
	return false
}

// Undiffed returns the lines of git's attributes that keep concealed files out of the diffs of the repository at top.
func (g Guard) Undiffed(top string) string {
	lines := lists.Map(strings.Fields(npmSettings+" "+SecretGlobs), func(glob string) string { return glob + " -diff" })
	for glob := range strings.FieldsSeq(PublicGlobs) {
		lines = append(lines, glob+" !diff")
	}
	for _, r := range g.rules {
		if r.Effect == thread.EffectAllow || r.Path == "" || !r.binds(shellTool) && !r.binds("grep") {
			continue
		}
		if glob := r.globIn(foldCase(top), foldCase(g.workspace)); glob != "" {
			glob = unspeakable().ReplaceAllString(glob, "*")
			lines = append(lines, glob+" -diff", strings.TrimSuffix(glob, "/")+"/** -diff")
		}
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

// globIn returns a pattern for at least all that the rule covers in a repository, or "" if that is nothing.
func (r *rule) globIn(top, workspace string) string {
	glob := r.glob
	if !isAbs(glob) {
		glob = path.Join(workspace, glob)
	}
	wild := strings.IndexAny(glob, globCharacters)
	switch relative, inside := below(top, glob); {
	case r.byName:
		return "**/" + r.glob
	case inside:
		return "/" + relative
	case wild >= 0 && within(path.Dir(glob[:wild+1]), top):
		return "**/" + path.Base(strings.TrimSuffix(glob, "/**"))
	}
	return ""
}
