package thread

import "time"

// Providers lists what a daemon can run a thread on.
type Providers struct {
	// Default is the id of the provider for threads that name none. It is empty
	// if there is none.
	Default string `json:"default"`
	// Providers are the model services: the built-in ones and those of the config.
	Providers []Provider `json:"providers"`
	// Agents are the external agents of the config.
	Agents []AgentInfo `json:"agents"`
}

// Provider is one model service. It never holds a URL or a key.
type Provider struct {
	// ID is what a thread's model_provider takes.
	ID string `json:"id"`
	// ProviderID is set for an entry that must be chosen by model_provider_id,
	// because its name means something else too.
	ProviderID string `json:"provider_id,omitempty"`
	// Kind is the wire: "openai-compatible", "openai-responses" or "anthropic".
	Kind string `json:"kind"`
	// DefaultModel is the model of a thread that names none. It is empty if there is none.
	DefaultModel string `json:"default_model"`
	// BillingMode says how its calls are paid for.
	BillingMode BillingMode `json:"billing_mode"`
	// Available says that a turn on this provider would be accepted. If it is
	// false, Reason says what to change.
	Available bool   `json:"available"`
	Reason    string `json:"reason,omitempty"`
	// KeyEnv names the variable that its key is read from.
	KeyEnv string `json:"key_env"`
	// Models are the known ones. The service may have others.
	Models []ModelInfo `json:"models"`
}

// ModelInfo is what is known of one model.
type ModelInfo struct {
	// ID is what a thread's model takes.
	ID string `json:"id"`
	// ContextWindow is the most tokens that it takes, if that is known.
	ContextWindow int `json:"context_window,omitempty"`
	// ReasoningEfforts are those that the model takes.
	ReasoningEfforts []Effort `json:"reasoning_efforts,omitempty"`
	// TextOnly says that it cannot see images.
	TextOnly bool `json:"text_only,omitempty"`
}

// AgentInfo is an external agent of the config.
type AgentInfo struct {
	// Name is what a thread's agent takes.
	Name string `json:"name"`
	// Available says that its program was found.
	Available bool `json:"available"`
}

// Reloaded is the answer to a reload of the config. Both lists hold top-level keys.
type Reloaded struct {
	// Applied lists the keys that changed, and hold from the next turn.
	Applied []string `json:"applied"`
	// NeedsRestart lists the keys that differ from what the daemon started with,
	// and take effect only at its next start.
	NeedsRestart []string `json:"needs_restart"`
}

// LoginID names a browser's login. It is no secret.
type LoginID string

// Login is one browser's access to the API.
type Login struct {
	// ID is what revokes it.
	ID LoginID `json:"id"`
	// UserAgent is how the browser named itself.
	UserAgent string `json:"user_agent"`
	// CreatedAt is when it logged in.
	CreatedAt time.Time `json:"created_at"`
	// UsedAt is the last use, to within an hour.
	UsedAt time.Time `json:"used_at"`
	// ExpiresAt moves on with each use.
	ExpiresAt time.Time `json:"expires_at"`
	// Token is the one whose access it has. The operator's logins have none.
	Token Token `json:"token,omitzero"`
}

// LoginLink lets one browser log in.
type LoginLink struct {
	// Code goes in the fragment of the console's URL, as #/login/CODE.
	Code string `json:"code"`
	// ExpiresAt is when the link stops working, if it has not been used.
	ExpiresAt time.Time `json:"expires_at"`
	// Address is where other machines may find a daemon that listens beyond loopback.
	Address string `json:"address,omitempty"`
}
