package client

import (
	"context"
	"iter"

	"github.com/holdfast-runtime/holdfast/thread"
)

const tokensPath = "/v1/tokens"

// MintToken makes a token for an owner or for staff. Its secret cannot be had again.
func (c *Client) MintToken(ctx context.Context, draft thread.TokenDraft) (thread.MintedToken, error) {
	return post[thread.MintedToken](ctx, c, tokensPath, draft)
}

// Tokens yields the live tokens of one owner or, with none, all of them, oldest first. An error ends the sequence.
func (c *Client) Tokens(ctx context.Context, owner thread.OwnerID) iter.Seq2[thread.Token, error] {
	return list[thread.Token](ctx, c, tokensPath, encode(ThreadFilter{Owner: owner}))
}

// RevokeToken ends a token and its streams, within a second on every node.
func (c *Client) RevokeToken(ctx context.Context, id thread.TokenID) error {
	return c.remove(ctx, tokensPath+"/"+escape(id))
}
