// Package agent is the contract between the worker, which owns turns, and
// whatever does their work: the built-in loop, or an external agent.
package agent

import (
	"context"
	"encoding/json"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Engine does the work of turns.
type Engine interface {
	// CheckTools refuses tool settings that the engine cannot offer.
	CheckTools(builtIn []string, client []thread.ClientTool) error
	// ReadArguments returns an input as a client tool would get it, or says how it breaks the tool's schema.
	ReadArguments(client thread.ClientTool, input json.RawMessage) (json.RawMessage, error)
	// CheckOutput refuses a schema that no answer could be checked against.
	CheckOutput(schema json.RawMessage) error
	// NeedsWorkspace reports whether a thread with these built-in tools works on files.
	NeedsWorkspace(builtIn []string) bool
	// Run works on a turn until it parks or ends, the runtime drains, or ctx
	// ends. If it returns with the turn still held for any other reason, the
	// turn fails with the error.
	Run(ctx context.Context, turn Turn) error
	// AskAside answers a question from a turn's history, and commits nothing. Even with an error it
	// returns the calls that may have cost something.
	AskAside(ctx context.Context, turn Turn, question string) (answer string, _ []decide.SideCall, _ error)
	// EndTurn returns once nothing that the turn started is running.
	EndTurn(thread.TurnID)
}

// Host runs the turns of threads that name an external agent. Unlike an [Engine]
// it cannot resume: its turns never park, and end if it lets go of them.
type Host interface {
	// Route refuses an agent that it does not know. It does no I/O.
	Route(agent, model string) (thread.Route, error)
	// Run and EndTurn are as in [Engine].
	Run(ctx context.Context, turn Turn) error
	EndTurn(thread.TurnID)
	// Discard ends any agent that is kept for the thread. It does not wait.
	Discard(thread.ID)
}

// Turn is an engine's hold on a claimed turn. All that is committed through it is redacted,
// as is the error with which the engine returns.
type Turn interface {
	// View is the turn as of its last commit. It is shared, and nobody changes it.
	View() *decide.View
	// Commit applies a command and makes it durable, waiting out a store that
	// is busy or full. It works after Run's context has ended, so that an
	// engine can save what it has.
	Commit(Command) error
	// Advance is Commit for the commands that [decide.Tx.StepOnPart] allows. If they
	// leave a message or a call open, its cost does not depend on the rest of the tree.
	Advance(Command) error
	// Transcript visits the messages that follow the thread's first skip.
	Transcript(ctx context.Context, skip int, visit func(transcript.Message)) error
	// ChangedFiles lists, by absolute path, up to limit of the files that the tree's turns have changed.
	ChangedFiles(ctx context.Context, limit int) ([]string, error)
	// Message returns one of them, also if a summary has replaced it. It is zero if there is none.
	Message(ctx context.Context, n int) (transcript.Message, error)
	// Content returns that of a file which a message names.
	Content(ctx context.Context, file thread.File) ([]byte, error)
	// Said returns the text of one of the user's messages.
	Said(ctx context.Context, message thread.Seq) (string, error)
	// Trusted returns what the user has trusted in any of the directories.
	Trusted(ctx context.Context, dirs ...string) ([]thread.Trust, error)
	// Environment is that of the turn's commands.
	Environment() environ.Environment
	// Redactor knows the turn's secrets. It is for text that reaches a model without being committed.
	Redactor() text.Redactor
	// OpenKey decrypts a [decide.View.Key]. It returns nothing for one that is zero.
	OpenKey(decide.OwnKey) (string, error)
	// Routes is what all turns know of their providers.
	Routes() Routes
	// Answered signals that the ledger may hold answers for a [Host] to take.
	Answered() <-chan struct{}
	// Draining is closed when the engine should return at the end of its step.
	Draining() <-chan struct{}
	// Spared reports whether a shutdown leaves the turn's processes running, for the next runtime.
	Spared() bool
}

// Routes shares each route's [decide.Health] among all turns and nodes.
type Routes interface {
	// Admit says whether a call may be sent now and, if not, why.
	Admit(context.Context, decide.Try) (decide.Stall, bool)
	// Succeed and Fail report how a call went.
	Succeed(context.Context, thread.Route)
	Fail(context.Context, decide.Try, decide.Fault) decide.Health
	// Answered reports whether NoteAnswered has ever been called for a route's address.
	Answered(context.Context, thread.Route) bool
	NoteAnswered(thread.Route)
}

// Command changes a turn within a transaction. It may run more than once.
type Command = func(*decide.Step)

// Nothing is the command of a commit that is made for what goes with it.
func Nothing(*decide.Step) {}
