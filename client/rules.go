package client

import (
	"context"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Rules returns the rules and grants that apply to a thread, by where they come from.
func (c *Client) Rules(ctx context.Context, id thread.ID) ([]thread.RuleSet, error) {
	return get[[]thread.RuleSet](ctx, c, threadPath(id)+"/rules")
}
