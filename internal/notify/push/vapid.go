package push

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/seal"
)

// A push service takes a signature that ends within a day, and Apple's wants each to be used for an hour or more.
const signatureLife, signatureUse = 12 * time.Hour, 6 * time.Hour

// identity is the key by which push services know this daemon (RFC 8292). The zero one is none.
type identity struct {
	private *ecdsa.PrivateKey
	public  string
}

// Keys seal the VAPID key. It is bound to the operator's token, so a new token ends the subscriptions along with
// the logins. With no ring, the token alone seals it.
type Keys struct {
	Ring  seal.Ring
	Token string
}

func (k Keys) ring() seal.Ring {
	ring, _ := slices.Clip(k.Ring).With("the seal of the VAPID key, by the token " + k.Token) // It is long enough.
	return ring
}

func (k Keys) seal(id identity) (string, error) {
	raw, err := id.private.Bytes()
	return k.ring().Seal(string(raw), "vapid", k.Token), err
}

// identity returns the stored one, and how it is stored. It gives none for one that cannot be opened.
func (s *Sender) identity(ctx context.Context) (_ identity, sealed string, _ error) {
	sealed, err := s.logins.SealedKey(ctx)
	raw, opened := s.Keys.ring().Open(sealed, "vapid", s.Keys.Token)
	if !opened {
		return identity{}, sealed, err
	}
	private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), []byte(raw))
	if err != nil {
		return identity{}, sealed, err
	}
	public, err := private.PublicKey.Bytes()
	return identity{private, base64url.EncodeToString(public)}, sealed, err
}

func (s *Sender) keep(ctx context.Context, id identity, old string) error {
	sealed, err := s.Keys.seal(id)
	if err != nil {
		return err
	}
	return s.logins.SwapKey(ctx, old, sealed)
}

// reseal moves the key to the ring's newest, so that it outlasts the older ones.
func (s *Sender) reseal(ctx context.Context) error {
	id, sealed, err := s.identity(ctx)
	if id.private == nil || len(s.Keys.Ring) == 0 {
		return err
	}
	return s.keep(ctx, id, sealed)
}

// PublicKey returns the key that browsers subscribe with. The first call on any node makes it.
func (s *Sender) PublicKey(ctx context.Context) (string, error) {
	id, sealed, err := s.identity(ctx)
	if err != nil || id.private != nil {
		return id.public, err
	}
	if id.private, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err == nil {
		err = s.keep(ctx, id, sealed)
	}
	if err != nil {
		return "", err
	}
	if id, _, err = s.identity(ctx); err == nil && id.private == nil {
		err = errors.New("another node has sealed the VAPID key under another token or encryption key")
	}
	return id.public, err
}

type signature struct {
	header string
	madeAt time.Time
}

// authorization returns the header of that name for an endpoint.
func (s *Sender) authorization(id identity, endpoint *url.URL) (string, error) {
	origin := "https://" + strings.ToLower(strings.TrimSuffix(endpoint.Host, ":443"))
	// Without its monotonic reading, a time also counts a laptop's sleep.
	now := time.Now().Round(0)
	if last, found := s.signatures.Get(id.public + origin); found && now.Sub(last.madeAt).Abs() < signatureUse {
		return last.header, nil
	}
	claims := rawjson.Of(struct {
		Audience string `json:"aud"`
		Expires  int64  `json:"exp"`
		Subject  string `json:"sub"`
	}{origin, now.Add(signatureLife).Unix(), s.cfg.Contact})
	token := base64url.EncodeToString([]byte(`{"typ":"JWT","alg":"ES256"}`)) + "." + base64url.EncodeToString(claims)
	sum := sha256.Sum256([]byte(token))
	r, t, err := ecdsa.Sign(rand.Reader, id.private, sum[:])
	if err != nil {
		return "", err
	}
	pair := append(r.FillBytes(make([]byte, 32)), t.FillBytes(make([]byte, 32))...)
	header := "vapid t=" + token + "." + base64url.EncodeToString(pair) + ", k=" + id.public
	s.signatures.Add(id.public+origin, signature{header, now})
	return header, nil
}
