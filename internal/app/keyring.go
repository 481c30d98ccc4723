package app

import (
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/seal"
)

// The variables that hold what owners' keys are encrypted with. The second only decrypts, during a rotation.
const (
	EncryptionVariable         = "HOLDFAST_ENCRYPTION_KEY"
	PreviousEncryptionVariable = "HOLDFAST_ENCRYPTION_KEY_PREVIOUS"
)

// openKeyring reads those variables, and keeps their values out of all text.
func (a *App) openKeyring() (err error) {
	for i, name := range []string{EncryptionVariable, PreviousEncryptionVariable} {
		secret := strings.TrimSpace(a.getenv(name))
		if secret == "" {
			continue
		}
		if i > len(a.keyring) {
			return fmt.Errorf("%s is set, but %s is not", name, EncryptionVariable)
		}
		if a.keyring, err = a.keyring.With(secret); err != nil {
			return fmt.Errorf("%s cannot be used: %w. Make one with: openssl rand -base64 %d", name, err,
				seal.MinSecretBytes)
		}
		a.own.Add(secret)
		a.redactor.Add(secret)
	}
	return nil
}
