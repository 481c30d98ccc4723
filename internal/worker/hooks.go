package worker

import (
	"context"

	"github.com/holdfast-runtime/holdfast/thread"
)

func (t *run) Trusted(ctx context.Context, dirs ...string) (records []thread.Trust, err error) {
	err = t.worker.persist(ctx, func() (err error) {
		records, err = t.worker.store.Trusted(ctx, dirs...)
		return err
	})
	return records, err
}

func (t *run) Said(ctx context.Context, message thread.Seq) (said string, err error) {
	err = t.worker.persist(ctx, func() (err error) {
		said, err = t.worker.store.Said(ctx, t.claim.Thread, message)
		return err
	})
	return said, err
}
