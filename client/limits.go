package client

import (
	"context"

	"github.com/holdfast-runtime/holdfast/thread"
)

func keysPath(owner thread.OwnerID) string { return standingPath(owner) + "/keys" }

func standingPath(owner thread.OwnerID) string { return "/v1/owners/" + escape(owner) }

// Standing says how an owner stands against its limits: those of the token's profile, or else of its latest thread's.
func (c *Client) Standing(ctx context.Context, owner thread.OwnerID) (thread.OwnerStanding, error) {
	return get[thread.OwnerStanding](ctx, c, standingPath(owner))
}

// SetOwnerKey has an owner's model calls to one provider use that owner's own key.
func (c *Client) SetOwnerKey(ctx context.Context, owner thread.OwnerID, draft thread.OwnerKeyDraft,
) (thread.OwnerKey, error) {
	return post[thread.OwnerKey](ctx, c, keysPath(owner), draft)
}

// OwnerKeys lists an owner's own keys, without the keys themselves.
func (c *Client) OwnerKeys(ctx context.Context, owner thread.OwnerID) ([]thread.OwnerKey, error) {
	return get[[]thread.OwnerKey](ctx, c, keysPath(owner))
}

// RemoveOwnerKey has the owner's calls to that provider use the operator's key again.
func (c *Client) RemoveOwnerKey(ctx context.Context, owner thread.OwnerID, provider string) error {
	return c.remove(ctx, keysPath(owner)+"/"+escape(provider))
}
