//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

const (
	filesInPackage, packagesInModule = 20, 50
	// A round of the task reads the first few files of one package.
	rounds, filesRead = 10, 4
)

// repository is a generated project. The same number of files always gives the same bytes.
type repository struct{ files int }

var vocabulary = strings.Fields(`account batch buffer cache client config cursor entry event filter handler index
	invoice item ledger limit message node order owner packet page payload policy queue record region request
	result route schema session shard signal source state stream target task token user value window worker`)

var scripts = map[string]string{
	".gitignore": "/build/\n*.log\nnode_modules/\n",
	"scripts/test": `mkdir -p build
grep -H '^const Limit' "$1"/*.go | sed 's/^/ok /' >build/test.log
cat build/test.log
`,
	"scripts/format": `sed -i 's/ := unformatted/ := formatted/' "$1" && grep ' := formatted' "$1"` + "\n",
}

func (repository) dir(pkg int) string {
	return fmt.Sprintf("module%02d/package%03d", pkg/packagesInModule, pkg)
}

func (p repository) path(pkg, file int) string {
	return fmt.Sprintf("%s/%s_%d_%d.go", p.dir(pkg), vocabulary[(pkg+file)%len(vocabulary)], pkg, file)
}

// subject is the package that a round works on.
func (p repository) subject(round int) int { return p.files / filesInPackage * round / rounds }

// source is a file of 0.5 to 4 KB, or of 4 to 12 KB if the task reads it. Its first and last lines are its own.
func (p repository) source(pkg, file int) string {
	random := rand.New(rand.NewPCG(uint64(pkg), uint64(file)))
	word := func() string { return vocabulary[random.IntN(len(vocabulary))] }
	var text strings.Builder
	fmt.Fprintf(&text, "// Begins %d.%d.\npackage package%03d\n\n%s\n\n", pkg, file, pkg, limitLine(pkg, file, 1))
	size := 300 + random.IntN(3300)
	for round := range rounds {
		if p.subject(round) == pkg && file < filesRead {
			size = 4000 + random.IntN(8000)
			fmt.Fprintf(&text, "func init() {\n\tcheck := unformatted%d\n\tRegister%dHook(check)\n}\n\n", pkg, pkg)
		}
	}
	for text.Len() < size {
		a, b, c := word(), word(), word()
		fmt.Fprintf(&text, "// %[1]s%[4]d moves the %[2]s of a %[3]s to its %[1]s.\n"+
			"func %[1]s%[4]d(%[2]s *Store, %[3]sID string) (int, error) {\n"+
			"\tfound, err := %[2]s.Find(%[3]sID, %[5]d)\n\tif err != nil {\n"+
			"\t\treturn 0, fmt.Errorf(\"find the %[3]s: %%w\", err)\n\t}\n\treturn len(found.%[1]s), nil\n}\n\n",
			a, b, c, random.IntN(1e6), random.IntN(1e3))
	}
	fmt.Fprintf(&text, "// Ends %d.%d.\n", pkg, file)
	return text.String()
}

func limitLine(pkg, file, value int) string {
	return fmt.Sprintf("const Limit%d_%d = %d", pkg, file, value)
}

// history is one commit, as git fast-import reads it.
func (p repository) history() []byte {
	stream := bytes.NewBufferString("commit refs/heads/main\ncommitter Arena <arena@localhost> 0 +0000\ndata 0\n")
	add := func(path, content string) {
		fmt.Fprintf(stream, "M 100644 inline %s\ndata %d\n%s\n", path, len(content), content)
	}
	for _, path := range []string{".gitignore", "scripts/format", "scripts/test"} {
		add(path, scripts[path])
	}
	for i := range p.files {
		add(p.path(i/filesInPackage, i%filesInPackage), p.source(i/filesInPackage, i%filesInPackage))
	}
	return stream.Bytes()
}

// checkouts returns so many clones, clean and in the page cache. They are kept for the next run.
func (p repository) checkouts(peers string, count int) (dirs []string) {
	history := p.history()
	top := filepath.Join(peers, "repositories", fmt.Sprintf("%d-%.4x", p.files, sha256.Sum256(history)))
	origin := makeOnce(filepath.Join(top, "origin"), func(dir string) {
		git(dir, nil, "init", "--bare", "--initial-branch=main")
		git(dir, bytes.NewReader(history), "fast-import")
	})
	var subjects []string
	for round := range rounds {
		subjects = append(subjects, p.dir(p.subject(round)))
	}
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for i := range count {
		dir := filepath.Join(top, fmt.Sprint("checkout", i))
		dirs = append(dirs, dir)
		group.Go(func() error {
			return must.Catch(func() {
				makeOnce(dir, func(dir string) { git(dir, nil, "clone", origin, ".") })
				must.OK(os.RemoveAll(filepath.Join(dir, ".git/index.lock"))) // The last run may have been killed.
				git(dir, nil, append([]string{"checkout", "HEAD", "--"}, subjects...)...)
				git(dir, nil, "clean", "-fdx")
				git(dir, nil, "grep", "--threads=1", "--count", "--fixed-strings", "// Begins")
			})
		})
	}
	must.OK(group.Wait())
	return dirs
}

// makeOnce fills a directory, unless an earlier run has.
func makeOnce(dir string, fill func(dir string)) string {
	if _, err := os.Stat(dir); err != nil {
		must.OK(os.RemoveAll(dir + ".new"))
		must.OK(os.MkdirAll(dir+".new", 0o755))
		fill(dir + ".new")
		must.OK(os.Rename(dir+".new", dir))
	}
	return dir
}

func git(dir string, stdin io.Reader, args ...string) string {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin, cmd.Env = dir, stdin, []string{"PATH=" + os.Getenv("PATH")}
	out, err := cmd.CombinedOutput()
	must.Hold(err == nil, "git %s: %v: %.300s", args[0], err, out)
	return string(out)
}
