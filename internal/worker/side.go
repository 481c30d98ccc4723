package worker

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/decide"
)

// onlooker is a hold on a thread through which nothing can change.
type onlooker struct{ *run }

func (onlooker) Commit(agent.Command) error  { return nil }
func (onlooker) Advance(agent.Command) error { return nil }

// AskAside has the engine answer a side question, as of a [decide.Tx.SideView]. It returns the calls
// that may have cost something even if it fails.
func (w *Worker) AskAside(ctx context.Context, view *decide.View, question string) (string, []decide.SideCall, error) {
	env, err := w.LoadEnv(view.Environment)
	if err != nil {
		return "", nil, err
	}
	t := &run{worker: w, term: w.term.Load(), claim: view.Claim, env: env}
	t.view.Store(view)
	t.redaction.Store(&decide.Redaction{Redactor: w.Secrets.With(env.Secrets()...)})
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.working, cancel)()
	return w.Engine.AskAside(ctx, onlooker{t}, question)
}
