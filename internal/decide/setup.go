package decide

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
)

// maxShown bounds what a thread remembers, and so what it shows.
const maxShown = 32

// Shown holds digests of the notices that are shown once in a thread's life. The oldest is first.
type Shown []string

func digestOf(notice string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(notice))) }

// Has reports whether a notice has been shown.
func (s Shown) Has(notice string) bool { return slices.Contains(s, digestOf(notice)) }

// NotifyThreadOnce is [Step.Notify] for the notices that the turn's tree has not shown lately.
func (s *Step) NotifyThreadOnce(notices ...string) {
	for _, notice := range notices {
		if root := s.tx.root(); s.held() && !root.Shown.Has(notice) {
			root.Shown = append(slices.Clip(root.Shown[max(len(root.Shown)+1-maxShown, 0):]), digestOf(notice))
			s.tx.saveThread(root)
			s.Notify(notice)
		}
	}
}

// Expand tells the model what the commands that the user has just typed stand for. It must come
// between two model calls, with no tool call open.
func (s *Step) Expand(blocks ...transcript.Block) {
	if len(blocks) > 0 && s.proceed() {
		s.tx.record(s.turn, transcript.Message{Role: transcript.User, Blocks: redacted(s, blocks), Expands: true})
	}
}
