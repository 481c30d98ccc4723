package thread

// DiffQuery says which turns a [Diff] is of.
type DiffQuery struct {
	Turn TurnID `query:"turn" doc:"Only what this turn and its children changed."`
	// TurnsOnly is cheap: no change is read.
	TurnsOnly bool `query:"turns_only" doc:"Give no files, but the turns that have recorded changes."`
}

// Diff is what a thread's turns and their children did to files, by any tool.
type Diff struct {
	// Files are in order of path. One that ended as it began is not among them.
	Files []FileDiff `json:"files"`
	// Unrecorded names what may have changed too.
	Unrecorded []Unrecorded `json:"unrecorded,omitempty"`
	// Turns, if they were asked for, are the latest 500 that have recorded changes, newest first.
	Turns []ChangingTurn `json:"turns,omitempty"`
}

// ChangingTurn is a turn for which changes to files are recorded. They may cancel each other out.
type ChangingTurn struct {
	// ID names the turn.
	ID TurnID `json:"id"`
	// InputSummary is the start of its prompt.
	InputSummary string `json:"input_summary"`
}

// FileStatus says how a file was changed. One that was renamed is deleted, and another added.
type FileStatus string

// The statuses.
const (
	FileAdded    FileStatus = "added"
	FileModified FileStatus = "modified"
	FileDeleted  FileStatus = "deleted"
)

// FileDiff is one file's change.
type FileDiff struct {
	// Path is relative to the workspace if it lies there.
	Path string `json:"path"`
	// Status says what happened to the file.
	Status FileStatus `json:"status"`
	// Diff is in git's format.
	Diff string `json:"diff"`
	// Note says why Diff lacks some of the change.
	Note string `json:"note,omitempty"`
}

// Unrecorded is a directory, or an ignored file, whose changes, or some of them, are not known.
type Unrecorded struct {
	// Path is relative to the workspace, which itself is ".".
	Path string `json:"path"`
	// Reason says why they are not known.
	Reason string `json:"reason"`
}
