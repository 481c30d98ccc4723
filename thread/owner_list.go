package thread

import "time"

// OwnerSummary is an owner as the list of them shows it.
type OwnerSummary struct {
	// ID is the operator's name for the owner.
	ID OwnerID `json:"id"`
	// Threads counts the owner's threads, without child agents.
	Threads int64 `json:"threads"`
	// LastActiveAt is when the latest of them changed.
	LastActiveAt time.Time `json:"last_active_at"`
	// Erasing says that the owner's erasure has begun.
	Erasing bool `json:"erasing,omitempty"`
}
