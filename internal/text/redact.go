package text

import (
	"slices"
	"strings"
)

const redacted = "[redacted]"

// minSecretLen spares placeholder keys such as "lm-studio", whose removal
// would only damage ordinary text.
const minSecretLen = 12

// Redactor removes known secrets from text. The zero value removes nothing.
type Redactor struct{ secrets []string }

// NewRedactor returns a Redactor for the given keys and tokens.
func NewRedactor(secrets ...string) Redactor {
	kept := slices.DeleteFunc(slices.Clone(secrets), func(s string) bool { return len(s) < minSecretLen })
	// Longest first, since one secret may hold another.
	slices.SortFunc(kept, func(a, b string) int { return len(b) - len(a) })
	return Redactor{kept}
}

// Redact returns s without the secrets.
func (r Redactor) Redact(s string) string {
	for _, secret := range r.secrets {
		s = strings.ReplaceAll(s, secret, redacted)
	}
	return s
}

// Split redacts part of a stream. It holds back an ending that could be the
// start of a secret, which the caller puts in front of the next part.
func (r Redactor) Split(s string) (ready, held string) {
	s = r.Redact(s)
	cut := len(s)
	for _, secret := range r.secrets {
		for i := max(0, len(s)-len(secret)+1); i < cut; i++ {
			if strings.HasPrefix(secret, s[i:]) {
				cut = i
			}
		}
	}
	return s[:cut], s[cut:]
}
