package client

import (
	"context"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Diff returns what a thread's turns did to files.
func (c *Client) Diff(ctx context.Context, id thread.ID, query thread.DiffQuery) (thread.Diff, error) {
	return get[thread.Diff](ctx, c, threadPath(id)+"/diff"+encode(query))
}
