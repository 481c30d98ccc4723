package workspace

import (
	"errors"

	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// ErrNoGit says that git cannot be run.
var ErrNoGit = errors.New("git is not on the daemon's PATH")

// Git returns a runner that starts in dir, with the user's own config. Its program never comes from that directory.
func (w *local) Git(dir string) (git.Runner, error) {
	env := environ.Only(w.config.Env, append([]string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM"}, personal...))
	runner := git.Runner{Dir: dir, Env: w.project(dir).variables(env)}
	if runner.Program = lookPath("git", searchPath(runner.Env)); runner.Program == "" {
		return runner, ErrNoGit
	}
	return runner, nil
}
