package thread

// RuleSource says where some rules come from.
type RuleSource string

// The sources.
const (
	// SourceThread has those that were set on the thread, or remembered from its approvals.
	SourceThread RuleSource = "thread"
	// SourceProfile has those of the profile that an owner's thread follows.
	SourceProfile RuleSource = "profile"
	// SourceProject has the permission lists of a file in the workspace, or above it.
	SourceProject RuleSource = "project"
	// SourceConfig has those of the daemon's config, or of the user's own hooks.json.
	SourceConfig RuleSource = "config"
)

// RuleSet is the rules and grants that a thread has from one place.
type RuleSet struct {
	// Source is the kind of place.
	Source RuleSource `json:"source"`
	// Name is the file's path, or the profile's name.
	Name string `json:"name,omitempty"`
	// Rules allow, hold back or forbid calls.
	Rules []Rule `json:"rules,omitempty"`
	// Granted is what commands get although it is withheld by default.
	Granted Needs `json:"granted,omitzero"`
}
