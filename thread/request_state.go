package thread

// RequestState is a request that is, or was, in the inbox.
type RequestState struct {
	Request
	// Pending is the inbox's entry, for as long as it waits.
	Pending *InboxEntry `json:"pending,omitempty"`
	// Decision is that on an approval which has ended. One that nobody answered is denied.
	Decision Decision `json:"decision,omitempty"`
	Closure
}
