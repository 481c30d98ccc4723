package sandbox

import (
	"path/filepath"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// borrow opens to a thread's worktree the objects that it borrows, and closes the rest of its source, whose secret
// files no search hides.
func (p *Plan) borrow() {
	loan := git.Borrowed(p.top)
	if loan.Top == "" {
		return
	}
	p.Closed = fspath.Outermost(append(p.Closed, loan.Source, loan.Common))
	p.Open = append(p.Open, filepath.Join(loan.Common, "objects"))
	for _, dir := range []string{loan.Source, loan.Common} {
		if p.Writable.Has(dir) && !fspath.Within(dir, p.top) {
			p.ReadOnly = append(p.ReadOnly, dir) // It lies in one of the config's writable directories.
		}
	}
}
