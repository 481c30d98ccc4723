package client

import (
	"context"

	"github.com/holdfast-runtime/holdfast/thread"
)

// CallResult returns what the model got from a tool call, which only the operator may read.
func (c *Client) CallResult(ctx context.Context, id thread.ID, turn thread.TurnID, call thread.CallID,
) (thread.ClientResult, error) {
	return get[thread.ClientResult](ctx, c, turnPath(id, turn)+"/tool-calls/"+escape(call)+"/result")
}
