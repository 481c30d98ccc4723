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
type Redactor struct {
	secrets []string
	// begins marks the bytes that a secret starts with.
	begins *[256]bool
}

// NewRedactor returns a Redactor for the given keys and tokens.
func NewRedactor(secrets ...string) Redactor {
	kept := slices.DeleteFunc(slices.Clone(secrets), func(s string) bool { return len(s) < minSecretLen })
	// Longest first, since one secret may begin with another.
	slices.SortFunc(kept, func(a, b string) int { return len(b) - len(a) })
	r := Redactor{kept, new([256]bool)}
	for _, secret := range kept {
		r.begins[secret[0]] = true
	}
	return r
}

// Redact returns s without the secrets.
func (r Redactor) Redact(s string) string {
	ready, _ := r.scan(s, false)
	return ready
}

// Split redacts part of a stream. It holds back an ending that could be the
// start of a secret, which the caller puts in front of the next part, or passes
// to [Redactor.Redact] if there is none. Where the parts were cut makes no
// difference to the result.
func (r Redactor) Split(s string) (ready, held string) { return r.scan(s, true) }

func (r Redactor) scan(s string, more bool) (ready, held string) {
	if len(r.secrets) == 0 {
		return s, ""
	}
	var out strings.Builder
	from, i := 0, 0
	for ; i < len(s); i++ {
		if !r.begins[s[i]] {
			continue
		}
		n := r.match(s[i:], more)
		if n > len(s)-i {
			break
		}
		if n > 0 {
			out.WriteString(s[from:i])
			out.WriteString(redacted)
			from, i = i+n, i+n-1
		}
	}
	if from == 0 {
		return s[:i], s[i:]
	}
	out.WriteString(s[from:i])
	return out.String(), s[i:]
}

// match returns the length of the longest secret that s begins with or, if more
// is to come, may turn out to begin with.
func (r Redactor) match(s string, more bool) int {
	for _, secret := range r.secrets {
		if strings.HasPrefix(s, secret) || more && strings.HasPrefix(secret, s) {
			return len(secret)
		}
	}
	return 0
}
