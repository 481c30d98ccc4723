package worker

import (
	"context"
)

func (t *run) ChangedFiles(ctx context.Context, limit int) (paths []string, err error) {
	err = t.worker.persist(ctx, func() (err error) {
		paths, err = t.worker.store.ChangedPaths(ctx, t.View().Settings.ID, limit)
		return err
	})
	return paths, err
}
