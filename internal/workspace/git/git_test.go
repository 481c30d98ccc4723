package git

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// FuzzGitConfig checks that what is understood of a config is written so that it reads the same.
func FuzzGitConfig(f *testing.F) {
	f.Add("\uFEFF[core]\r\n\thooksPath = \"a b\" ; c\r\n[includeIf \"gitdir:~/w/\"] path=x\\\n y\n[a.b]\nbare\n")
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := ParseConfig(text)
		if again, whole := ParseConfig(FormatConfig(entries)); !whole || !slices.Equal(again, entries) {
			t.Errorf("%q became %q", fmt.Sprint(entries), fmt.Sprint(again))
		}
	})
}

func TestGitConfigReadsAsGitDoes(t *testing.T) {
	const text = "\uFEFF# c\r\n[Core] HooksPath = \" a\"  b ; c\r\n\r\n[includeIf \"gitdir:~/W\\\"/\"]\n" +
		"path=x\\\n y\\t\n[a.B]\nbare\n#\x00\ncut = a\x00b\nempty ="
	git := exec.CommandContext(t.Context(), "git", "config", "--list", "--file", "-")
	git.Stdin, git.Env = strings.NewReader(text), []string{}
	want, err := git.Output()
	must(t, err)
	entries, whole := ParseConfig(text)
	var got strings.Builder
	for _, entry := range entries {
		if got.WriteString(entry.Key); !entry.Bare {
			got.WriteString("=" + entry.Value)
		}
		got.WriteString("\n")
	}
	if diff := cmp.Diff(string(want), got.String()); diff != "" || !whole {
		t.Error(diff, whole)
	}
}

func FuzzIndexIsReadWithinItsBounds(f *testing.F) {
	dir := f.TempDir()
	for _, step := range []string{
		"git init -q && mkdir d && touch d/a d/b && git add .",
		"git update-index --index-version=4", "git update-index --split-index",
	} {
		shell := exec.CommandContext(f.Context(), "sh", "-c", step)
		shell.Dir, shell.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		must(f, shell.Run())
		index := ReadIndex(dir + "/.git")
		if index.Partial || !index.Tracks("d/b", false) || !index.Tracks("d", true) || index.Tracks("d", false) ||
			!index.Holds("") || index.Holds("other") {
			f.Errorf("after %s it has %q", step, index.names)
		}
		f.Add(index.files[0])
	}
	f.Fuzz(func(t *testing.T, index string) {
		if names, _ := parseIndex(index, sha1.Size); len(names) > len(index)/60 {
			t.Errorf("%d names in %d bytes", len(names), len(index))
		}
	})
}

func TestIncludesAreFollowedWithinABound(t *testing.T) {
	home := t.TempDir()
	must(t,
		os.WriteFile(home+"/config", []byte("[include]\npath = ~/a\n[includeIf \"gitdir:x\"]\npath = config"), 0o600))
	must(t, os.WriteFile(home+"/a", []byte("[core]\npager = less"), 0o600))
	config, files := ReadConfig(home+"/config", home), 0
	if a := config.Entries[0].Included; a.Path != home+"/a" || a.Entries[0].Value != "less" {
		t.Errorf("it includes %+v", a)
	}
	for ; config != nil; config = config.Entries[1].Included {
		files++
	}
	if files != 33 {
		t.Errorf("a file that includes itself was read %d times", files)
	}
}

// Git ends a key at a NUL, so this sets core.pager.
func TestANULInASectionIsNotUnderstood(t *testing.T) {
	if entries, whole := ParseConfig("[core \"pager\x00\"]\nname = less\n"); whole || entries != nil {
		t.Errorf("it reads as %v", entries)
	}
}

func TestTheHashesOfAnIndexTrackWhatItDoes(t *testing.T) {
	index := &Index{names: []string{"a.b", "a/b/c/d", "a/b/e", "a/bb/f", "g"}}
	hashes := index.tracked()
	for name := range strings.FieldsSeq("a a.b a/b a/b/c a/b/c/d a/b/e a/bb a/bb/f a/bbb b c g g/h") {
		for _, isDir := range []bool{false, true} {
			if want := index.Tracks(name, isDir); hashes.has(name, isDir) != want {
				t.Errorf("%s, as a directory %t: want %t", name, isDir, want)
			}
		}
	}
}

func TestAnEmptyGitDirectoryFurtherUpIsNoRepository(t *testing.T) {
	outer := t.TempDir()
	for _, made := range []struct{ dir, top string }{{".git", ""}, {".git/refs", outer}} {
		if err := os.Mkdir(outer+"/"+made.dir, 0o755); err != nil {
			t.Fatal(err)
		}
		if top, _ := Find(outer + "/work"); top != made.top {
			t.Errorf("with %s the top is %q, want %q", made.dir, top, made.top)
		}
	}
}

func TestAnEmptyGitDirectoryDoesNotEndTheIgnoreRulesFromAbove(t *testing.T) {
	top := t.TempDir()
	if err := errors.Join(os.MkdirAll(top+"/sub/.git", 0o755),
		os.WriteFile(top+"/.gitignore", []byte("*.log\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if (View{}).Enter(top).Enter(top+"/sub").Shows(top+"/sub/a.log", false) {
		t.Error("an ignored file is shown")
	}
}
