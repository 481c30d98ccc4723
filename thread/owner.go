package thread

import "time"

// OwnerID is the operator's name for one of its customers. It is any text of up to [MaxOwnerBytes].
type OwnerID string

// TokenID names a token, and is no secret.
type TokenID string

// Limits on the names that a caller chooses.
const (
	MaxOwnerBytes    = 200
	MaxChosenIDBytes = 100
)

// DefaultProfile is that of an owner who is given no other. Unless the config says more, it has no workspace and no
// built-in tool.
const DefaultProfile = "default"

// TokenRole says what a token may do with the threads that it sees.
type TokenRole string

// The roles. A user makes threads and prompts them, an approver reads and answers approvals, and a viewer only reads.
const (
	TokenUser     TokenRole = "user"
	TokenApprover TokenRole = "approver"
	TokenViewer   TokenRole = "viewer"
)

// Access is what a token sees and may do.
type Access struct {
	// Owner is whose threads it sees.
	Owner OwnerID `json:"owner,omitempty"`
	// AllOwners, in place of Owner, makes a token for staff: an approver or a viewer of every owner's threads.
	AllOwners bool `json:"all_owners,omitempty"`
	// Profile names the config's profile that a user's threads follow.
	Profile string `json:"profile,omitempty"`
	// Role is by default that of a user.
	Role TokenRole `json:"role,omitempty"`
	// ThreadID, if set, is the only thread that it sees, with its child agents.
	ThreadID ID `json:"thread_id,omitempty"`
	// Name says who holds it, if that is not its owner.
	Name string `json:"name,omitempty"`
}

// TokenDraft asks for a token.
type TokenDraft struct {
	Access
	// ExpiresIn is its lifetime in seconds: by default an hour.
	ExpiresIn *int64 `json:"expires_in,omitempty"`
}

// Token describes a token, without its secret.
type Token struct {
	// ID is what revokes it. It is no secret.
	ID TokenID `json:"id"`
	Access
	// CreatedAt is when it was minted.
	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is when it stops working.
	ExpiresAt time.Time `json:"expires_at"`
	// LoginID is set if a browser made it. It then ends when that login is revoked.
	LoginID LoginID `json:"login_id,omitempty"`
}

// MintedToken is the only answer that has a token's secret.
type MintedToken struct {
	Token
	// Secret is what to send as the bearer token.
	Secret string `json:"token"`
}
