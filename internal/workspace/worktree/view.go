package worktree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/flock"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

const publishTime = 2 * time.Minute

var objectID = text.Lazy(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// view is the user's repository as it would be with a worktree's objects. Those that are made in it are thrown away,
// unless they are imported.
type view struct {
	*tree
	git.Runner
}

func (t *tree) view(use func(*view) error) error {
	objects, err := os.MkdirTemp(filepath.Dir(t.Top), "objects.")
	if err != nil {
		return err
	}
	defer os.RemoveAll(objects)
	alternates := []byte(t.Common + "/objects\n" + t.Top + "/.git/objects\n")
	err = errors.Join(os.Mkdir(objects+"/info", 0o700), os.WriteFile(objects+"/info/alternates", alternates, 0o600))
	if err != nil {
		return err
	}
	return use(&view{t, t.source.With("GIT_OBJECT_DIRECTORY=" + objects)})
}

// bring copies a commit into the user's repository, which checks each object and has the known ones already.
func (v *view) bring(ctx context.Context, commit string, known ...string) error {
	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		revisions := commit + "\n--not\n" + strings.Join(append(known, v.Base), "\n") + "\n"
		packed <- v.Pipe(ctx, strings.NewReader(revisions), writer, "pack-objects", "--quiet", "--revs", "--stdout")
		writer.Close()
	}()
	err := v.source.Pipe(ctx, reader, nil, "unpack-objects", "-q", "--strict")
	reader.Close()
	return errors.Join(<-packed, err)
}

// publish moves the source's branch to a commit, unless the user has moved it or checked it out.
func (v *view) publish(ctx context.Context, commit string) error {
	ctx, cancel := context.WithTimeout(ctx, publishTime)
	defer cancel()
	lock, err := flock.Lock(ctx, v.beside(lockFile))
	if err != nil {
		return err
	}
	defer lock.Close()
	last, now := fspath.ReadText(v.beside(publishedFile)), resolve(ctx, v.source, "refs/heads/"+v.Branch)
	switch {
	case now == commit && last == commit, now != commit && now != last && now != "":
		return nil
	case now != commit:
		if err := v.bring(ctx, commit, strings.Fields(now)...); err != nil {
			return err
		}
		if err := v.source.Pipe(ctx, nil, nil, "branch", "--force", v.Branch, commit); err != nil {
			return fmt.Errorf("%w: %w", errBranchInUse, err)
		}
	}
	return os.WriteFile(v.beside(publishedFile), []byte(commit), 0o600)
}

var errBranchInUse = errors.New("the branch cannot be moved")

// Publish has the source's branch follow a commit that was made in a directory, if that is in one of these worktrees.
// Otherwise it runs nothing.
func (k *Keeper) Publish(ctx context.Context, dir string) error {
	if k.Dir == "" || !fspath.Within(k.Dir, dir) {
		return nil
	}
	name, _, _ := strings.Cut(fspath.Relative(k.Dir, dir), "/")
	r := readRecord(filepath.Join(k.Dir, name))
	// During a rebase HEAD names no branch, and there is nothing to follow yet.
	ref, _ := strings.CutPrefix(fspath.ReadText(r.Top+"/.git/HEAD"), "ref: ")
	head := fspath.ReadText(filepath.Join(r.Top, ".git", ref))
	if !objectID().MatchString(head) || head == fspath.ReadText(r.beside(publishedFile)) {
		return nil
	}
	t, err := k.open(ctx, r.Top)
	if err != nil {
		return err
	}
	return t.view(func(v *view) error { return v.publish(ctx, head) })
}
