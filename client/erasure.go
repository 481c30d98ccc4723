package client

import (
	"context"
	"iter"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Owners yields those who have a thread, in the order of their ids. An error ends the sequence.
func (c *Client) Owners(ctx context.Context) iter.Seq2[thread.OwnerSummary, error] {
	return list[thread.OwnerSummary](ctx, c, "/v1/owners", "")
}

// EraseOwner stops and erases all that is an owner's, and returns once that is gone. An erasure that has
// begun goes on if ctx ends, and a repeat waits for it.
func (c *Client) EraseOwner(ctx context.Context, owner thread.OwnerID) error {
	return c.remove(ctx, "/v1/owners/"+escape(owner))
}
