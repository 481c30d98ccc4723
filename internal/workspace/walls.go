package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// A walled scope is that of a thread with an owner. It has its workspace and its turn's temporary directory. What
// it is told of any other path is the same whether or not that exists.

var (
	errBeyondWalls = errors.New("it leads out of the workspace")
	errNoWalls     = errors.New("this server cannot keep its users' commands apart, so it runs none. " +
		"Do without commands")
)

// walledRoots returns the test of whether a walled scope may reach a path.
func (w *local) walledRoots(at Scope) func(path string) bool {
	return func(path string) bool {
		if fspath.Within(at.Workspace, path) {
			return true
		}
		scratch, err := w.scratch(at.Turn)
		return err == nil && fspath.Within(scratch, path)
	}
}

// checkWalls refuses a name that leads out of a walled scope, by its spelling or by a link.
func (w *local) checkWalls(at Scope, name, path string) error {
	if !at.Walled || w.walledRoots(at)(path) {
		return nil
	}
	return fmt.Errorf("%.300q is outside the workspace. Keep scratch files in $TMPDIR/. %s", name, policy.WalledRefusal)
}

// CanWall implements [Commands].
func (w *local) CanWall() error {
	if w.config.Sandbox == sandboxOff {
		return errors.New(`the config says sandbox = "off"`)
	}
	box, err := w.sandbox()
	if err != nil {
		return err
	}
	return box.CanWall()
}

// checkWalled refuses a command of a walled scope that asks for more, or that cannot be walled.
func (w *local) checkWalled(at Scope, command Command) error {
	if !at.Walled {
		return nil
	} else if command.Outside || len(command.Needs.Paths)+len(at.Lacking(command.Needs.Hosts)) > 0 {
		return fmt.Errorf("nothing ran, since it asks for more than commands have. %s", policy.WalledRefusal)
	} else if err := w.CanWall(); err != nil {
		w.config.Log.Warn("an owner's command was refused", "thread", at.Root, "cause", err)
		return errNoWalls
	}
	return nil
}

// confineWalled leaves no way to run with less than all of the walls.
func (w *local) confineWalled(ctx context.Context, at Scope, launch *Launch) error {
	box, err := w.sandbox()
	if err != nil {
		return errNoWalls
	}
	plan, err := box.Plan(ctx, w.request(at, launch.Action))
	if err == nil && plan.Exposes != "" {
		err = errors.New(plan.Exposes)
	}
	if err != nil {
		return fmt.Errorf("the command cannot be sandboxed: %w", err)
	}
	launch.plan, launch.Action.Confined = plan, true
	return nil
}

// stat is [os.Stat] for what a scope may know of.
func (at Scope) stat(path string) (fs.FileInfo, error) {
	if at.Walled && !fspath.Within(at.Workspace, fspath.Real(path)) {
		return nil, fs.ErrNotExist
	}
	return os.Stat(path)
}

// Fenced returns a browser for which nothing exists outside a directory.
func Fenced(files Browser, dir string) Browser { return fenced{files, dir} }

// fenced embeds nothing, so no method of a [Browser] can get past it.
type fenced struct {
	all Browser
	dir string
}

func (f fenced) Follow(dir, path string) (string, error) {
	resolved, err := f.all.Follow(dir, path)
	if err != nil || !fspath.Within(f.dir, resolved) {
		return "", errBeyondWalls
	}
	return resolved, nil
}

func (f fenced) Exists(path string) bool {
	_, err := f.Follow("/", filepath.Dir(path))
	return (err == nil || path == f.dir) && f.all.Exists(path)
}

func (f fenced) IsRepository(dir string) bool {
	return f.Exists(filepath.Join(dir, ".git")) && f.all.IsRepository(dir)
}

func (f fenced) Stamp(path string) Stamp {
	if !f.Exists(path) {
		return Stamp{}
	}
	return f.all.Stamp(path)
}

func (f fenced) Entries(dir string, limit int) []Entry {
	if _, err := f.Follow("/", dir); err != nil {
		return nil
	}
	return f.all.Entries(dir, limit)
}

func (f fenced) Head(_, path string, limit int) ([]byte, error) {
	if !fspath.Within(f.dir, path) {
		return nil, errBeyondWalls
	}
	return f.all.Head(f.dir, path, limit)
}

// Remove removes an owner's directory, whatever its commands have made of it.
func Remove(dir string) error {
	removeTempDir(dir)
	return os.RemoveAll(dir)
}
