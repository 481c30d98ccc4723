package files

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestGrep(t *testing.T) {
	b := newBench(t)
	b.put("b.go", workspace.BOM+"func B()\r\nvar x\r\n")
	b.put("a/a.go", "// Func\nfunc A()")
	b.put("a/notes.md", "func\n")
	b.put("a/binary", "func\x00")
	b.put(".git/config", "func")
	b.put("min.js", strings.Repeat("é", 5000)+"needle"+strings.Repeat("é", 5000))
	b.gives(grepOf(`^func`, ""), "a/a.go:2:func A()\na/notes.md:1:func\nb.go:1:func B()\n")
	b.gives(grepOf(`(?i)func$`, "a"), "a/a.go:1:// Func\na/notes.md:1:func\n")
	b.gives(grepOf(`x$`, "b.go"), "b.go:2:var x\n")
	b.gives(grepOf("absent", "a"), "[Skipped, as they are binary or UTF-16: a/binary.]\n[No matches in 2 files.]\n")
	for _, filter := range []string{"*.md", "!*.go", "a/*.{md,txt}", "**/notes.*"} {
		b.gives(input{Pattern: "func", Path: "a", Glob: filter}.to("grep"), "a/notes.md:1:func\n")
	}
	contains(t, b.ok(grepOf("needle", "")), "min.js:1:...é", "éneedleé", "é...\n")
	b.fails(grepOf("func", "a/binary"), "binary")
}

func TestGlob(t *testing.T) {
	b := newBench(t)
	for _, name := range []string{"z.go", "src/b.ts", "src/a.go", "src/deep/c.go", ".ci/run", "app/[id]/page.ts"} {
		b.put(name, "")
	}
	b.put("logo.png", "\x00")
	b.gives(globOf("**/*.go"), "src/a.go\nsrc/deep/c.go\nz.go\n")
	b.gives(globOf("./src/*.{go,ts}"), "src/a.go\nsrc/b.ts\n")
	b.gives(globOf(b.path("*/*/*.go")), "src/deep/c.go\n")
	b.gives(globOf("*"), "logo.png\nz.go\n")
	b.gives(globOf(".ci/run"), ".ci/run\n")
	b.gives(globOf(`app/\[id\]/*`), "app/[id]/page.ts\n")
	b.gives(input{Pattern: "*.go", Path: "src"}.to("glob"), "src/a.go\n")
	contains(t, b.ok(globOf("*.ts")), "use **/*.ts")
}

func TestSearchesSkipWhatNeedsApprovalUnlessItIsTheirTarget(t *testing.T) {
	b := newBench(t, thread.Rule{Effect: thread.EffectAsk, Path: "prod"})
	for _, name := range []string{"dev/a", "prod/a", "prod/.env"} {
		b.put(name, "x")
	}
	b.gives(grepOf("x", ""), "dev/a:1:x\n")
	b.gives(grepOf("x", "prod"), "prod/a:1:x\n")
}

func TestAnIgnoredDirectoryIsSearchedByName(t *testing.T) {
	b := newBench(t)
	b.put(".gitignore", "vendor\n*.js\n")
	b.put("vendor/lib/a.js", "x")
	b.put("src/b.js", "x")
	contains(t, b.ok(grepOf("x", "")), "No matches")
	contains(t, b.ok(grepOf("x", "src")), "No matches")
	b.gives(grepOf("x", "vendor/lib"), "vendor/lib/a.js:1:x\n")
	b.gives(globOf("vendor/**"), "vendor/lib/a.js\n")
}

func (b *bench) listsWhatGitDoes(context string) {
	b.t.Helper()
	want := strings.FieldsFunc(b.git("ls-files", "-z", "--cached", "--others", "--exclude-standard"),
		func(r rune) bool { return r == 0 })
	got := strings.FieldsFunc(b.ok(globOf("**")), func(r rune) bool { return r == '\n' })
	got = slices.DeleteFunc(got, func(line string) bool { return strings.HasPrefix(line, "[") })
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		b.t.Fatalf("%s(-git +glob):\n%s", context, diff)
	}
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	b := newBench(t)
	b.git("init", "-q", "..")
	for _, dir := range []string{"", "a/", "a/b/", "a/b/a/", "b/", "b/c/"} {
		for _, name := range []string{"x.log", "y.txt", "c1", "#h", "!n", "s ", "{x,y}", "é", "]", "d/k"} {
			b.put(dir+name, "")
		}
	}
	b.git("add", "a/b/x.log", "b/d/k", "c1")
	patterns := []string{
		"*.log", "y.txt", "/y.txt", "a", "a/", "/a", "b/", "d/", "c1/", "a/b", "a/*", "a/**", "a/**/", "**/b",
		"**/b/*.txt", "a/**/k",
		"**/a/**/x.log", "*", "*/", "**", "/*", "*/*.txt", "b/***/k", "c**", "c?", "?", "??", "c[0-9]", "c[!1]",
		"[^a-c]", "[]]", "[a-]", "c[",
		"c[[:digit:]]", "[[:alpha:][:punct:]]", "[[:nope:]]", "#h", `\#h`, `\!n`, "s ", `s\ `, "y.txt  ", "{x,y}",
		"*.{log,txt}", `x\`,
		"work/a", "work/*.txt", "/work/**/d", "", "/", "a//b", "y.txt\r",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 150 {
		var context strings.Builder
		for i, name := range []string{".gitignore", "a/.gitignore", "../.gitignore", "../.git/info/exclude"} {
			var content string
			for range random.IntN(4) {
				content += []string{"", "", "!"}[random.IntN(3)] + patterns[random.IntN(len(patterns))] + "\n"
			}
			if round < len(patterns) {
				content = []string{patterns[round], "", "", ""}[i]
			}
			if strings.HasPrefix(name, "..") {
				content += "!/work\n" // Unlike git, the tools look into a workspace that is ignored.
			}
			b.put(name, content)
			fmt.Fprintf(&context, "%s: %q\n", name, content)
		}
		b.listsWhatGitDoes(context.String())
	}
}

func TestALinkedWorktreeUsesItsRepositorysExcludes(t *testing.T) {
	b := newBench(t)
	b.git("init", "-q", "../main")
	b.git("-C", "../main", "-c", "user.name=t", "-c", "user.email=t@example.test", "commit", "-q", "--allow-empty",
		"-m", "first")
	b.git("-C", "../main", "worktree", "add", "-q", b.scope.Workspace)
	b.put("../main/.git/info/exclude", "*.log\n")
	b.put("a.log", "")
	b.put("a.txt", "")
	b.gives(globOf("**"), "a.txt\n")
}

func BenchmarkGrep(b *testing.B) {
	tree := newBench(b)
	tree.put(".gitignore", "*.log\nnode_modules\n/dist/\n")
	content := strings.Repeat("\tif err := run(ctx, name); err != nil {\n", 250)
	for i := range 2000 {
		tree.put(fmt.Sprintf("pkg%d/file%d.go", i/20, i), content)
	}
	b.SetBytes(int64(2000 * len(content)))
	for b.Loop() {
		tree.ok(grepOf(`func \w+Handler`, ""))
	}
}

// Go's sources are old enough to be sketched.
func TestASecondGrepFindsWhatTheFirstDid(t *testing.T) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	must(t, err)
	for _, pattern := range []string{`func \w*Handler\(`, `(?i)KEEPALIVE\b|ErrAbort`, "nothing has this"} {
		b := newBench(t)
		b.scope.Workspace = fspath.Real(strings.TrimSpace(string(root)) + "/src/net")
		b.gives(grepOf(pattern, ""), b.ok(grepOf(pattern, "")))
	}
}
