package thread

// ExportFormat says how an export is written.
type ExportFormat string

// The formats. [ExportMarkdown] is for reading, and cannot be imported.
const (
	ExportJSONL    ExportFormat = "jsonl"
	ExportMarkdown ExportFormat = "markdown"
)

// ExportOptions say what an export holds.
type ExportOptions struct {
	// Private adds what only the model has seen: answers to questions, client tool
	// results, compaction summaries and providers' signatures.
	Private bool `query:"private" doc:"Add answers, client tool results and the rest of the model's history."`
	// Format is [ExportJSONL] if it is empty.
	Format ExportFormat `query:"format" default:"jsonl" enum:"jsonl,markdown"`
}

// ImportOptions say how to import.
type ImportOptions struct {
	// Name is how errors speak of the input.
	Name string `query:"name" doc:"How errors speak of the export."`
	// Workspace, if set, replaces that of each thread.
	Workspace string `query:"workspace" doc:"Replaces the workspace of each thread."`
	// KeepPermissions lets a thread keep its posture, trust mode, network access,
	// grants and allow rules. Without it, an imported thread asks before it acts.
	KeepPermissions bool `query:"keep_permissions" doc:"Keep the posture, trust mode, network, grants and allow rules."`
}

// Imported lists the root threads of an import.
type Imported struct {
	// Threads has an entry for each root thread in the file.
	Threads []ImportedThread `json:"threads"`
}

// ImportedThread says what became of one root thread.
type ImportedThread struct {
	// ID names the thread.
	ID ID `json:"id"`
	// Added is false for a thread that was there already, and was left as it is.
	Added bool `json:"added"`
	// Children, Turns and Items count what was added to the whole tree.
	Children int `json:"children"`
	Turns    int `json:"turns"`
	Items    int `json:"items"`
	// Notices say how the thread differs from its export, or why it cannot go on yet.
	Notices []string `json:"notices,omitempty"`
}
