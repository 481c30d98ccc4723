package worktree

import (
	"strings"
	"testing"
)

// A thread's commands can make git print anything, and what is taken from it becomes an argument outside the sandbox.
func FuzzParseStateTakesOnlyObjectIDs(f *testing.F) {
	id := strings.Repeat("a", 40)
	f.Add("warning: x\nnested: a b\nref: " + id + " refs/stash\nstate: " + id + " " + id + "\n")
	f.Add("ref: --output=x y\nstate: " + id + " --all")
	f.Fuzz(func(t *testing.T, output string) {
		s := parseState(output)
		ids := s.head + s.tip
		for _, ref := range s.refs {
			ids += ref[1]
		}
		if strings.Trim(ids, "0123456789abcdef") != "" {
			t.Errorf("took %+v", s)
		}
	})
}
