// Package crashpoint names the moments at which a crash is most dangerous, so
// that tests can kill a real process exactly there. Without the crashpoints
// build tag, which no release has, [Reach] is empty.
package crashpoint

// Point is a moment in the work.
type Point string

// The points.
const (
	// BeforeCommit is after a batch's writes and before its COMMIT.
	BeforeCommit Point = "before_commit"
	// AfterCommit is after a COMMIT and before anyone learns of it.
	AfterCommit Point = "after_commit"
	// AfterModel is after a model call has ended and before its usage is committed.
	AfterModel Point = "after_model"
	// BeforeTool is after a call's start is committed and before it runs.
	BeforeTool Point = "before_tool"
	// AfterTool is after a call has run and before its result is committed.
	AfterTool Point = "after_tool"
	// BeforePrompt is after an external agent's prompt is marked as sent and before it is.
	BeforePrompt Point = "before_prompt"
	// BeforeAnswer is when an answer for an external agent is prepared, and not yet taken.
	BeforeAnswer Point = "before_answer"
	// StopLeased is after a stop is acknowledged and leased, and before it completes.
	StopLeased Point = "stop_leased"
	// ThreadsErased is in an owner's erasure, after the threads have gone and before the files have.
	ThreadsErased Point = "threads_erased"
)

// Variable arms a point: "after_tool:2" kills the process the second time that
// it gets there.
const Variable = "HOLDFAST_CRASH_AT"
