package thread

import "encoding/json"

// Undo asks for a fork that lacks a thread's last prompts and all that followed them.
type Undo struct {
	// Depth is how many prompts to drop besides the last.
	Depth int `json:"depth,omitempty"`
	// RestoreFiles also takes back what the dropped turns did to files, by any tool.
	RestoreFiles bool `json:"restore_files,omitempty"`
	// Expect refuses the call if the thread is no longer as its caller saw it.
	Expect *Expect `json:"expect,omitempty"`
}

// Undone is the answer to an [Undo].
type Undone struct {
	// Thread is the new fork.
	Thread Thread `json:"thread"`
	// OriginalUserText is the earliest prompt that was dropped, and then its steers.
	OriginalUserText string `json:"original_user_text"`
	// OriginalFiles are those of that prompt.
	OriginalFiles []File `json:"original_files,omitempty"`
	// Files says what RestoreFiles did. Copies is a directory on the node, with what it overwrote or removed.
	Files  []RestoredFile `json:"files,omitempty"`
	Copies string         `json:"copies,omitempty"`
}

// Retry asks for an [Undo], and then for a turn on the fork.
type Retry struct {
	Undo
	// Prompt, if set, replaces the earliest prompt that was dropped, and its steers.
	Prompt string `json:"prompt,omitempty"`
	// AllowUnrestored starts the turn even if RestoreFiles has to leave some files as they are.
	AllowUnrestored bool `json:"allow_unrestored,omitempty"`
	// OutputSchema is a JSON Schema for the answer. It is by default the dropped turn's.
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`
	// Budget limits the turn and its children. It is by default the dropped turn's.
	Budget Budget `json:"budget,omitzero"`
	// Metadata is a JSON object of your own. It is by default the dropped turn's.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// Overrides that are not given are taken over from the dropped turn, except for its model, client tools and
	// environment, and for what would allow more than the thread does.
	Overrides
}

// Retried is the answer to a [Retry].
type Retried struct {
	Started
	// Files says what RestoreFiles did. Copies is a directory on the node, with what it overwrote or removed.
	Files  []RestoredFile `json:"files,omitempty"`
	Copies string         `json:"copies,omitempty"`
}

// FileOutcome says what became of a file that was to be restored.
type FileOutcome string

// The outcomes.
const (
	// FileRestored has the content that it had before the dropped turns.
	FileRestored FileOutcome = "restored"
	// FileRemoved was created by the dropped turns, and is gone.
	FileRemoved FileOutcome = "removed"
	// FileConflict was left as it is.
	FileConflict FileOutcome = "conflict"
	// FileUnrecorded was left as it is too, since there is no record of what it was. It may be a directory.
	FileUnrecorded FileOutcome = "unrecorded"
)

// RestoredFile reports on one file that the dropped turns changed.
type RestoredFile struct {
	// Path is relative to the workspace if it lies there.
	Path string `json:"path"`
	// Outcome says what became of it.
	Outcome FileOutcome `json:"outcome"`
	// Reason says why it was left as it is.
	Reason string `json:"reason,omitempty"`
}
