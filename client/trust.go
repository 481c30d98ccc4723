package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/holdfast-runtime/holdfast/thread"
)

const trustPath = "/v1/trust"

// ReviewTrust says what the hooks, MCP servers and permissions of a directory would run or allow.
func (c *Client) ReviewTrust(ctx context.Context, dir string) (thread.Trust, error) {
	return get[thread.Trust](ctx, c, trustPath+"/review?dir="+url.QueryEscape(dir))
}

// Trust puts in force what [Client.ReviewTrust] has shown. It fails with a conflict if that has changed since.
func (c *Client) Trust(ctx context.Context, grant thread.TrustGrant) (thread.Trust, error) {
	return write[thread.Trust](ctx, c, http.MethodPost, trustPath, grant)
}

// Trusted lists the directories that have been trusted.
func (c *Client) Trusted(ctx context.Context) ([]thread.Trust, error) {
	return get[[]thread.Trust](ctx, c, trustPath)
}

// RevokeTrust removes all the trust that reaches a directory, and returns it.
func (c *Client) RevokeTrust(ctx context.Context, dir string) ([]thread.Trust, error) {
	return write[[]thread.Trust](ctx, c, http.MethodDelete, trustPath+"?dir="+url.QueryEscape(dir), struct{}{})
}
