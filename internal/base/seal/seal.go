// Package seal encrypts small secrets for storage, each bound to where it belongs.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
)

// MinSecretBytes is the least that a ring's secret may have. Nothing stretches it, so it must be random.
const MinSecretBytes = 32

// Ring seals with its first key, and opens with any. An empty one opens nothing.
type Ring []cipher.AEAD

// With returns the ring with one more key.
func (r Ring) With(secret string) (Ring, error) {
	if len(secret) < MinSecretBytes {
		return nil, fmt.Errorf("it needs at least %d random characters", MinSecretBytes)
	}
	key, err := hkdf.Key(sha256.New, []byte(secret), nil, "holdfast seal 1", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return append(r, aead), err
}

// Seal returns text that only [Ring.Open] can read, and only when given the same names. The ring must have a key.
func (r Ring) Seal(plain string, names ...string) string {
	return base64.RawStdEncoding.EncodeToString(r[0].Seal(nil, nil, []byte(plain), bond(names)))
}

// Open reports whether any key could open it.
func (r Ring) Open(sealed string, names ...string) (plain string, ok bool) {
	data, _ := base64.RawStdEncoding.DecodeString(sealed) // No key opens what is left of damaged text.
	for _, key := range r {
		if opened, err := key.Open(nil, nil, data, bond(names)); err == nil {
			return string(opened), true
		}
	}
	return "", false
}

// bond quotes the names, so that no two lists of them give the same bytes.
func bond(names []string) []byte { return fmt.Appendf(nil, "%+q", names) }
