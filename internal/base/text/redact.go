package text

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"
)

const redacted = "[redacted]"

const (
	// minSecretLen spares placeholder keys such as "lm-studio", whose removal
	// would only damage ordinary text.
	minSecretLen = 12
	// minEagerLen spares only those whose removal would shred it.
	minEagerLen = 4
	minMixedLen = 6
)

// Redactor removes known secrets from text. Its copies share them. The zero
// value removes nothing.
type Redactor struct {
	set   *atomic.Pointer[secretSet]
	least int
	// own adds to the shared secrets, for a Redactor made by [Redactor.With].
	own *secretSet
}

type secretSet struct {
	secrets []string
	// begins marks the bytes that a secret starts with.
	begins [256]bool
}

var (
	noSecrets   secretSet
	jsonEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`)
)

// NewRedactor returns a Redactor for the given keys and tokens.
func NewRedactor(secrets ...string) Redactor { return newRedactor(minSecretLen, secrets) }

// NewEagerRedactor also removes short secrets. It is for error messages, where
// a word that is lost by mistake does little harm.
func NewEagerRedactor(secrets ...string) Redactor { return newRedactor(minEagerLen, secrets) }

func newRedactor(least int, secrets []string) Redactor {
	r := Redactor{set: new(atomic.Pointer[secretSet]), least: least}
	r.set.Store(new(secretSet))
	r.Add(secrets...)
	return r
}

// Add covers more secrets, also as a URL or JSON spells them.
func (r Redactor) Add(secrets ...string) {
	r.change(func(set *secretSet) *secretSet {
		return set.with(secrets, func(secret string) bool { return len(secret) >= r.least })
	})
}

// Remove takes back secrets that open nothing any more.
func (r Redactor) Remove(secrets ...string) {
	gone := noSecrets.with(secrets, func(secret string) bool { return secret != "" }).secrets
	r.change(func(set *secretSet) *secretSet {
		isGone := func(form string) bool { return slices.Contains(gone, form) }
		return &secretSet{slices.DeleteFunc(slices.Clone(set.secrets), isGone), set.begins}
	})
}

// change tries again only if another change has come first.
func (r Redactor) change(next func(*secretSet) *secretSet) {
	for old := r.set.Load(); !r.set.CompareAndSwap(old, next(old)); {
		old = r.set.Load()
	}
}

// With returns a Redactor that also removes one caller's secrets, and leaves r as it
// is. People choose short passwords, so those count too if they are no plain word or number.
func (r Redactor) With(secrets ...string) Redactor {
	if len(secrets) == 0 {
		return r
	}
	if r.set == nil {
		r = NewRedactor()
	}
	r.own = cmp.Or(r.own, new(secretSet)).with(secrets, func(secret string) bool {
		mixed := strings.ContainsFunc(secret, unicode.IsLetter) && strings.ContainsFunc(secret, unicode.IsDigit)
		return len(secret) >= r.least || mixed && len(secret) >= minMixedLen
	})
	return r
}

// isPlaceholder recognizes what servers that take any key tell their users to send.
// Such a text is in many a file, where it is no secret.
func isPlaceholder(key string) bool {
	key = strings.TrimPrefix(strings.ReplaceAll(strings.ToLower(key), "_", "-"), "sk-")
	return slices.Contains([]string{
		"no-key-required", "no-key-needed", "not-required", "not-needed", "not-a-real-key", "dummy-api-key",
		"placeholder", "your-api-key", "your-api-key-here", "your-key-here",
	}, key)
}

func (set *secretSet) with(secrets []string, counts func(string) bool) *secretSet {
	next := *set
	next.secrets = slices.Clone(next.secrets)
	for _, secret := range secrets {
		quoted := jsonEscapes.Replace(secret)
		for _, form := range []string{secret, url.QueryEscape(secret), quoted, strings.ReplaceAll(quoted, "/", `\/`)} {
			if counts(secret) && !isPlaceholder(secret) && !slices.Contains(next.secrets, form) {
				next.secrets, next.begins[form[0]] = append(next.secrets, form), true
			}
		}
	}
	// Longest first, since one secret may begin with another.
	slices.SortFunc(next.secrets, func(a, b string) int { return len(b) - len(a) })
	return &next
}

// Redact returns s without the secrets.
func (r Redactor) Redact(s string) string {
	ready, _ := r.scan(s, false)
	return ready
}

// Holds reports whether s has a secret.
func (r Redactor) Holds(s string) bool { return r.Redact(s) != s }

// Split redacts part of a stream. It holds back an ending that could be the
// start of a secret, which the caller puts in front of the next part, or passes
// to [Redactor.Redact] if there is none. Where the parts were cut makes no
// difference to the result.
func (r Redactor) Split(s string) (ready, held string) { return r.scan(s, true) }

func (r Redactor) scan(s string, more bool) (ready, held string) {
	if r.set == nil {
		return s, ""
	}
	set, own := r.set.Load(), cmp.Or(r.own, &noSecrets)
	var out strings.Builder
	from, i := 0, 0
	for ; i < len(s); i++ {
		if !set.begins[s[i]] && !own.begins[s[i]] {
			continue
		}
		n := max(set.match(s[i:], more), own.match(s[i:], more))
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
func (set *secretSet) match(s string, more bool) int {
	for _, secret := range set.secrets {
		if strings.HasPrefix(s, secret) || more && strings.HasPrefix(secret, s) {
			return len(secret)
		}
	}
	return 0
}
