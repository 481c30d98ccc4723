package client

import (
	"context"
	"net/http"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Todos returns the to-do list that a thread's agent wrote last. It is empty if there is none.
func (c *Client) Todos(ctx context.Context, id thread.ID) ([]thread.Todo, error) {
	return get[[]thread.Todo](ctx, c, threadPath(id)+"/todos")
}

// AskAside has a thread's model answer from what it knows, with no tools. A running turn is not
// disturbed, and nothing is added to the thread but the cost.
func (c *Client) AskAside(ctx context.Context, id thread.ID, question thread.SideQuestion) (thread.SideAnswer, error) {
	return write[thread.SideAnswer](ctx, c, http.MethodPost, threadPath(id)+"/side-questions", question)
}
