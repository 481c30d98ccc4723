package client

import (
	"context"

	"github.com/holdfast-runtime/holdfast/thread"
)

// PushSubscriptions lists the browsers that get notices. Only a browser can subscribe.
func (c *Client) PushSubscriptions(ctx context.Context) ([]thread.PushSubscription, error) {
	return get[[]thread.PushSubscription](ctx, c, "/v1/push/subscriptions")
}
