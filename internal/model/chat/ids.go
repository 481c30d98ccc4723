package chat

import (
	"crypto/rand"
	"crypto/sha256"
	"strconv"
	"strings"
)

const (
	maxIDBytes   = 40
	shortIDBytes = 9
	maxNameBytes = 64
	// maxKeptIDBytes bounds the ids that are stored as a service gave them.
	maxKeptIDBytes = 128

	alphanumerics = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// idSet holds the call ids of a conversation, as stored and as sent.
type idSet map[string]bool

// claimForWire returns the id under which a call is sent: its own if the
// service takes that, or else a hash of it.
func (s idSet) claimForWire(id string, own bool, quirks Quirks) string {
	var fits bool
	switch {
	case quirks.ShortCallIDs:
		fits = len(id) == shortIDBytes && !strings.ContainsFunc(id, notAlphanumeric)
	case own:
		// Some models expect their own punctuation back, as in functions.read:0.
		fits = storable(id) && len(id) <= maxIDBytes
	default:
		fits = plainName(id, maxIDBytes)
	}
	wireID := id
	if !fits {
		wireID = shortHash(id)
	}
	// The set's size is a salt that differs for each repeat of one id.
	for s[wireID] {
		wireID = shortHash(wireID + strconv.Itoa(len(s)))
	}
	s[id], s[wireID] = true, true
	return wireID
}

// freshID keeps the id that a service gave a new call if it can, and adds the
// result to taken.
func (s idSet) freshID(id string, taken idSet) string {
	if !storable(id) || s[id] || taken[id] {
		id = "call_" + rand.Text()
	}
	taken[id] = true
	return id
}

// storable reports whether the id is safe in a record and in a URL's path.
func storable(id string) bool {
	return id != "" && len(id) <= maxKeptIDBytes && !notAlphanumeric(rune(id[0])) &&
		!strings.ContainsFunc(id, func(r rune) bool { return notPlain(r) && r != '.' && r != ':' })
}

// wireName maps a tool's name to one that every service takes. The hash keeps
// apart names that differ only in what was replaced.
func wireName(name string) string {
	if plainName(name, maxNameBytes) {
		return name
	}
	stem := strings.Map(func(r rune) rune {
		if notPlain(r) {
			return '_'
		}
		return r
	}, name)
	return stem[:min(len(stem), maxNameBytes-shortIDBytes-1)] + "_" + shortHash(name)
}

func plainName(name string, limit int) bool {
	return name != "" && len(name) <= limit && !strings.ContainsFunc(name, notPlain)
}

func notPlain(r rune) bool { return notAlphanumeric(r) && r != '_' && r != '-' }

func notAlphanumeric(r rune) bool {
	return (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	for i, b := range sum[:shortIDBytes] {
		sum[i] = alphanumerics[int(b)%len(alphanumerics)]
	}
	return string(sum[:shortIDBytes])
}
