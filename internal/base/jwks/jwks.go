// Package jwks verifies JWTs against the public keys that their issuers publish.
package jwks

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	josejson "github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"
	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	maxTokenBytes = 16 << 10
	maxKnown      = 4096
	// skew is how far an issuer's clock may be ahead. A token's end gets no such grace.
	skew = time.Minute
)

// algorithms has none that a public key could sign with.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512,
	jose.EdDSA,
}

// Token is a JWT that has been read. Nothing in it can be trusted until [Verifier.Verify] has passed it.
type Token struct {
	jwt.Claims
	// Payload is all its claims, as JSON.
	Payload []byte

	digest    [sha256.Size]byte
	signature *jose.JSONWebSignature
	// passed has the keys that last verified it.
	passed atomic.Pointer[edition]
}

// Verifier remembers issuers' keys, and the tokens that they have signed. It is safe for concurrent use.
type Verifier struct {
	now   func() time.Time
	sets  sync.Map
	known *lru.Cache[[sha256.Size]byte, *Token]
}

// New fetches nothing yet.
func New(now func() time.Time) *Verifier {
	known, _ := lru.New[[sha256.Size]byte, *Token](maxKnown) // Only a size of zero fails.
	return &Verifier{now: now, known: known}
}

// Read refuses what is no signed JWT.
func (v *Verifier) Read(text string) (*Token, error) {
	if len(text) > maxTokenBytes {
		return nil, fmt.Errorf("it has more than %d bytes", maxTokenBytes)
	}
	digest := sha256.Sum256([]byte(text))
	if token, found := v.known.Get(digest); found {
		return token, nil
	}
	signature, err := jose.ParseSignedCompact(text, algorithms)
	if err != nil {
		return nil, err
	}
	token := &Token{digest: digest, signature: signature, Payload: signature.UnsafePayloadWithoutVerification()}
	// Some issuers give a number as the subject, so that is left in the payload.
	claims := struct {
		*jwt.Claims
		Subject josejson.RawMessage `json:"sub"`
	}{Claims: &token.Claims}
	// Unlike the standard library, this matches names exactly, and refuses one that comes twice.
	return token, josejson.Unmarshal(token.Payload, &claims)
}

// Verify passes a token that is live, and signed by a key of the source. Its caller checks the issuer and audience.
func (v *Verifier) Verify(ctx context.Context, token *Token, source Source) error {
	now, header := v.now(), token.signature.Signatures[0].Header
	switch {
	case token.Expiry == nil:
		return errors.New("it has no exp")
	case !now.Before(token.Expiry.Time()):
		return errors.New("it has expired")
	case token.NotBefore != nil && now.Add(skew).Before(token.NotBefore.Time()):
		return errors.New("its nbf has yet to come")
	}
	fits := func(key jose.JSONWebKey) bool {
		return (header.KeyID == "" || header.KeyID == key.KeyID) &&
			(key.Algorithm == "" || key.Algorithm == header.Algorithm)
	}
	keys, found := v.sets.Load(source)
	if !found {
		keys, _ = v.sets.LoadOrStore(source, &set{source: source, current: new(edition)})
	}
	current, err := keys.(*set).edition(ctx, now, fits)
	if err != nil || token.passed.Load() == current {
		return err
	}
	for _, key := range current.keys {
		if !fits(key) {
			continue
		}
		if _, err := token.signature.Verify(key); err == nil {
			token.passed.Store(current)
			v.known.Add(token.digest, token)
			return nil
		}
	}
	return fmt.Errorf("no key of the issuer's has signed it (kid %.80q)", header.KeyID)
}
