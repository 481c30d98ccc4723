package worker

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (t *run) Content(ctx context.Context, file thread.File) (content []byte, err error) {
	err = t.worker.persist(ctx, func() (err error) {
		content, err = store.Read(ctx, t.worker.store, func(tx store.Tx) []byte { return tx.Content(file) })
		return err
	})
	return content, err
}
