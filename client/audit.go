package client

import (
	"context"
	"iter"

	"github.com/holdfast-runtime/holdfast/thread"
)

// AuditLog yields who allowed what, oldest first unless the query says otherwise. An error ends the sequence.
func (c *Client) AuditLog(ctx context.Context, query thread.AuditQuery) iter.Seq2[thread.AuditEntry, error] {
	return list[thread.AuditEntry](ctx, c, "/v1/audit", encode(query))
}
