package push

import (
	"bytes"
	"context"
	"crypto/ecdh"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/egress"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/notify"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/pushtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

// These are the values of RFC 8291's example.
const (
	examplePlain   = "When I grow up, I want to be a watermelon"
	exampleSender  = "yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw"
	exampleBrowser = "q1dXpw3UpT5VOmu_cf_v6ih07Aems3njxI-JWgLcM94"
	exampleMessage = "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6" +
		"TlzAC8wEqKK6PBru3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qulcy4a-fN"
)

var exampleKeys = thread.PushKeys{
	P256DH: "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4",
	Auth:   "BTBZMqHH6r4Tts7J_aSIgg",
}

func keyOf(text string) *ecdh.PrivateKey {
	return must.Get(ecdh.P256().NewPrivateKey(must.Get(base64url.DecodeString(text))))
}

func TestBothHalvesAgreeWithTheStandardsExample(t *testing.T) {
	to, want := must.Get(recipientOf(exampleKeys)), must.Get(base64url.DecodeString(exampleMessage))
	if got, err := to.encryptWith(keyOf(exampleSender), want[:16], []byte(examplePlain)); !bytes.Equal(got, want) {
		t.Errorf("the sender made %x, %v", got, err)
	}
	if got, err := pushtest.Decrypt(want, keyOf(exampleBrowser), to.auth); string(got) != examplePlain {
		t.Errorf("the test's browser read %q, %v", got, err)
	}
}

func TestTheLongestNoticeFits(t *testing.T) {
	to, long, id := must.Get(recipientOf(exampleKeys)), strings.Repeat("\x01", 5000), strings.Repeat("x", 128)
	m := newsOf(thread.Notice{ID: id, Type: thread.NoticeNeedsYou, Data: thread.NoticeData{
		ThreadID: thread.ID(id), RequestID: thread.RequestID(id), Title: long, Summary: long,
	}}).message(true)
	for _, plain := range [][]byte{rawjson.Of(m), make([]byte, maxPlain)} {
		if body, err := to.encrypt(plain); err != nil || len(body) > 4096 {
			t.Errorf("%d bytes became %d: %v", len(plain), len(body), err)
		}
	}
}

// paper is a machine from which no packet leaves.
func paper(dialed *[]string) egress.Machine {
	return egress.Machine{
		Lookup: func(_ context.Context, _, name string) ([]netip.Addr, error) {
			address := map[string]string{"inside.test": "10.0.0.1", "outside.test": "192.0.2.1"}[name]
			return []netip.Addr{netip.MustParseAddr(address)}, nil
		},
		Connect: func(_ context.Context, _, address string) (net.Conn, error) {
			*dialed = append(*dialed, address)
			return nil, errors.New("no answer")
		},
	}
}

func TestAnEndpointIsPublicAndHTTPS(t *testing.T) {
	var dialed []string
	s := New(config.Default().Push, paper(&dialed), false)
	for endpoint, want := range map[string]string{
		"http://outside.test/x": "https", "https://me@outside.test/": "no user", "": "https", "https:///x": "allowed",
		"https://127.0.0.1/": "allowed", "https://localhost:8/": "allowed", "https://[::1]/": "allowed",
		"https://10.0.0.1/": "allowed", "https://*.test/": "allowed",
		"https://outside.test/" + strings.Repeat("x", 2048): "2048",
	} {
		if err := s.check(&thread.PushDraft{Endpoint: endpoint, Keys: exampleKeys}); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gave %v, want %q", endpoint, err, want)
		}
	}
	for _, endpoint := range []string{"https://inside.test/", "https://outside.test/"} {
		if err := s.check(&thread.PushDraft{Endpoint: endpoint, Keys: exampleKeys}); err != nil {
			t.Error(err)
		}
		_, _ = notify.Post(t.Context(), s.client, endpoint, map[string][]string{}, nil)
	}
	if strings.Join(dialed, " ") != "192.0.2.1:443" {
		t.Errorf("it dialed %v", dialed)
	}
}

func FuzzASubscriptionThatIsTakenCanBeEncryptedFor(f *testing.F) {
	f.Add("https://outside.test/x", exampleKeys.P256DH+"=", exampleKeys.Auth+"==")
	f.Add("https://[::ffff:1.2.3.4]:1", "BA", "")
	s := New(config.Default().Push, paper(new([]string)), false)
	f.Fuzz(func(t *testing.T, endpoint, point, auth string) {
		draft := thread.PushDraft{Endpoint: endpoint, Keys: thread.PushKeys{P256DH: point, Auth: auth}}
		if s.check(&draft) == nil {
			if _, err := must.Get(recipientOf(draft.Keys)).encrypt(nil); err != nil {
				t.Error(err)
			}
		}
	})
}
