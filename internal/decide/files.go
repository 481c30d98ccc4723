package decide

import (
	"encoding/json"
	"slices"

	"github.com/holdfast-runtime/holdfast/thread"
)

// FileChange says how to take back one change to a file. It belongs to
// the root turn, so it outlives the child that made it.
type FileChange struct {
	Turn thread.Seq
	// Call, if set, is a name under which it can be withdrawn.
	Call thread.ItemID
	Path string `redact:"-"`
	// Reversal is for the workspace to read. If it is nil, what was recorded under Call is withdrawn.
	Reversal json.RawMessage
}

// NoteFileChange records a call's change before it is made, or with no reversal takes
// that record back.
func (s *Step) NoteFileChange(seq thread.Seq, path string, reversal json.RawMessage) {
	if call := s.call(seq); call != nil {
		s.NoteFiles(FileChange{Turn: s.tx.rootTurn(s.turn).Seq, Call: call.ID, Path: path, Reversal: reversal})
	}
}

// NoteFiles is [Tx.NoteFiles] within a step.
func (s *Step) NoteFiles(changes ...FileChange) { s.tx.NoteFiles(redacted(s, changes)) }

// NoteFiles adds to the record of the root's turns, which may have ended.
func (tx *Tx) NoteFiles(changes []FileChange) {
	tx.changes.Files = append(tx.changes.Files, changes...)
}

// AsksSomeone reports whether the turn has a request in the inbox.
func (s *Step) AsksSomeone() bool {
	return slices.ContainsFunc(s.tx.tree.Requests, func(r *Request) bool {
		return r.TurnID == s.turn.ID && r.Status == RequestPending && r.InInbox()
	})
}
