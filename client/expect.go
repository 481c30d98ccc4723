package client

import (
	"context"
	"net/http"

	"github.com/holdfast-runtime/holdfast/thread"
)

// UpdateThreadIf is [Client.UpdateThread] if the thread is still as it was seen.
func (c *Client) UpdateThreadIf(ctx context.Context, id thread.ID, patch thread.Patch, seen thread.Expect,
) (thread.Thread, error) {
	return write[thread.Thread](ctx, c, http.MethodPatch, threadPath(id), thread.Update{Patch: patch, Expect: &seen})
}

// DeleteThreadIf is [Client.DeleteThread] if the thread is still as it was seen.
func (c *Client) DeleteThreadIf(ctx context.Context, id thread.ID, seen thread.Expect) error {
	_, err := write[struct{}](ctx, c, http.MethodDelete, threadPath(id), thread.Condition{Expect: &seen})
	return err
}

// ForkIf is [Client.Fork] if the thread is still as it was seen.
func (c *Client) ForkIf(ctx context.Context, id thread.ID, seen thread.Expect) (thread.Thread, error) {
	return post[thread.Thread](ctx, c, threadPath(id)+"/fork", thread.Condition{Expect: &seen})
}

// Stop is [Client.Interrupt] with options. It also returns the prompts of the turns that it takes out of the queue.
func (c *Client) Stop(ctx context.Context, id thread.ID, turn thread.TurnID, stop thread.Stop) (thread.Stopped, error) {
	return post[thread.Stopped](ctx, c, turnPath(id, turn)+"/interrupt", stop)
}

// Withdraw cancels a turn if it is still queued, and returns its prompt with it.
func (c *Client) Withdraw(ctx context.Context, id thread.ID, turn thread.TurnID) (thread.Stopped, error) {
	stop := thread.Stop{Expect: &thread.Expect{Status: thread.Queued}}
	return post[thread.Stopped](ctx, c, turnPath(id, turn)+"/cancel", stop)
}
