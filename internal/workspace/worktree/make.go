package worktree

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// inheritedKeys are the settings that a worktree takes from its source. None names a program.
	inheritedKeys = `^(user\.(name|email)|core\.(autocrlf|eol)|remote\..*\.(url|fetch))$`
	// copiedRefs lists, in a worktree's git directory, the refs that it began with.
	copiedRefs = "holdfast-refs"
)

// MakeWorktree checks out the commit that a directory's repository is at. It returns the directory that stands for
// the given one.
func (k *Keeper) MakeWorktree(ctx context.Context, name, dir string) (_ thread.Checkout, workspace string, err error) {
	defer func() { err = explained(ctx, thread.CodeInvalid, "the worktree cannot be made", err) }()
	t, err := k.plan(ctx, name, dir)
	if err != nil {
		return thread.Checkout{}, "", err
	}
	changes, err := t.source.Text(ctx, "", "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
	if err == nil {
		err = k.reserve(ctx, t)
	}
	if err == nil {
		err = k.fill(ctx, t)
	}
	below := fspath.Relative(t.Source, dir)
	if workspace = filepath.Join(t.Top, below); err == nil && fspath.Real(workspace) != workspace {
		err = fmt.Errorf("%s is a symbolic link in the last commit", below)
	}
	if err == nil {
		err = cmp.Or(os.MkdirAll(workspace, 0o777), os.Remove(t.beside(voidFile)))
	}
	if err != nil {
		_ = k.RemoveWorktree(context.WithoutCancel(ctx), t.Top, true) // What stays is swept later.
	}
	return thread.Checkout{
		Path: t.Top, Source: dir, Branch: t.Branch, Base: t.Base, LeftOut: strings.Count(changes, "\x00"),
	}, workspace, err
}

// plan changes nothing.
func (k *Keeper) plan(ctx context.Context, name, dir string) (t *tree, err error) {
	t = &tree{record: record{Branch: branchPrefix + name, Owner: k.Owner}}
	t.Source, _ = git.Find(dir)
	_, t.Common = git.Dirs(filepath.Join(t.Source, ".git"))
	t.Top = filepath.Join(k.Dir, name, cmp.Or(strings.Trim(filepath.Base(t.Source), "/"), "root"))
	switch {
	case t.Common == "":
		return nil, fmt.Errorf("%.300q is not in a git repository", dir)
	case git.Origin(dir) != dir:
		return nil, fmt.Errorf("%.300q is in another thread's worktree: start from %s", dir, git.Origin(dir))
	case strings.ContainsAny(t.Top+t.Common, "\r\n"):
		return nil, fmt.Errorf("git cannot borrow from a path with a line break, such as %.300q", dir)
	}
	if t.source, err = k.disarmed(ctx, t.Source); err != nil {
		return nil, err
	}
	t.Base, err = t.source.Text(ctx, "", "rev-parse", "--quiet", "--verify", "HEAD^{commit}")
	if git.Exited(err, 1) {
		return nil, fmt.Errorf("the repository %.300q has no commit to start from yet", t.Source)
	}
	return t, err
}

// reserve records a worktree before it makes anything of it. The branch keeps the source from pruning what is borrowed.
func (k *Keeper) reserve(ctx context.Context, t *tree) error {
	home := filepath.Dir(t.Top)
	if err := os.MkdirAll(home, 0o700); err != nil {
		return fmt.Errorf("%w: set worktree_dir in the config to a directory that holdfast may write", err)
	}
	err := cmp.Or(
		writeFiles(k.Dir, map[string]string{".gitignore": "*\n"}), // It may lie in a repository.
		writeFiles(home, map[string]string{voidFile: "", publishedFile: t.Base}),
		writeFiles(home, map[string]string{git.LoanFile: string(rawjson.Of(t.record))}),
	)
	if err == nil {
		err = writeFiles(t.Common, map[string]string{fspath.Relative(t.Common, t.Receipt()): t.Top})
	}
	if err != nil {
		return err
	}
	return t.source.Pipe(ctx, nil, nil, "branch", t.Branch, t.Base)
}

// fill makes the repository, and checks its files out.
func (k *Keeper) fill(ctx context.Context, t *tree) error {
	format, err := t.source.Text(ctx, "", "rev-parse", "--show-object-format")
	if err != nil {
		return err
	}
	own, err := k.disarmed(ctx, filepath.Dir(t.Top))
	if err == nil {
		err = own.With("GIT_DEFAULT_REF_FORMAT=files").Pipe(ctx, nil, nil, "init", "--quiet", "--template=",
			"--object-format="+format, "--initial-branch="+t.Branch, t.Top)
	}
	if err != nil {
		return err
	}
	files, err := t.gitFiles(ctx)
	if err == nil {
		err = writeFiles(filepath.Join(t.Top, ".git"), files)
	}
	if own.Dir = t.Top; err != nil {
		return err
	}
	return own.Pipe(ctx, nil, nil, "reset", "--quiet", "--hard", t.Base)
}

// gitFiles returns what a new git directory needs to look like its source's.
func (t *tree) gitFiles(ctx context.Context) (map[string]string, error) {
	all, refsErr := t.source.Text(ctx, "", "for-each-ref", "--format=%(objectname) %(refname)",
		"refs/heads", "refs/remotes", "refs/tags")
	var refs strings.Builder
	for line := range strings.Lines(all + "\n") {
		if !strings.Contains(line, " refs/heads/"+branchPrefix) {
			refs.WriteString(line)
		}
	}
	settings, err := t.source.Text(ctx, "", "config", "-z", "--get-regexp", inheritedKeys)
	if git.Exited(err, 1) {
		err = nil // There are none.
	}
	var entries []git.Entry
	for entry := range strings.FieldsFuncSeq(settings, func(r rune) bool { return r == 0 }) {
		key, value, hasValue := strings.Cut(entry, "\n")
		entries = append(entries, git.Entry{Key: key, Value: value, Bare: !hasValue})
	}
	files := map[string]string{
		"packed-refs": refs.String(), copiedRefs: refs.String(),
		"config":                  fspath.ReadText(t.Top+"/.git/config") + "\n" + git.FormatConfig(entries),
		"objects/info/alternates": filepath.Join(t.Common, "objects") + "\n",
		// Files are as the repository stores them, so that no filter is needed to check them out or to commit them.
		"info/attributes": "* -filter\n",
	}
	for _, name := range []string{"shallow", "info/exclude"} {
		if content, ok := fspath.ReadFile(filepath.Join(t.Common, name), fspath.MaxTextBytes); ok {
			files[name] = content
		}
	}
	return files, cmp.Or(refsErr, err)
}
