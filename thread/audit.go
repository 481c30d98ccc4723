package thread

import (
	"encoding/json"
	"time"
)

// AuditID names an entry of the audit log.
type AuditID string

// AuditAction says what an entry of the audit log records.
type AuditAction string

// The actions.
const (
	AuditAllowed         AuditAction = "approval.allowed"
	AuditDenied          AuditAction = "approval.denied"
	AuditCallDenied      AuditAction = "call.denied"
	AuditThreadAuthority AuditAction = "thread.authority"
	AuditTurnAuthority   AuditAction = "turn.authority"
	AuditBudgetChanged   AuditAction = "turn.budget"
	AuditThreadImported  AuditAction = "thread.imported"
	AuditThreadDeleted   AuditAction = "thread.deleted"
	AuditScheduleSaved   AuditAction = "schedule.saved"
	AuditScheduleDeleted AuditAction = "schedule.deleted"
	AuditTrustGranted    AuditAction = "trust.granted"
	AuditTrustRevoked    AuditAction = "trust.revoked"
	AuditTokenMinted     AuditAction = "token.minted"
	AuditTokenRevoked    AuditAction = "token.revoked"
	AuditLoginInvited    AuditAction = "login.invited"
	AuditLoginCreated    AuditAction = "login.created"
	AuditLoginRevoked    AuditAction = "login.revoked"
	AuditKeySet          AuditAction = "key.set"
	AuditKeyRemoved      AuditAction = "key.removed"
	AuditOwnerErased     AuditAction = "owner.erased"
)

// AuditActions lists them all.
func AuditActions() []AuditAction {
	return []AuditAction{
		AuditAllowed, AuditDenied, AuditCallDenied, AuditThreadAuthority, AuditTurnAuthority, AuditBudgetChanged,
		AuditThreadImported, AuditThreadDeleted, AuditScheduleSaved, AuditScheduleDeleted, AuditTrustGranted,
		AuditTrustRevoked, AuditTokenMinted, AuditTokenRevoked, AuditLoginInvited, AuditLoginCreated, AuditLoginRevoked,
		AuditKeySet, AuditKeyRemoved, AuditOwnerErased,
	}
}

// AuditCause says what led to an action that nobody asked for by name.
type AuditCause string

// The causes.
const (
	CauseTimeout    AuditCause = "timeout"
	CauseAutoReview AuditCause = "auto_review"
	CauseRule       AuditCause = "rule"
	CauseHook       AuditCause = "hook"
	CauseTurnEnded  AuditCause = "turn_ended"
	CauseRemembered AuditCause = "remembered"
	CauseProfile    AuditCause = "profile"
)

// ActorRole says what kind of caller acted.
type ActorRole string

// The roles of an [Actor]. [ActorRuntime] is holdfast itself.
const (
	ActorOperator ActorRole = "operator"
	ActorUser     ActorRole = "user"
	ActorApprover ActorRole = "approver"
	ActorViewer   ActorRole = "viewer"
	ActorRuntime  ActorRole = "runtime"
)

// Actor is who did something.
type Actor struct {
	// Role is that of its token, or "runtime" for what holdfast did by itself.
	Role ActorRole `json:"role"`
	// Owner is the one that its token was for.
	Owner OwnerID `json:"owner,omitempty"`
	// Name is the one on its token.
	Name string `json:"name,omitempty"`
	// TokenID names its token, if that was minted.
	TokenID TokenID `json:"token_id,omitempty"`
	// LoginID names its login, if it was a browser.
	LoginID LoginID `json:"login_id,omitempty"`
}

// AuditEntry records one act of authority.
type AuditEntry struct {
	// ID names the entry.
	ID AuditID `json:"id"`
	// At is the time of the transaction that did it.
	At time.Time `json:"at"`
	// Actor is who did it.
	Actor Actor `json:"actor"`
	// Action is what was done.
	Action AuditAction `json:"action"`
	// Cause is set if it followed from something else.
	Cause AuditCause `json:"cause,omitempty"`
	// Owner is whose thread, token or key it was about.
	Owner OwnerID `json:"owner,omitempty"`
	// ThreadID is the root thread that it was about.
	ThreadID ID `json:"thread_id,omitempty"`
	// TurnID is the turn that it was about, which may be a child agent's.
	TurnID TurnID `json:"turn_id,omitempty"`
	// RequestID is the approval that it decided.
	RequestID RequestID `json:"request_id,omitempty"`
	// ScheduleID is the schedule that it was about.
	ScheduleID ScheduleID `json:"schedule_id,omitempty"`
	// TokenID is the token that was minted or revoked, or that a link was made under.
	TokenID TokenID `json:"token_id,omitempty"`
	// LoginID is the link or the login that was made or revoked.
	LoginID LoginID `json:"login_id,omitempty"`
	// Tool is the one that was called, unless an owner or an external agent named it.
	Tool string `json:"tool,omitempty"`
	// Edited says that the approver changed the call's input.
	Edited bool `json:"edited,omitempty"`
	// Changed names the settings that it changed.
	Changed []string `json:"changed,omitempty"`
	// Detail has all of the entry's text, and goes when its thread, schedule or owner is deleted.
	Detail *AuditDetail `json:"detail,omitempty"`
	// Erased says that it had a detail, which is gone.
	Erased bool `json:"erased,omitempty"`
}

// AuditDetail says what exactly was done.
type AuditDetail struct {
	// Description says what a call would do.
	Description string `json:"description,omitempty"`
	// Input is a call's, as the approver was shown it.
	Input json.RawMessage `json:"input,omitempty"`
	// EditedInput is what the approver allowed in its place.
	EditedInput json.RawMessage `json:"edited_input,omitempty"`
	// Needs is what the call asked to be granted.
	Needs Needs `json:"needs,omitzero"`
	// Message is the reason for a denial.
	Message string `json:"message,omitempty"`
	// Settings has the new values. Client tools lack their descriptions and schemas.
	Settings *Patch `json:"settings,omitempty"`
	// Budget has the limits that were given.
	Budget Budget `json:"budget,omitzero"`
	// Schedule is what a schedule was given.
	Schedule *SchedulePatch `json:"schedule,omitempty"`
	// Trust is what was trusted, or only the directory that no longer is.
	Trust *Trust `json:"trust,omitempty"`
	// Token is the one that was minted, without its secret.
	Token *Token `json:"token,omitempty"`
	// UserAgent is that of the browser that logged in.
	UserAgent string `json:"user_agent,omitempty"`
	// Provider is the one that an owner's key is for.
	Provider string `json:"provider,omitempty"`
}

// AuditQuery picks entries of the audit log. A field that is zero picks all.
type AuditQuery struct {
	Owner  OwnerID     `query:"owner" doc:"Only those about this owner."`
	Thread ID          `query:"thread_id" doc:"Only those about this root thread, which may have been deleted."`
	Action AuditAction `query:"action" doc:"Only this action or, given its first word, all that begin so."`
	Since  time.Time   `query:"since" doc:"Only those from this time on."`
	Until  time.Time   `query:"until" day:"end" doc:"Only those up to this time, or to the end of this date."`
	Newest bool        `query:"newest" doc:"List the newest first."`
}
