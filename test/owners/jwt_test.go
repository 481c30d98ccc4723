package owners_test

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

// issuer is a product's login service.
type issuer struct {
	*httptest.Server
	clock   calendar
	key     atomic.Pointer[jose.JSONWebKey]
	away    atomic.Bool
	fetches atomic.Int64
}

func newSigningKey(id string) *jose.JSONWebKey {
	return &jose.JSONWebKey{KeyID: id, Key: must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
}

// newIssuer also starts a daemon that trusts it.
func newIssuer(t *testing.T, settings string) (*issuer, *rig) {
	i := new(issuer)
	i.key.Store(newSigningKey("first"))
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case i.away.Load(), r.URL.Path != "/keys" && strings.Contains(settings, "jwks_url"):
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/.well-known/openid-configuration":
			fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s/keys"}`, r.Host)
		default:
			i.fetches.Add(1)
			fmt.Fprintf(w, `{"keys":[{"kty":"of the future"},%s]}`, harness.JSON(i.key.Load().Public()))
		}
	}))
	t.Cleanup(i.Close)
	entry := fmt.Sprintf("[jwt.shop]\nissuer = %q\naudience = \"chat\"", i.URL)
	site := harness.NewSite(t, obedient, shop, entry, strings.ReplaceAll(settings, "ISSUER", i.URL))
	return i, &rig{site.Serve(i.clock.tell), t, site}
}

// claims lays some over those of a good token. A null takes one out.
func (i *issuer) claims(changes string) []byte {
	all := map[string]any{"iss": i.URL, "aud": "chat", "sub": "alice", "exp": i.clock.now().Add(time.Hour).Unix()}
	decoder := json.NewDecoder(strings.NewReader(changes))
	decoder.UseNumber()
	must.Get(0, decoder.Decode(&all))
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return must.Get(json.Marshal(all))
}

func signed(algorithm jose.SignatureAlgorithm, key any, claims []byte) string {
	signer := must.Get(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil))
	return must.Get(must.Get(signer.Sign(claims)).CompactSerialize())
}

func (i *issuer) token(changes string) string {
	key := i.key.Load()
	return signed(cmp.Or(jose.SignatureAlgorithm(key.Algorithm), jose.ES256), key, i.claims(changes))
}

func TestABadJWTGetsTheSame401AsAnyOtherToken(t *testing.T) {
	i, r := newIssuer(t, "")
	equal(t, i.fetches.Load(), 0)
	good, encode := i.token(`{"aud":["other","chat"]}`), base64.RawURLEncoding.EncodeToString
	equal(t, standing(r.With(good), "me").Owner, "alice")
	equal(t, standing(r.With(i.token(`{"sub":42}`)), "me").Owner, "42")
	public := must.Get(x509.MarshalPKIXPublicKey(i.key.Load().Public().Key))
	parts, usual := strings.Split(good, "."), r.With("hft_wrong").Get("/v1/threads")
	usual.Refused(http.StatusUnauthorized, "")
	for name, token := range map[string]string{
		"expired":        i.token(fmt.Sprintf(`{"exp":%d}`, i.clock.now().Unix())),
		"endless":        i.token(`{"exp":null}`),
		"early":          i.token(fmt.Sprintf(`{"nbf":%d}`, i.clock.now().Unix()+120)),
		"wrong issuer":   i.token(`{"iss":"` + i.URL + `/other"}`),
		"wrong audience": i.token(`{"aud":"chatter"}`),
		"no audience":    i.token(`{"aud":null,"AUD":"chat"}`),
		"no owner":       i.token(`{"sub":null}`),
		"long owner":     i.token(`{"sub":"` + strings.Repeat("a", 201) + `"}`),
		"alg none":       encode([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		"HMAC":           signed(jose.HS256, jose.JSONWebKey{KeyID: "first", Key: public}, i.claims(`{}`)),
		"another key":    signed(jose.ES256, newSigningKey("first"), i.claims(`{}`)),
		"other claims":   parts[0] + "." + encode(i.claims(`{"sub":"bob"}`)) + "." + parts[2],
		"no JWT":         "a.b.c",
	} {
		if answer := r.With(token).Get("/v1/threads"); answer.Body != usual.Body {
			t.Errorf("%s: got %d %s", name, answer.Status, answer.Body)
		}
	}
	has(t, r.Log.String(), true, "a JWT was refused")

	stream := r.With(good).Open("/v1/events")
	i.clock.pass(time.Hour)
	if e, err := stream.Read(); err == nil {
		t.Fatalf("the stream went on with %v", e)
	}
}

func TestClaimsGiveOnlyWhatTheConfigLists(t *testing.T) {
	i, r := newIssuer(t, `jwks_url = "ISSUER/keys"
owner_claim = "https://shop.example/org"
owner_prefix = "org:"
profile_claim = "app.plan"
profiles = { paid = "shop" }
role_claim = "roles"
roles = { manager = "approver", member = "user" }
staff = { support = "viewer" }`)
	i.key.Store(&jose.JSONWebKey{KeyID: "rsa", Algorithm: "RS256", Key: must.Get(rsa.GenerateKey(rand.Reader, 2048))})
	with := func(claims string) *harness.Client {
		return r.With(i.token(`{"https://shop.example/org":9007199254740993,` + claims + `}`))
	}
	r.NewThread(`{"owner":"bob"}`)
	member := with(`"roles":["operator","viewer","member"],"all_owners":true,"app":{"plan":"paid"}`)
	made := member.Snapshot(member.NewThread("")).Thread
	equal(t, string(made.Owner)+" "+made.Profile, "org:9007199254740993 shop")
	equal(t, len(list[thread.Thread](member, "/v1/threads")), 1)
	member.Get("/v1/tokens").Refused(http.StatusForbidden, "")
	equal(t, standing(with(`"roles":"member","app":{"plan":"shop"}`), "me").Profile, "default")
	with(`"roles":["member","manager"]`).Post("/v1/threads", "").Refused(http.StatusForbidden, "")
	equal(t, len(list[thread.Thread](with(`"roles":["support"]`), "/v1/threads")), 2)
	for _, roles := range []string{`"operator"`, `"user"`, `null`, `{"support":true}`, `"Support"`} {
		with(`"roles":`+roles).Get("/v1/threads").Refused(http.StatusUnauthorized, "")
	}
	r.With(i.token(`{"roles":"manager"}`)).Get("/v1/threads").Refused(http.StatusUnauthorized, "")

	// No token from before an erasure brings its owner back.
	fresh := func() *harness.Client { return with(fmt.Sprint(`"roles":"member","iat":`, i.clock.now().Unix())) }
	earlier := fresh()
	earlier.NewThread("")
	r.remove("/v1/owners/" + string(made.Owner))
	i.clock.pass(time.Second)
	for _, c := range []*harness.Client{earlier, member} {
		c.Post("/v1/threads", "").Refused(http.StatusUnauthorized, "")
	}
	fresh().NewThread("")
}

func TestAnIssuersKeysAreCachedRotatedAndNeverFlooded(t *testing.T) {
	i, r := newIssuer(t, "")
	status := func(token string) int { return r.With(token).Get("/v1/inbox").Status }
	old := i.token(`{}`)
	i.away.Store(true)
	equal(t, status(old), http.StatusServiceUnavailable)
	i.away.Store(false)
	i.clock.pass(10 * time.Second)
	equal(t, status(old), http.StatusOK)
	i.clock.pass(10 * time.Second)
	for n := range 20 {
		equal(t, status(signed(jose.ES256, newSigningKey(fmt.Sprint(n)), i.claims(`{}`))), http.StatusUnauthorized)
	}
	equal(t, i.fetches.Load(), 2)

	i.key.Store(newSigningKey("second"))
	i.clock.pass(10 * time.Second)
	equal(t, status(i.token(`{}`)), http.StatusOK)
	equal(t, status(old), http.StatusUnauthorized)

	// A key that is withdrawn stops working though no new one is ever seen, and an outage locks nobody out.
	withdrawn := i.token(`{}`)
	i.key.Store(newSigningKey("third"))
	i.clock.pass(11 * time.Minute)
	equal(t, status(withdrawn), http.StatusUnauthorized)
	i.away.Store(true)
	i.clock.pass(2 * time.Hour)
	equal(t, status(i.token(`{}`)), http.StatusOK)
}
