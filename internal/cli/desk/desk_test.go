package desk_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/cli/desk"
	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
	"github.com/holdfast-runtime/holdfast/thread"
)

const secret = "hunter2-0123456789"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newDesk has a home with these files, of which those under work are the workspace.
func newDesk(t *testing.T, files map[string]string) (desk.Desk, thread.Thread) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	data, err := datadir.Resolve(home + "/data")
	check(t, err)
	check(t, os.Mkdir(home+"/work", 0o755))
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(home+"/"+name), 0o755))
		check(t, os.WriteFile(home+"/"+name, []byte(content), 0o644))
	}
	env := []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "DEPLOY_TOKEN=" + secret}
	return desk.Desk{Here: home + "/work", Env: env, Data: data}, thread.Thread{Workspace: home + "/work"}
}

func TestAMentionAttachesTextAndImagesButNoSecret(t *testing.T) {
	const png = "\x89PNG\r\n\x1a\n"
	d, th := newDesk(t, map[string]string{
		"work/a.go": "one\ntwo\nthree\n", "work/saved.txt": "\ufeffone\r\ntwo\r\n",
		"work/wide.txt": "\xff\xfeo\x00k\x00", "notes.txt": "mine",
		"work/sub/b c.txt": "b", "work/sub/.env": "A=1", "work/.gitignore": "dist\n", "work/dist/x": "x",
		"work/code.py": "password = input()\nAPI_KEY=abcdef123456\nuse('" + secret + "')", "work/bin": "\x00\x01",
		"work/denied.txt": "no", "work/big": strings.Repeat("123456789\n", 20_000), "shot.png": png,
		"work/a.pdf": "%PDF-1", "tax.pdf": "%PDF-1",
	})
	d.Rules = []thread.Rule{{Effect: thread.EffectDeny, Path: "denied.txt"}}
	check(t, os.Symlink("sub/.env", d.Here+"/innocent.txt"))
	check(t, os.Symlink("../notes.txt", d.Here+"/link.txt"))
	check(t, syscall.Mkfifo(d.Here+"/pipe", 0o600))
	for mention, want := range map[string]string{
		"a.go": "a.go=one\ntwo\nthree", "a.go),": "a.go=one\ntwo\nthree", "a.go:2-9": "a.go:2-9=two\nthree",
		"a.go#L2.": "a.go#L2=two", "saved.txt": "saved.txt=one\ntwo", "wide.txt": "wide.txt=ok", "sub/": "sub/=b c.txt",
		"types/node": "=", "?": "=", "~/shot.png": "~/shot.png=data:image/png;base64,iVBORw0KGgo=",
		"code.py": "code.py=password = input()\nAPI_KEY=[redacted]\nuse('[redacted]')",
		"big":     "[Cut in line 10240. Read the file for the rest.]",
		"a.go:7":  "which has 3 lines", "bin": "neither text nor an image", "pipe": "cannot be read, or is over 16 MiB",
		"sub/.env": "keeps it from the model", "innocent.txt": "from the model", "denied.txt": "from the model",
		"a.pdf": "a.pdf=data:application/pdf;base64,JVBERi0x", "~/tax.pdf": "run !cat on it",
		"link.txt": "run !cat on it", "../notes.txt": "run !cat on it", "../data": "from the model",
	} {
		file, err := d.Open(th, mention)
		got := file.Name + "=" + file.Text + file.URL
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, want) || want == "=" && got != want {
			t.Errorf("@%s gave %.200q, want %q", mention, got, want)
		}
	}
	listed := d.Files(t.Context(), th)
	if !slices.Contains(listed, "sub/b c.txt") || slices.ContainsFunc(listed, func(path string) bool {
		return strings.HasPrefix(path, "dist") || path == "sub/.env" || path == "denied.txt"
	}) {
		t.Errorf("the files to complete are %q", listed)
	}
}

func TestACommandsOutputIsPlainBoundedAndWithoutSecrets(t *testing.T) {
	d, th := newDesk(t, map[string]string{"work/.env": "export DB_PASSWORD='s3cr3t-value'\nPORT=80\n"})
	for command, want := range map[string]string{
		`printf '\033[31m1%%\r100%%\033[0m\n'; echo $DEPLOY_TOKEN >&2; exit 3`: "100%\n[redacted]|exit code 3",
		"cat .env; cat": "export DB_PASSWORD='[redacted]'\nPORT=80|", "seq 300000": "\n300000|",
	} {
		output, failure := d.Run(t.Context(), th, command, func(string) {})
		if got := output + "|" + failure; !strings.HasSuffix(got, want) || len(got) > 33<<10 {
			t.Errorf("%s gave %d bytes: %.200q", command, len(got), got)
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	if output, failure := d.Run(ctx, th, "echo up; exec sleep 600", func(string) { stop() }); failure != "stopped" {
		t.Errorf("a command that was stopped gave %q, %q", output, failure)
	}
}

func TestTheHistoryIsPrivateBoundedAndSharedByTwoChats(t *testing.T) {
	d, _ := newDesk(t, nil)
	elsewhere := desk.Desk{Here: "/elsewhere", Data: d.Data}
	var chats sync.WaitGroup
	for _, id := range []thread.ID{"a", "b"} {
		chats.Go(func() {
			for i := range 20 {
				if err := d.Remember(t.Context(), id, fmt.Sprint(id, "\n", i)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	chats.Wait()
	for _, typed := range []string{" private", "use " + secret, strings.Repeat("x", 17<<10), "a\n0"} {
		check(t, d.Remember(t.Context(), "a", typed))
	}
	path := d.Data.Path("chat-history.jsonl")
	info, err := os.Stat(path)
	check(t, err)
	if got := d.History(); len(got) != 40 || got[39] != "a\n0" || elsewhere.History() != nil || info.Mode() != 0o600 {
		t.Fatalf("the history has the mode %v, and %q", info.Mode(), got)
	}
	check(t, d.Forget(t.Context(), "a"))
	if got := d.History(); len(got) != 20 || got[0] != "b\n0" {
		t.Errorf("after a thread was forgotten, the history has %q", got)
	}

	line := fmt.Sprintf(`{"dir":%q,"text":"%s"}`+"\r\n", d.Here, strings.Repeat("y", 10_000))
	check(t, os.WriteFile(path, []byte("\ufeff"+strings.Repeat(line, 150)+`{"dir":"half`), 0o600))
	check(t, d.Remember(t.Context(), "a", "newest"))
	if got := d.History(); len(got) < 100 || len(got) > 105 || got[len(got)-1] != "newest" {
		t.Errorf("a damaged history that was too large has become %d entries", len(got))
	}
}
