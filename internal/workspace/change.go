package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/holdfast-runtime/holdfast/internal/base/flock"
	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// MaxFileBytes bounds the files that can be changed.
const MaxFileBytes = disk.MaxFileBytes

var (
	// ErrTooLarge is the error for a larger one.
	ErrTooLarge = disk.ErrTooLarge

	errLinkedOut = errors.New(
		"it has a hard link outside the workspace or out of reach, which would change with it. " +
			"To change only this name, first replace it by a copy with bash")
)

// File is a file's state at one moment.
type File = disk.File

// Change takes a text file from one content to another.
type Change struct {
	Target Target
	Before File
	After  string
	// Remove says that no file is left. Mode, if set, is for a new one.
	Remove bool
	Mode   fs.FileMode
}

func (w *local) Load(at Scope, t Target, mustExist bool) (File, error) {
	w.checkpoints.Settle(at.Workspace) // What a running command has done to it comes first in the record.
	file, err := disk.Load(at.Workspace, t.Path)
	if err == nil && mustExist && !file.Exists {
		err = fs.ErrNotExist
	}
	// A change goes through to all its names, so each must be one that the call could have
	// given: a package manager's store is not.
	hidden := func(path string) bool { return at.Guard.Hides(t.Tool, path) }
	if len(t.Links) < file.Links-1 && !at.Trusted || slices.ContainsFunc(t.Links, hidden) {
		return File{}, fmt.Errorf("%s was left as it is: %w", t.Name, errLinkedOut)
	}
	return file, cmp.Or(w.explain(at, t, err), checkText(t.Name, []byte(file.Content)))
}

func (w *local) Replace(ctx context.Context, at Scope, c Change) error {
	if err := cmp.Or(ctx.Err(), w.recheck(at, c.Target)); err != nil {
		return err
	}
	write := func() error {
		if c.Remove {
			return disk.Remove(at.Workspace, c.Target.Path, c.Before)
		} else if !c.Before.Exists && c.Mode != 0 {
			return disk.Create(ctx, at.Workspace, c.Target.Path, c.Mode, c.After)
		}
		return disk.Replace(ctx, at.Workspace, c.Target.Path, c.Before, c.After)
	}
	if err := w.checkpoints.Write(at.Root, at.Item, at.Workspace, c.Target.Path, write); err != nil {
		return fmt.Errorf("cannot write %s: %w", c.Target.Name, fspath.Cause(err))
	}
	return nil
}

func (*local) Lock(ctx context.Context, dir string) (io.Closer, error) {
	// A workspace that is missing is reported by the restore.
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err == nil && errors.Is(flock.Wait(ctx, file), flock.ErrHeld) {
		file.Close()
		return nil, thread.Errorf(thread.CodeBusy, "another process has locked %s, so nothing was changed", dir)
	}
	return file, nil
}
