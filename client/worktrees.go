package client

import (
	"context"
	"net/http"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Work describes what a thread's worktree holds, with its changes as a patch if that is asked for.
func (c *Client) Work(ctx context.Context, id thread.ID, patch bool) (thread.Work, error) {
	return get[thread.Work](ctx, c, threadPath(id)+"/worktree"+switchedOn("patch", patch))
}

// MergeWorktree brings a thread's work, committed or not, into the user's checkout. If it fails, that is unchanged.
func (c *Client) MergeWorktree(ctx context.Context, id thread.ID, merge thread.Merge) (thread.Merged, error) {
	return post[thread.Merged](ctx, c, threadPath(id)+"/worktree/merge", merge)
}

// RemoveWorktree removes a thread's worktree and its branch, and keeps the thread. Without force it refuses to lose
// work that is not merged.
func (c *Client) RemoveWorktree(ctx context.Context, id thread.ID, force bool) error {
	return c.remove(ctx, threadPath(id)+"/worktree"+switchedOn("force", force))
}

// ForceDeleteThread is like [Client.DeleteThread], and also throws away what its worktree has that is not merged.
func (c *Client) ForceDeleteThread(ctx context.Context, id thread.ID) error {
	return c.remove(ctx, threadPath(id)+switchedOn("force", true))
}

func switchedOn(name string, on bool) string {
	if !on {
		return ""
	}
	return "?" + name + "=true"
}

// RemoveWorktreeIf is [Client.RemoveWorktree] if the worktree is still as it was seen.
func (c *Client) RemoveWorktreeIf(ctx context.Context, id thread.ID, force bool, seen thread.WorkExpect) error {
	path := threadPath(id) + "/worktree" + switchedOn("force", force)
	_, err := write[struct{}](ctx, c, http.MethodDelete, path, thread.Removal{Expect: seen})
	return err
}
