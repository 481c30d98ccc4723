package client

import (
	"context"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Identity says who the client's token stands for, and what it may do.
func (c *Client) Identity(ctx context.Context) (thread.Identity, error) {
	return get[thread.Identity](ctx, c, "/v1/me")
}

// NewLoginLinkUnder is [Client.NewLoginLink] for a browser that gets the access of an approver's or a viewer's token.
func (c *Client) NewLoginLinkUnder(ctx context.Context, token thread.TokenID) (thread.LoginLink, error) {
	return post[thread.LoginLink](ctx, c, "/v1/login-links", thread.LoginLinkDraft{TokenID: token})
}
