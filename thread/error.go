package thread

import (
	"errors"
	"fmt"
)

// Code names the cause of a refused call or a failed turn.
type Code string

// Codes of refused calls.
const (
	CodeInvalid        Code = "invalid_request"
	CodeUnauthorized   Code = "unauthorized"
	CodeForbidden      Code = "forbidden"
	CodeNotFound       Code = "not_found"
	CodeAlreadySettled Code = "already_settled"
	CodeBadMethod      Code = "method_not_allowed"
	CodeActiveTurn     Code = "active_turn"
	CodeTurnNotActive  Code = "turn_not_active"
	CodeConflict       Code = "conflict"
	CodeTooLarge       Code = "too_large"
	CodeKeyReused      Code = "idempotency_key_reused"
	CodeNoRoute        Code = "no_route"
	CodeLimit          Code = "limit_reached"
	CodeBusy           Code = "busy"
	CodeUnavailable    Code = "unavailable"
	CodeDamaged        Code = "damaged"
	CodeInternal       Code = "internal"
)

// CodePreconditionFailed refuses a call whose "expect" does not hold: what its caller saw has changed since.
const CodePreconditionFailed Code = "precondition_failed"

// CodeNotRestored refuses a retry whose files cannot all be put back.
const CodeNotRestored Code = "not_restored"

// Codes of turns that did not complete. [CodeNoRoute], [CodeLimit] and [CodeInternal] also
// occur there.
const (
	CodeModel          Code = "model_error"
	CodeQuota          Code = "quota_exhausted"
	CodeContextTooLong Code = "context_too_long"
	CodeNoOutput       Code = "no_output"
	CodeIncomplete     Code = "incomplete_output"
	CodeRefused        Code = "refused"
	CodeInvalidOutput  Code = "invalid_output"
	CodeNoWorkspace    Code = "no_workspace"
	CodeBudget         Code = "budget_exceeded"
	CodeCheckDenied    Code = "check_denied"
	CodeHookBlocked    Code = "hook_blocked"
	CodeRestart        Code = "process_restart"
	CodeAgent          Code = "agent_error"
	CodeOperation      Code = "operation_failed"
)

// Error is a refusal that names its cause.
type Error struct {
	// Message says what is wrong, for a person. Its words may change.
	Message string `json:"message"`
	// Status is the HTTP status that carried the error, if one did.
	Status int `json:"status"`
	// Code says what is wrong, for a program.
	Code Code `json:"code"`
	// Decision is the winning decision on an approval that is already settled.
	Decision Decision `json:"decision,omitempty"`
	// Limit is the owner's limit that has been reached.
	Limit OwnerLimit `json:"limit,omitempty"`
	// RetryAfter is the number of seconds after which that limit may allow the call.
	RetryAfter int64 `json:"retry_after,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an [Error].
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the [Error] that err wraps. It is [CodeInternal]
// for any other error, and empty for nil.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	if err == nil {
		return ""
	}
	return CodeInternal
}
