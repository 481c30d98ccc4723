package workload

import (
	"os"
	"path/filepath"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

// A held command says so, and then runs until its client lets it go.
const (
	holding     = "holding\n"
	heldCommand = "echo " + holding + "until rm go 2>/dev/null; do sleep 0.05; done; echo finished"
)

// InCommand calls a function while a command runs that has said something. Most are too short for a fault to aim at.
func (r *Run) InCommand(during func()) {
	r.t.Helper()
	caught, over := make(chan struct{}), make(chan struct{})
	defer close(over)
	r.hold.Store(&hold{caught, over})
	select {
	case <-caught:
		during()
	case <-r.ctx.Done():
		r.t.FailNow()
	}
}

type hold struct{ caught, over chan struct{} }

// letGo ends a held command: at once, unless it is the one that a test waits for.
func (s *session) letGo() {
	if h := s.hold.Swap(nil); h != nil {
		close(h.caught)
		<-h.over
	}
	must.OK(os.WriteFile(filepath.Join(s.workspace, "go"), nil, 0o644))
}
