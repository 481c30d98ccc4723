package git

import (
	"encoding/json"
	"path/filepath"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// LoanFile holds a [Loan]. It lies beside the checkout, where the commands that work there cannot write.
const LoanFile = "worktree.json"

// A Loan ties a thread's worktree to its source. The worktree is a repository of its own that borrows the source's
// objects. One that `git worktree` makes would have to write the source's objects and refs.
type Loan struct {
	// Top is the worktree's, Source the top of the user's checkout, and Common the directory with its objects.
	Top, Source, Common string
}

// Receipt is the file in the source's git directory that names the worktree.
func (l Loan) Receipt() string {
	return filepath.Join(l.Common, "holdfast-worktrees", filepath.Base(filepath.Dir(l.Top)))
}

// Borrowed returns the loan of the worktree with this top, or the zero Loan if it is none. Anyone can write a file of
// that name, so it counts only if the source points back.
func Borrowed(top string) (loan Loan) {
	text := fspath.ReadText(filepath.Join(filepath.Dir(top), LoanFile))
	if text == "" || json.Unmarshal([]byte(text), &loan) != nil || loan.Top != top ||
		fspath.ReadText(loan.Receipt()) != top {
		return Loan{}
	}
	if _, common := Dirs(filepath.Join(loan.Source, ".git")); common != loan.Common {
		return Loan{}
	}
	return loan
}

// Origin returns the directory of the user's checkout that a directory of a thread's worktree stands for.
// Any other stands for itself.
func Origin(dir string) string {
	top, _ := Find(dir)
	if loan := Borrowed(top); loan.Top != "" {
		return filepath.Join(loan.Source, fspath.Relative(top, dir))
	}
	return dir
}
