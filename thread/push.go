package thread

import "time"

// PushEvent is a reason to notify a browser.
type PushEvent string

// The reasons. The last two are about the turns of root threads. One that somebody stopped is neither.
const (
	PushNeedsYou  PushEvent = "needs_you"
	PushCompleted PushEvent = "completed"
	PushFailed    PushEvent = "failed"
)

// PushKeys are those with which a browser decrypts its notices, in base64url.
type PushKeys struct {
	// P256DH is its public key.
	P256DH string `json:"p256dh"`
	// Auth is its secret.
	Auth string `json:"auth"`
}

// PushChoice says which notices a browser gets, and what is in them.
type PushChoice struct {
	// Events are by default all.
	Events []PushEvent `json:"events"`
	// Details adds the thread's title, and what is asked or answered.
	Details bool `json:"details"`
}

// PushDraft is a browser's PushSubscription as JSON, with a choice.
type PushDraft struct {
	// Endpoint is the HTTPS URL at the browser's push service.
	Endpoint string `json:"endpoint"`
	// Keys are the browser's.
	Keys PushKeys `json:"keys"`
	// ExpirationTime is ignored, since the push service says when a subscription has ended.
	ExpirationTime *float64 `json:"expirationTime,omitempty"` //nolint:tagliatelle // It is the browser's name.
	PushChoice
}

// PushSubscription describes a login's subscription, without its secrets.
type PushSubscription struct {
	// LoginID is the login that it ends with.
	LoginID LoginID `json:"login_id"`
	// Service is the host of its endpoint.
	Service string `json:"service"`
	PushChoice
	// SavedAt is when it was last made or changed.
	SavedAt time.Time `json:"saved_at"`
}

// PushKey is what a browser needs to subscribe.
type PushKey struct {
	// Key is the daemon's public VAPID key in base64url: the applicationServerKey.
	Key string `json:"key"`
}

// PushTrial says what became of a test notice.
type PushTrial struct {
	// Accepted says that the push service took it.
	Accepted bool `json:"accepted"`
	// Problem says why not.
	Problem string `json:"problem,omitempty"`
}
