// Package desk is the part of a chat that works on the person's own machine, with their own rights: the
// files that they mention, the commands that they run, and the history of what they have sent.
package desk

import (
	"os"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Desk is safe for concurrent use.
type Desk struct {
	// Here is the directory in which the chat was started, and Env its environment.
	Here string
	Env  []string
	// Data keeps the history. It is empty if there is no such directory.
	Data datadir.Dir
	// Rules are those of the config.
	Rules []thread.Rule
}

// root is a thread's workspace, unless that is on another machine.
func (d Desk) root(th thread.Thread) string {
	if info, err := os.Stat(th.Workspace); err == nil && info.IsDir() {
		return fspath.Real(th.Workspace)
	}
	return fspath.Real(d.Here)
}

// redact takes out the secrets of the environment, and what looks like one. The daemon takes a
// prompt as it is, since a person has written it.
func (d Desk) redact(s string) string {
	secrets := slices.Concat(text.SecretValues(d.Env...), text.SecretsIn(s))
	if token, err := d.Data.Token(); d.Data != "" && err == nil {
		secrets = append(secrets, token)
	}
	return text.Redacted(text.NewRedactor().With(secrets...), s)
}
