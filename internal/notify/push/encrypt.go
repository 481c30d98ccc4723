package push

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// maxMessage is the most that every push service takes. A header, a delimiter and a tag leave maxPlain of it.
	maxMessage = 4096
	maxPlain   = maxMessage - 86 - 1 - 16
	secretSize = 16
)

var base64url = base64.RawURLEncoding

// recipient is a browser, as RFC 8291 encrypts for it.
type recipient struct {
	public *ecdh.PublicKey
	auth   []byte
}

func recipientOf(keys thread.PushKeys) (r recipient, _ error) {
	point, err := base64url.DecodeString(strings.TrimRight(keys.P256DH, "="))
	if err == nil {
		r.public, err = ecdh.P256().NewPublicKey(point)
	}
	if err != nil {
		return r, errors.New("keys.p256dh is not a public key of P-256 in base64url")
	}
	r.auth, err = base64url.DecodeString(strings.TrimRight(keys.Auth, "="))
	if err != nil || len(r.auth) != secretSize {
		return r, fmt.Errorf("keys.auth is not %d bytes in base64url", secretSize)
	}
	return r, nil
}

func (r recipient) encrypt(plain []byte) ([]byte, error) {
	own, err := ecdh.P256().GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	salt := make([]byte, secretSize)
	rand.Read(salt)
	return r.encryptWith(own, salt, plain)
}

// encryptWith makes a message of one record. Neither own nor salt may be used again.
func (r recipient) encryptWith(own *ecdh.PrivateKey, salt, plain []byte) ([]byte, error) {
	if len(plain) > maxPlain {
		return nil, fmt.Errorf("a notice of %d bytes is over the limit of %d", len(plain), maxPlain)
	}
	shared, err := own.ECDH(r.public)
	derive := func(secret, salt []byte, info string, size int) (key []byte) {
		if err == nil {
			key, err = hkdf.Key(sha256.New, secret, salt, info, size)
		}
		return key
	}
	sender := own.PublicKey().Bytes()
	material := derive(shared, r.auth, "WebPush: info\x00"+string(r.public.Bytes())+string(sender), sha256.Size)
	key := derive(material, salt, "Content-Encoding: aes128gcm\x00", 16)
	nonce := derive(material, salt, "Content-Encoding: nonce\x00", 12)
	if err != nil {
		return nil, err
	}
	block, _ := aes.NewCipher(key) // Only a key of another size fails.
	aead, err := cipher.NewGCM(block)
	if err != nil {
		return nil, err
	}
	const lastRecord = 2
	header := slices.Concat(salt, binary.BigEndian.AppendUint32(nil, maxMessage), []byte{byte(len(sender))}, sender)
	return aead.Seal(header, nonce, slices.Concat(plain, []byte{lastRecord}), nil), nil
}
