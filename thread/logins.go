package thread

import (
	"cmp"
	"time"
)

// LoginLinkDraft asks for a login link.
type LoginLinkDraft struct {
	// TokenID names the approver's or viewer's token whose access the login gets. By default it gets the caller's.
	TokenID TokenID `json:"token_id,omitempty"`
}

// Actor is the login as the audit log names it.
func (l Login) Actor() Actor {
	return Actor{
		Role: cmp.Or(ActorRole(l.Token.Role), ActorOperator), Owner: l.Token.Owner, Name: l.Token.Name,
		TokenID: l.Token.ID, LoginID: l.ID,
	}
}

// Right is a kind of thing that a caller may do with what it sees.
type Right string

// The rights. [RightAnswer] is for questions and client tools, and [RightChange] for schedules, signals, waits
// and worktrees.
const (
	RightRead       Right = "read"
	RightApprove    Right = "approve"
	RightAnswer     Right = "answer"
	RightPrompt     Right = "prompt"
	RightFork       Right = "fork"
	RightCreate     Right = "create"
	RightKeepKeys   Right = "keep_keys"
	RightChange     Right = "change"
	RightAdminister Right = "administer"
)

// Identity is who a caller is, and what it may do.
type Identity struct {
	Actor
	// ThreadID, if set, is the only thread that it sees.
	ThreadID ID `json:"thread_id,omitempty"`
	// Rights lists what it may do, in alphabetical order.
	Rights []Right `json:"rights"`
	// ExpiresAt is when its minted token stops working.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}
