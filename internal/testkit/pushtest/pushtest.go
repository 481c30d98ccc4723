// Package pushtest is a push service on loopback, together with the browsers behind it. It refuses what the
// strictest real service would, and shares no code with the sender.
package pushtest

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Service is the push service.
type Service struct {
	t      testing.TB
	mux    *http.ServeMux
	server *httptest.Server
}

// New starts one.
func New(t testing.TB) *Service {
	s := &Service{t: t, mux: http.NewServeMux()}
	s.server = httptest.NewUnstartedServer(s.mux)
	s.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.server.StartTLS()
	t.Cleanup(func() {
		s.server.CloseClientConnections()
		s.server.Close()
	})
	return s
}

// Certificate writes the certificate that every service has to a directory, and returns its path for SSL_CERT_FILE.
func Certificate(dir string) string {
	server, path := httptest.NewTLSServer(nil), filepath.Join(dir, "push.pem")
	defer server.Close()
	block := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	must.Hold(os.WriteFile(path, block, 0o644) == nil, "the certificate can be written")
	return path
}

// Message is one that a browser has decrypted.
type Message struct {
	Plain                      string
	ID, Tag, Title, Body, Open string
	Header                     http.Header `json:"-"`
}

// Browser is one subscription.
type Browser struct {
	Endpoint string
	Keys     thread.PushKeys
	// Got has each message that was in order, however it was then answered.
	Got chan Message
	// Answers stand in for the next acceptances.
	Answers chan http.HandlerFunc
}

var base64url = base64.RawURLEncoding

// Subscribe makes a subscription that takes only what is signed with a VAPID key.
func (s *Service) Subscribe(key string) *Browser {
	private, auth, path := must.Get(ecdh.P256().GenerateKey(rand.Reader)), []byte(rand.Text()[:16]), "/"+rand.Text()
	b := &Browser{
		Endpoint: s.server.URL + path, Got: make(chan Message, 100), Answers: make(chan http.HandlerFunc, 100),
		Keys: thread.PushKeys{
			P256DH: base64url.EncodeToString(private.PublicKey().Bytes()), Auth: base64url.EncodeToString(auth),
		},
	}
	s.mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		plain, err := Decrypt(body, private, auth)
		m := Message{Plain: string(plain), Header: r.Header}
		if err = errors.Join(err, json.Unmarshal(plain, &m), checkHeaders(r.Header),
			checkSignature(r.Header.Get("Authorization"), key, s.server.URL)); err != nil {
			s.t.Errorf("the push service got a bad message: %v", err)
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		answer := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) }
		select {
		case answer = <-b.Answers:
		default:
		}
		b.Got <- m
		answer(w, r)
	})
	return b
}

func checkHeaders(h http.Header) error {
	ttl, _ := strconv.Atoi(h.Get("TTL"))
	_, err := base64url.DecodeString(h.Get("Topic"))
	if ttl <= 0 || err != nil || len(h.Get("Topic")) > 32 || h.Get("Content-Encoding") != "aes128gcm" ||
		!slices.Contains([]string{"very-low", "low", "normal", "high"}, h.Get("Urgency")) {
		return fmt.Errorf("its headers are %v", h)
	}
	return nil
}

func checkSignature(header, key, origin string) error {
	parts := regexp.MustCompile(`^vapid t=(\S+), ?k=(\S+)$`).FindStringSubmatch(header)
	if parts == nil || parts[2] != key {
		return fmt.Errorf("%q is not of the key %s", header, key)
	}
	public := must.Get(ecdsa.ParseUncompressedPublicKey(elliptic.P256(), must.Get(base64url.DecodeString(key))))
	token, err := jwt.ParseSigned(parts[1], []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return err
	}
	var claims jwt.Claims
	if err := token.Claims(public, &claims); err != nil {
		return err
	}
	left := time.Until(claims.Expiry.Time())
	if !claims.Audience.Contains(origin) || left <= 0 || left > 24*time.Hour ||
		!regexp.MustCompile(`^(https://|mailto:\S+@)\S+\.\S+$`).MatchString(claims.Subject) ||
		strings.Contains(claims.Subject, "localhost") {
		return fmt.Errorf("its claims are %+v", claims)
	}
	return nil
}

func mac(key []byte, parts ...[]byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(slices.Concat(parts...))
	return h.Sum(nil)
}

// Decrypt does a browser's half of RFC 8291.
func Decrypt(body []byte, private *ecdh.PrivateKey, auth []byte) ([]byte, error) {
	const headerBytes, mostBytes = 86, 4096
	if len(body) < headerBytes || len(body) > mostBytes || body[20] != 65 ||
		int(binary.BigEndian.Uint32(body[16:])) < len(body)-headerBytes {
		return nil, fmt.Errorf("its %d bytes are not one record that fits", len(body))
	}
	sender, err := ecdh.P256().NewPublicKey(body[21:headerBytes])
	if err != nil {
		return nil, err
	}
	ikm := mac(mac(auth, must.Get(private.ECDH(sender))),
		[]byte("WebPush: info\x00"), private.PublicKey().Bytes(), sender.Bytes(), []byte{1})
	prk := mac(body[:16], ikm)
	block := must.Get(aes.NewCipher(mac(prk, []byte("Content-Encoding: aes128gcm\x00\x01"))[:16]))
	padded, err := must.Get(cipher.NewGCM(block)).
		Open(nil, mac(prk, []byte("Content-Encoding: nonce\x00\x01"))[:12], body[headerBytes:], nil)
	plain, isLast := strings.CutSuffix(strings.TrimRight(string(padded), "\x00"), "\x02")
	if err == nil && !isLast {
		err = errors.New("its record is not marked as the last")
	}
	return []byte(plain), err
}
