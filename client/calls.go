package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/thread"
)

// longPoll is the longest that one request waits: less than proxies allow.
const longPoll = 30 * time.Second

func escape[ID ~string](id ID) string { return url.PathEscape(string(id)) }

func threadPath(id thread.ID) string { return "/v1/threads/" + escape(id) }

func turnPath(id thread.ID, turn thread.TurnID) string {
	return threadPath(id) + "/turns/" + escape(turn)
}

// CreateThread makes a thread.
func (c *Client) CreateThread(ctx context.Context, draft thread.Draft) (thread.Thread, error) {
	return post[thread.Thread](ctx, c, "/v1/threads", draft)
}

// Thread returns a thread's settings, without its turns.
func (c *Client) Thread(ctx context.Context, id thread.ID) (th thread.Thread, err error) {
	// This POST changes nothing, so it needs no key.
	_, err = c.call(ctx, request{method: http.MethodPost, path: threadPath(id) + "/resume"}, &th)
	return th, err
}

// UpdateThread changes a thread's settings.
func (c *Client) UpdateThread(ctx context.Context, id thread.ID, patch thread.Patch) (thread.Thread, error) {
	return write[thread.Thread](ctx, c, http.MethodPatch, threadPath(id), patch)
}

// DeleteThread removes an idle thread for good.
func (c *Client) DeleteThread(ctx context.Context, id thread.ID) error {
	return c.remove(ctx, threadPath(id))
}

// Fork makes a thread with the settings and the finished turns of another.
func (c *Client) Fork(ctx context.Context, id thread.ID) (thread.Thread, error) {
	return post[thread.Thread](ctx, c, threadPath(id)+"/fork", struct{}{})
}

// Undo makes a fork without the last prompts. The thread itself is unchanged.
func (c *Client) Undo(ctx context.Context, id thread.ID, undo thread.Undo) (thread.Undone, error) {
	return post[thread.Undone](ctx, c, threadPath(id)+"/undo", undo)
}

// Retry is like [Client.Undo], and starts a turn on the fork.
func (c *Client) Retry(ctx context.Context, id thread.ID, retry thread.Retry) (thread.Retried, error) {
	return post[thread.Retried](ctx, c, threadPath(id)+"/retry", retry)
}

// Window picks the part of a thread that a snapshot holds. Its zero value picks all.
type Window struct {
	// Turns keeps only so many of the newest turns, and Items only so many of
	// their newest items.
	Turns int `query:"turns"`
	Items int `query:"items"`
	// Before leaves out this turn and all after it, to page back through a long thread.
	Before thread.TurnID `query:"before"`
}

// Snapshot returns a thread as of one event.
func (c *Client) Snapshot(ctx context.Context, id thread.ID, window Window) (thread.Snapshot, error) {
	return get[thread.Snapshot](ctx, c, threadPath(id)+encode(window))
}

// StartTurn starts or queues a turn.
func (c *Client) StartTurn(ctx context.Context, id thread.ID, prompt thread.Prompt) (thread.Started, error) {
	return post[thread.Started](ctx, c, threadPath(id)+"/turns", prompt)
}

// Compact starts a turn that replaces the model's history with a summary.
func (c *Client) Compact(ctx context.Context, id thread.ID, compact thread.Compact) (thread.Started, error) {
	return post[thread.Started](ctx, c, threadPath(id)+"/compact", compact)
}

// WaitTurn returns a turn once it has settled or needs someone, or as it stands
// after wait, which may be 0. A turn at a limit needs someone: see [thread.Turn.Limit].
// One that waits for a provider, a timer, a signal or a job does not.
func (c *Client) WaitTurn(ctx context.Context, id thread.ID, turn thread.TurnID, wait time.Duration,
) (thread.Turn, error) {
	for deadline := time.Now().Add(wait); ; {
		asked := time.Now()
		part := min(max(deadline.Sub(asked), 0), longPoll).Round(time.Millisecond)
		var got thread.Turn
		path := fmt.Sprintf("%s?wait=%.3f", turnPath(id, turn), part.Seconds())
		header, err := c.call(ctx, request{method: http.MethodGet, path: path}, &got)
		if err != nil || got.Status.Settled() || !time.Now().Before(deadline) {
			return got, err
		}
		// A daemon that is stopping says when to ask again. Any other early answer means that someone is needed.
		if again := pause.RetryAfter(header); again > 0 {
			pause.For(ctx, min(again, maxDelay))
		} else if time.Since(asked) < part {
			return got, nil
		}
	}
}

// Steer adds a message to an active turn. The model reads it at its next call.
func (c *Client) Steer(ctx context.Context, id thread.ID, turn thread.TurnID, steer thread.Steer) (thread.Turn, error) {
	return post[thread.Turn](ctx, c, turnPath(id, turn)+"/steer", steer)
}

// Interrupt orders a turn and its children to end as interrupted. It returns
// once the order is durable, which may be before they have stopped.
func (c *Client) Interrupt(ctx context.Context, id thread.ID, turn thread.TurnID) (thread.Turn, error) {
	return post[thread.Turn](ctx, c, turnPath(id, turn)+"/interrupt", struct{}{})
}

// Cancel is like [Client.Interrupt], and the turn ends as canceled.
func (c *Client) Cancel(ctx context.Context, id thread.ID, turn thread.TurnID) (thread.Turn, error) {
	return post[thread.Turn](ctx, c, turnPath(id, turn)+"/cancel", struct{}{})
}

// Request returns a request of the inbox, or says how it has ended.
func (c *Client) Request(ctx context.Context, id thread.RequestID) (thread.RequestState, error) {
	return get[thread.RequestState](ctx, c, "/v1/requests/"+escape(id))
}

// Decide allows or denies a tool call.
func (c *Client) Decide(ctx context.Context, id thread.RequestID, answer thread.ApprovalAnswer,
) (thread.ApprovalReceipt, error) {
	return post[thread.ApprovalReceipt](ctx, c, "/v1/approvals/"+escape(id), answer)
}

// Answer answers the questions that a thread, or a child under that root, asks.
func (c *Client) Answer(ctx context.Context, in thread.ID, id thread.RequestID, answer thread.FormAnswer,
) (thread.FormReceipt, error) {
	return post[thread.FormReceipt](ctx, c, "/v1/user-input/"+escape(in)+"/"+escape(id), answer)
}

// ResolveCall gives the result of a call to one of a thread's client tools.
func (c *Client) ResolveCall(ctx context.Context, id thread.ID, turn thread.TurnID, call thread.CallID,
	result thread.ClientResult,
) (thread.ClientReceipt, error) {
	return post[thread.ClientReceipt](ctx, c, turnPath(id, turn)+"/tool-calls/"+escape(call)+"/result", result)
}

// Info says what is serving.
type Info struct {
	Service string `json:"service"`
	Version string `json:"version"`
}

// WorkspaceStatus is the state of a workspace's git repository.
type WorkspaceStatus struct {
	Workspace string `json:"workspace"`
	GitRepo   bool   `json:"git_repo"`
	Branch    string `json:"branch,omitempty"`
	Head      string `json:"head,omitempty"`
	Dirty     bool   `json:"dirty"`
	Staged    int    `json:"staged"`
	Unstaged  int    `json:"unstaged"`
	Untracked int    `json:"untracked"`
}

// Info describes the daemon.
func (c *Client) Info(ctx context.Context) (Info, error) {
	return get[Info](ctx, c, "/v1/runtime/info")
}

// Health returns the cause if the daemon cannot serve.
func (c *Client) Health(ctx context.Context) error {
	_, err := get[struct{}](ctx, c, "/health")
	return err
}

// WorkspaceStatus describes the daemon's default workspace.
func (c *Client) WorkspaceStatus(ctx context.Context) (WorkspaceStatus, error) {
	return get[WorkspaceStatus](ctx, c, "/v1/workspace/status")
}

// Providers lists the model providers and the external agents.
func (c *Client) Providers(ctx context.Context) (thread.Providers, error) {
	return get[thread.Providers](ctx, c, "/v1/providers")
}

// Reload makes the daemon read its config again. If it fails, nothing has changed.
func (c *Client) Reload(ctx context.Context) (thread.Reloaded, error) {
	return post[thread.Reloaded](ctx, c, "/v1/config/reload", struct{}{})
}

// Usage sums the tokens and the cost of the model calls that a query picks.
func (c *Client) Usage(ctx context.Context, query thread.UsageQuery) (thread.UsageReport, error) {
	return get[thread.UsageReport](ctx, c, "/v1/usage"+encode(query))
}

// URL is where the daemon was last found. Its console is there too.
func (c *Client) URL() string { return c.endpoint.Load().URL }

// NewLoginLink makes a short-lived code with which one browser can log in.
func (c *Client) NewLoginLink(ctx context.Context) (thread.LoginLink, error) {
	return post[thread.LoginLink](ctx, c, "/v1/login-links", struct{}{})
}

// Logins lists the browsers that are logged in, last used first.
func (c *Client) Logins(ctx context.Context) ([]thread.Login, error) {
	return get[[]thread.Login](ctx, c, "/v1/logins")
}

// RevokeLogin ends a login and its event streams.
func (c *Client) RevokeLogin(ctx context.Context, id thread.LoginID) error {
	return c.remove(ctx, "/v1/logins/"+escape(id))
}

// RevokeLogins ends every login, and every link that is still unused.
func (c *Client) RevokeLogins(ctx context.Context) error {
	return c.remove(ctx, "/v1/logins")
}
