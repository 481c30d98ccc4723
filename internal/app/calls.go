package app

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

// finishCall commits what a webhook has answered. Like any tool's output, that may quote a secret.
func (a *App) finishCall(ctx context.Context, sent thread.Notice, result thread.ClientResult) error {
	result = text.Redacted(a.redactor, result)
	return a.Do(ctx, store.Target{Thread: sent.Data.ThreadID}, func(tx *worker.Tx) error {
		return tx.FinishSentCall(sent, result)
	})
}
