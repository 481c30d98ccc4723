package model

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const (
	maxMessageBytes = 2000
	// A shorter "key" is a placeholder for a local server, and removing it
	// would shred the message.
	minSecretBytes = 4
)

// Redactor lists the secrets that a service's words must not repeat.
type Redactor []string

// Clean returns text as one short, printable line without the secrets.
func (r Redactor) Clean(text string) string {
	// Longest first, in case one secret is a part of another.
	for _, secret := range slices.SortedFunc(slices.Values(r), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		if len(secret) < minSecretBytes {
			continue
		}
		for _, form := range []string{secret, url.QueryEscape(secret), strings.ReplaceAll(secret, "/", `\/`)} {
			text = strings.ReplaceAll(text, form, "[redacted]")
		}
	}
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	if len(text) > maxMessageBytes {
		text = text[:maxMessageBytes] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
