// Package tool defines what the agent loop needs from a tool.
package tool

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/setup"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Tool is something that the model may call.
type Tool struct {
	Spec model.ToolSpec
	Kind thread.ItemKind
	// Access is what all its calls need. A call that only reads, or hands its work off, must
	// leave no mark when it runs: it may run beside others, and runs again after a crash.
	Access policy.Access
	// Repeatable says that a call with side effects runs again after a crash too.
	Repeatable bool
	// Standalone says that it needs no workspace. Its [Scope] may then have none.
	Standalone bool
	// Futile says that every call will be refused, so the model is not offered it.
	Futile bool
	// Suits, if set, says which models are offered it unless the thread names it. Any model may call it.
	Suits func(model string) bool
	// Yields says that its name is a common word, so a program's or a client's tool of that name replaces it.
	Yields bool
	// Paged says that the model needs all of each result, which the tool keeps within [MaxResultBytes].
	Paged bool
	// Instructions are its source's advice on all its tools, for the system prompt.
	Instructions string
	// Operating is added to the system prompt of a root turn in operate mode.
	Operating string
	// Lists, if set, is the key of the list in the system prompt that its calls choose from. If the
	// prompt has no such list, the model is offered Bare in place of Spec or, if that is nil, nothing.
	Lists string
	Bare  *model.ToolSpec
	// Walled, if set, takes the place of Spec's schema on a thread with an owner, which can ask for less.
	Walled json.RawMessage
	// Describe says in one line what a call does. It does no I/O and accepts
	// any input.
	Describe func(input json.RawMessage) string
	// Plan checks a call and works out its effect without causing it. The
	// model gets the error's text, so that should say how to do better.
	Plan func(ctx context.Context, scope Scope, input json.RawMessage) (Plan, error)
	// Run causes a plan's effect. It may pass output to emit as it comes: valid
	// UTF-8, from one goroutine at a time, bounded in total, and never after
	// Run has returned. When ctx ends it returns promptly.
	Run func(ctx context.Context, scope Scope, plan Plan, emit func(text string)) Result
	// Resume, if set, is Run for a call whose work was adopted from an earlier daemon. It emits all
	// again from the start. Release is then called after either, once the result is committed.
	Resume  func(ctx context.Context, scope Scope, emit func(text string)) Result
	Release func(scope Scope)
}

// Scope is where a call runs.
type Scope struct {
	workspace.Scope
	Thread thread.ID
	// Setup is the workspace's, if there is one.
	Setup *setup.Setup
	// Redactor is for a tool that must tell what the model is not shown. Its output is redacted in any case.
	Redactor text.Redactor
	// Seen returns what the model's history has shown it of files. Only a call with
	// side effects may use it, and only to plan.
	Seen func() (*Sights, error)
	// Approved, if set, reports whether a person has approved just this change to a file.
	Approved func(path, diff string) bool
}

// Plan is a call that is ready to run. It is plain data.
type Plan struct {
	Action policy.Action
	// Also has the further actions of a call that changes several files. All must be allowed.
	Also []policy.Action
	// Diff is the change that Run would make to a file.
	Diff string
	// Reversal, if set, says how to take that change back. It holds no secret.
	Reversal json.RawMessage
	// Caution is a warning for whoever approves the call.
	Caution string
	// Client is the tool, if it is a client's.
	Client thread.ClientTool
	// Work is the rest of what the tool has worked out, for its Run.
	Work any
}

// Result is how a call went. The model gets what was emitted, then Output,
// then Note; clients see the first two as the item's detail.
type Result struct {
	// Output is valid UTF-8.
	Output   string
	Note     string
	Failed   bool
	ExitCode *int
	// Terminal says that Output has what a program wrote to its terminal. Uncut, if set, has more of
	// that than Output does, for the model to search.
	Terminal bool
	Uncut    string
	// Images are data URLs, which only the model gets.
	Images []string
	// Saw is set if the model now knows a file's content.
	Saw transcript.FileVersion
	// Memos are what the model must still have once the output is cleared, or the history compacted.
	Memos []transcript.Memo
	// Todos, unless nil, is the thread's new to-do list.
	Todos []thread.Todo
	// SandboxDenial says what the sandbox stopped, if it did.
	SandboxDenial string
	// Record, if set, is committed together with the result.
	Record func(*decide.Step)
	// Wait, if set, keeps the call open until what it names has come. The rest of the result is then
	// what the call ends with if the wait's timeout comes first.
	Wait *decide.Wait
}

// MaxResultBytes is the most text that the model gets from one call, and MaxOutputBytes the most that a
// tool should return. The loop gives the model an excerpt of a long result, and a file with all of it.
const (
	MaxResultBytes = 48 << 10
	MaxOutputBytes = 1 << 20
)

// NamespaceMark joins a namespace and a name into what the model sees.
const NamespaceMark = "__"

// Sources supply standalone tools that are known only once somebody asks, such
// as those of MCP servers. Each source's name is the namespace of its tools.
type Sources interface {
	// Names lists the sources, without I/O.
	Names() []string
	// Tools returns a source's tools for a workspace, which may not exist. It
	// takes a bounded time, and its error is fit to show. It may return both
	// the tools that are usable and an error about the rest.
	Tools(ctx context.Context, name, workspace string) ([]Tool, error)
}

// Found is what one source had to give.
type Found struct {
	Name  string
	Tools []Tool
	Err   error
}

// Discover asks the named sources side by side, and answers in their order.
func Discover(ctx context.Context, sources Sources, names []string, workspace string) []Found {
	found := make([]Found, len(names))
	var group sync.WaitGroup
	for i, name := range names {
		group.Go(func() {
			tools, err := sources.Tools(ctx, name, workspace)
			found[i] = Found{name, tools, err}
		})
	}
	group.Wait()
	return found
}
