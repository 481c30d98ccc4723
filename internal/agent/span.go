package agent

import (
	"context"
	"crypto/rand"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Record is Commit for a command after which the turn may change files in ways that it cannot foresee. Unless
// the command returns false, all that changes in the scope's workspace is then the turn's, until [Conclude].
func Record(ctx context.Context, turn Turn, files workspace.Checkpoints, at workspace.Scope,
	commit func(Command) error, command func(*decide.Step) bool,
) error {
	view, records := turn.View(), false
	span := workspace.Span{
		ID: thread.ItemID("span_" + rand.Text()), Root: view.Part.Root, Seq: view.Part.RootTurn,
		Turn: view.Claim.Turn, Call: at.Item, Workspace: at.Workspace,
	}
	err := commit(func(step *decide.Step) {
		if records = command(step) && at.Workspace != ""; records {
			step.NoteFiles(span.Mark())
		}
	})
	if err == nil && records {
		files.BeginSpan(ctx, at, span, turn.Redactor())
	}
	return err
}

// Conclude commits a command once what has changed since [Record] is stored.
func Conclude(turn Turn, files workspace.Checkpoints, commit func(Command) error, command Command) error {
	return files.EndSpan(turn.View().Claim.Turn, func(rest []decide.FileChange) error {
		return commit(func(step *decide.Step) {
			step.NoteFiles(rest...)
			command(step)
		})
	})
}
