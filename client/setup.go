package client

import (
	"context"
	"net/url"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Setup lists the instruction files, skills, agents and commands that a workspace has, and those that were
// skipped. An empty workspace is the daemon's default.
func (c *Client) Setup(ctx context.Context, workspace string) (thread.Setup, error) {
	path := "/v1/workspace/setup"
	if workspace != "" {
		path += "?workspace=" + url.QueryEscape(workspace)
	}
	return get[thread.Setup](ctx, c, path)
}
