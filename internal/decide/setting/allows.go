package setting

import "github.com/holdfast-runtime/holdfast/thread"

// Allows says what a posture lets an agent do, wherever a person is to choose one. The console has a copy.
func Allows(posture thread.Posture) string {
	switch posture {
	case thread.AutoReview:
		return "Edits the workspace and runs any sandboxed command unasked, and denies the rest."
	case thread.FullAccess:
		return "Edits, runs commands and uses tools unasked. " +
			"Asks only for secrets, to leave the sandbox, or where a rule says so."
	}
	return "Reads, and runs commands that only look. Asks before any other command or change."
}

// AllowsOn says what a thread's mode and posture let it do.
func AllowsOn(th thread.Thread) string {
	if th.Mode == thread.ModePlan {
		return PlanAllows
	}
	return Allows(th.Posture)
}

// PlanAllows is the same for plan mode, and EditsAllow for an approval that is remembered for all edits.
const (
	PlanAllows = "Reads, runs commands that only look, and changes nothing."
	EditsAllow = "any file in the workspace, but for secrets and git's own"
)
