package checkpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
)

// meddle makes one change to a few names, or fails to.
func meddle(t *rapid.T, dir string) {
	path := func() string {
		return filepath.Join(dir, filepath.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a.c"}), 1, 3).
			Draw(t, "path")...))
	}
	at := path()
	if real, _ := filepath.EvalSymlinks(filepath.Dir(at)); real != "" && real != filepath.Dir(at) {
		return
	}
	switch rapid.IntRange(0, 7).Draw(t, "act") {
	case 0, 1, 2:
		_ = os.MkdirAll(filepath.Dir(at), 0o755)
		content := rapid.SampledFrom([]string{"", "1\n", "2\n", "1\r\n2", "\x00\xff"}).Draw(t, "content")
		_ = os.WriteFile(at, []byte(content), 0o644)
	case 3:
		_ = os.RemoveAll(at)
	case 4:
		_ = os.Rename(at, path())
	case 5:
		_ = os.Chmod(at, rapid.SampledFrom([]os.FileMode{0o700, 0o755, 0o751 | os.ModeSetgid}).Draw(t, "mode"))
	case 6:
		_ = os.Symlink(rapid.SampledFrom([]string{"x", "y"}).Draw(t, "target"), at)
	case 7:
		_ = os.MkdirAll(at, 0o750)
	}
}

func TestUndoGivesBackTheTreeWhateverCallsDidToIt(t *testing.T) {
	top := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, _ := os.MkdirTemp(top, "")
		r := rigIn(t, dir)
		defer func() { r.Close() }()
		some := func() {
			for range rapid.IntRange(0, 5).Draw(t, "changes") {
				meddle(t, r.workspace)
			}
		}
		if some(); rapid.IntRange(0, 3).Draw(t, "watch") == 0 {
			r.watching()
		}
		some()
		before := r.tree(r.workspace)
		for range rapid.IntRange(1, 3).Draw(t, "calls") {
			r.begin("a")
			if some(); rapid.IntRange(0, 5).Draw(t, "crash") == 0 {
				r.crash()
				r.check(r.Sweep(t.Context()))
			} else {
				r.end("a")
			}
		}
		for range 2 {
			if told := fmt.Sprint(r.undo("a")); strings.Contains(told, "conflict") || strings.Contains(told, "unrec") {
				t.Fatal(told)
			}
			r.equal(r.tree(r.workspace), before)
		}
	})
}

func TestDiffIsAPatchThatGitApplies(t *testing.T) {
	r := newRig(t)
	r.sh(`seq 20 >lines; echo old >gone; echo x >run; printf 'a\r\nb' >crlf; echo f >link; echo same >same
		seq 100000 >big; cp -a . ../before`)
	r.call("a", `sed -i s/^3$/three/ lines big; rm gone link; chmod +x run; ln -s run link; echo t >temporary
		mkdir d; echo new >'d/a b'; : >empty; echo other >same; printf 'a\r\nc' >crlf`)
	r.write("a", "lines", strings.Replace(r.sh("cat lines"), "5", "five", 1))
	r.write("a", "run", "y\n")
	r.call("a", "rm temporary; echo same >same; sed -i s/^19$/nineteen/ lines")
	lines, patch := r.diff("a")
	r.equal(lines, []string{"big modified", "crlf modified", "d/a b added", "empty added", "gone deleted",
		"lines modified", "link modified", "run modified"})
	r.equal(strings.Count(patch, "diff --git a/lines"), 1)
	r.check(os.WriteFile(r.workspace+"/../patch", []byte(patch), 0o600))
	r.sh("cd ../before; git apply ../patch")
	r.equal(r.tree(filepath.Dir(r.workspace)+"/before"), r.tree(r.workspace))
}

func TestWhatSomeoneChangesBetweenCallsIsNotTheTurns(t *testing.T) {
	r := newRig(t)
	r.sh("seq 20 >shared; echo 1 >mine; echo 1 >later")
	r.call("a", "sed -i s/^1$/first/ shared; echo 2 >later; echo 1 >new")
	r.sh("sed -i s/^10$/theirs/ shared; echo 2 >mine; echo 1 >theirs")
	r.call("a", "sed -i s/^20$/last/ shared")
	r.sh("echo 3 >later")
	r.call("b", "echo 3 >mine")
	r.sh("echo 2 >mine")
	r.call("b", "echo 4 >mine")
	r.sh("echo 2 >mine")
	_, again := r.diff("b")
	r.equal(again, "diff --git a/mine b/mine\n--- a/mine\n+++ b/mine\n@@ -1 +1 @@\n-2\n+4\n")
	lines, patch := r.diff("a")
	r.equal(lines, []string{"later modified", "new added", "shared modified"})
	r.equal([]bool{strings.Contains(patch, "+first"), strings.Contains(patch, "theirs"),
		strings.Contains(patch, "+last")}, []bool{true, false, true})
	r.equal(r.undo("a"), []string{"later conflict it was changed by someone else", "new removed",
		"shared conflict it was changed by someone else"})
	r.equal(r.sh("cat mine later theirs ../data/undone/a/*/new"), "2\n3\n1\n1\n")
}

func TestIgnoredFilesAndGitsOwnAreLeftAlone(t *testing.T) {
	for _, watched := range []bool{false, true} {
		r := newRig(t)
		r.sh(`git init -q; mkdir -p deps/x inner out; printf 'deps/\n*.log\n' >.gitignore; echo 1 >deps/x/a
			echo 1 >kept.log; git add -f kept.log; echo 1 >inner/a; git init -q inner; echo 1 >out/a
			git config -f ../.gitconfig core.excludesFile '~/ignore'; echo '*.swp' >../ignore`)
		if watched {
			r.watching()
		}
		r.write("a", "written.log", "1")
		r.call("a", `echo 2 >deps/x/a; echo 2 >kept.log; echo 1 >new.log; echo 1 >inner/b.log; echo >a.swp
			git add .gitignore`)
		// What is no longer ignored is not new, and what has come to be ignored has not gone.
		r.call("a", "echo out >.gitignore; rm -rf inner")
		r.call("a", "echo 2 >out/a")
		const repository = "inner/.git unrecorded it was made or removed, and git's own files are not recorded"
		r.changed("a", ".gitignore modified", "inner/a deleted", "kept.log modified", repository,
			"written.log unrecorded git ignores it")
		r.equal(r.undo("a"), []string{".gitignore restored", repository, "inner/a restored", "inner/b.log removed",
			"kept.log restored", "written.log unrecorded git ignores it"})
		r.equal(r.sh("cat deps/x/a new.log out/a kept.log; git ls-files"), "2\n1\n2\n1\n.gitignore\nkept.log\n")
	}
}

func TestWhatIsNotCopiedIsNamedAndLeftAlone(t *testing.T) {
	r := newRig(t)
	r.sh(fmt.Sprintf("echo hush >a.env; echo %s >key; truncate -s %d large; echo 1 >b.env; mkdir -p %s",
		apiKey, disk.MaxFileBytes+1, strings.Repeat("d/", maxDepth)))
	r.call("a", "echo hush >>a.env; echo more >>key; mv large moved; printf '\\0' >binary")
	r.write("a", "b.env", "hush")
	r.write("a", "config", "key: "+apiKey+"\n")
	lines, patch := r.diff("a")
	const large = "it is larger than 16 MiB"
	r.equal(lines[:7], []string{"a.env modified " + whySecret, "b.env modified " + whySecret, "binary added",
		"config added " + whyHoldsKey, "key modified " + whyHoldsKey, "large deleted " + large, "moved added " + large})
	r.equal(strings.HasSuffix(lines[7], "/d unrecorded the workspace has more than 400000 files, or 128 levels"), true)
	for _, want := range []string{"+key: [redacted]", "Binary files /dev/null and b/binary differ"} {
		r.equal(strings.Contains(patch, want), true)
	}
	r.equal(r.keeps("hush") || r.keeps(apiKey) || strings.Contains(patch, "hush"), false)
	r.undo("a")
	r.equal(r.sh("cat a.env b.env; ls"), "hush\nhush\n1\na.env\nb.env\nd\nkey\nmoved\n")
}

func TestAChangeThroughAnotherNameIsSeen(t *testing.T) {
	r := newRig(t)
	r.sh("mkdir a b; echo 1 >a/f; echo 1 >a/g; ln a/g ../g; mkdir c; echo 1 >c/f")
	r.watching()
	r.call("first", "")
	r.call("a", "echo 2 >../g")
	r.changed("a", "a/g modified")
	r.call("b", "ln c/f b/f; echo 2 >b/f")
	r.changed("b", "b/f added", "c/f modified")

	t.Log("an undo does not write through a link that the turn has made")
	r.call("c", "ln -f c/f a/f")
	r.equal(r.undo("c"), []string{"a/f restored"})
	r.equal(r.sh("cat a/f c/f"), "1\n2\n")
}

func TestARepositoryLendsItsPacksAndRunsNothing(t *testing.T) {
	r := newRig(t)
	r.sh(fmt.Sprintf(`git init -q; head -c %d /dev/zero >0; seq 5000 >lent; seq 5000 | sed 's/$/\r/' >crlf
		echo 'crlf text filter=f' >.gitattributes; git add . 2>&1; git commit -qm m; git repack -adq
		git config filter.f.smudge 'touch ../ran'; git config core.fsmonitor 'touch ../ran'`, minBorrowingBytes))
	want := r.sh("cat crlf lent")
	r.call("a", "")
	b := r.baselines[r.workspace]
	root, _ := b.entriesOf(b.listings[r.workspace])
	r.equal([]hold{root.find("lent").Hold, root.find("crlf").Hold}, []hold{borrowed, copied})
	r.crash()
	r.call("a", "rm -rf .git lent crlf")
	r.undo("a")
	r.equal(r.sh("cat crlf lent; test ! -e ../ran"), want)
}

func FuzzLogRecord(f *testing.F) {
	whole := encodeRecord(record{Pack: "p", Directories: map[string]*listing{"/": {Shelf: shelf{Count: 1}}}})
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add(make([]byte, 16))
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, size := decodeRecord(data); size > int64(len(data)) || size == 0 && r.Pack != "" {
			t.Errorf("%d bytes gave %+v, of %d", len(data), r, size)
		}
	})
}

func TestACommittedFixtureIsRestoredAndNotShown(t *testing.T) {
	r := newRig(t)
	r.sh(`git init -q; mkdir test; echo sample >test/a.env; echo hush >b.env; git add .; echo hush! >test/c.env`)
	r.call("a", "rm -r test b.env")
	_, patch := r.diff("a")
	r.equal(r.undo("a"), []string{"b.env unrecorded " + whySecret, "test/a.env restored",
		"test/c.env unrecorded " + whySecret})
	r.equal([]any{patch, r.keeps("hush"), r.sh("cat test/a.env")}, []any{"", false, "sample\n"})
}
