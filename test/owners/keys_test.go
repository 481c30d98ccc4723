package owners_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	alicesKey = "alice-own-key-0123456789"
	oldRing   = "the-old-encryption-key-0123456789abcdef"
	newRing   = "the-new-encryption-key-0123456789abcdef"
)

func keyOf(request *scripted.Request) string {
	return strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
}

func setKey(c *harness.Client, owner, key string) harness.Response {
	return c.Post("/v1/owners/"+owner+"/keys", harness.JSON(thread.OwnerKeyDraft{Provider: "test", Key: key}))
}

// serveWith starts a daemon with an encryption key.
func serveWith(t *testing.T, site *harness.Site, ring string) *rig {
	own := *site
	own.Environ = append(slices.Clone(site.Environ), "HOLDFAST_ENCRYPTION_KEY="+ring)
	return &rig{own.Serve(), t, site}
}

// keysUsed runs a turn, and returns the keys of its calls.
func (r *rig) keysUsed(c *harness.Client, id thread.ID, prompt string, status thread.Status) string {
	r.t.Helper()
	before := len(r.site.Model.Requests())
	c.Ends(c.Start(id, prompt), status)
	var keys []string
	for _, request := range r.site.Model.Requests()[before:] {
		keys = append(keys, keyOf(request))
	}
	return strings.Join(slices.Compact(keys), " ")
}

func TestAnOwnersKeyServesOnlyThatOwnerAndShowsNowhere(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		site := harness.NewSite(t, func(request *scripted.Request) scripted.Reply {
			if key := keyOf(request); request.LastUser() == "tell" {
				return scripted.Say("it is "+key[:9], key[9:]+" and "+oldRing)
			} else if request.LastUser() == "fail" {
				return scripted.Reply{Status: http.StatusUnauthorized, Body: `{"error":"bad key ` + key + `"}`}
			}
			if request.LastUser() == "move" {
				return scripted.Reply{Status: http.StatusFound, Header: http.Header{"Location": {"/ELSEWHERE"}}}
			}
			return dear(request)
		}, limited(`max_cost_usd = 1`))
		r := serveWith(t, site, oldRing)
		alice, bob := r.user("alice"), r.user("bob")
		id := alice.NewThread("")
		equal(t, r.keysUsed(alice, id, "hello", thread.Completed), harness.ModelKey)

		setKey(alice, "me", "short").Refused(http.StatusBadRequest, "12 to")
		setKey(bob, "alice", alicesKey).Refused(http.StatusNotFound, "not found")
		setKey(r.as(`{"owner":"alice","role":"approver"}`), "me", alicesKey).Refused(http.StatusForbidden, "keys")
		setKey(r.as(`{"owner":"alice"}`), "me", alicesKey).Refused(http.StatusForbidden, "own_keys")
		swapped := alice.Post("/v1/owners/me/keys", `{"provider":"`+alicesKey+`","key":"another-long-text"}`)
		equal(t, swapped.Refused(http.StatusBadRequest, "").Message, "provider must be one of test")
		set := setKey(alice, "me", alicesKey+"\r\n")
		equal(t, harness.As[thread.OwnerKey](set, http.StatusOK),
			list[thread.OwnerKey](r.Client, "/v1/owners/alice/keys")[0])

		// Her limit is spent, and what she pays for herself does not count.
		equal(t, r.keysUsed(alice, id, `use spawn_agent {"prompt":"work"}`, thread.Completed), alicesKey)
		equal(t, r.keysUsed(alice, id, "tell", thread.Completed), alicesKey)
		equal(t, r.keysUsed(alice, id, "fail", thread.Failed), alicesKey)
		equal(t, r.keysUsed(alice, id, "move", thread.Failed), alicesKey)
		has(t, harness.JSON(r.Events(id)), false, "ELSEWHERE")
		equal(t, standing(alice, "me").SpentUSD, 1)
		equal(t, r.keysUsed(bob, bob.NewThread(""), "hello", thread.Completed), harness.ModelKey)
		equal(t, r.keysUsed(r.Client, r.NewThread(""), "hello", thread.Completed), harness.ModelKey)

		seen := set.Body + harness.JSON(r.Events(id)) + r.Get("/v1/audit").Body + r.Log.String()
		if site.Database == "" {
			seen += r.Get("/v1/backup").Body
		}
		has(t, seen, true, "it is [redacted] and [redacted]", "check the owner's own key", "key.set")
		has(t, seen, false, alicesKey, oldRing)

		equal(t, alice.Do(http.MethodDelete, "/v1/owners/me/keys/test", "").Status, http.StatusNoContent)
		alice.Post(harness.ThreadPath(id)+"/turns", `{"prompt":"hi"}`).
			Refused(http.StatusTooManyRequests, "max_cost_usd")
	})
}

func TestAKeyThatCannotBeDecryptedFailsTheTurnAndARotationLosesNone(t *testing.T) {
	site := harness.NewSite(t, obedient, shop)
	r := serveWith(t, site, oldRing)
	id := r.NewThread(`{"owner":"alice"}`)
	equal(t, setKey(r.Client, "alice", alicesKey).Status, http.StatusOK)
	for _, ring := range []string{"", newRing} {
		r.Stop()
		r = serveWith(t, site, ring)
		has(t, r.Ends(r.Start(id, "hello"), thread.Failed).Error, true, "cannot be decrypted")
		equal(t, list[thread.OwnerKey](r.Client, "/v1/owners/alice/keys")[0].Readable, false)
	}
	equal(t, len(site.Model.Requests()), 0)

	r.Stop()
	rotating := site.Spawn("HOLDFAST_ENCRYPTION_KEY="+newRing, "HOLDFAST_ENCRYPTION_KEY_PREVIOUS="+oldRing)
	equal(t, r.keysUsed(rotating.Client, id, "hello", thread.Completed), alicesKey)
	_, err := rotating.Await(`no longer need .* (encrypted_again=1) unreadable=0`)
	harness.Check(t, err)
	rotating.Kill()
	r = serveWith(t, site, newRing)
	equal(t, r.keysUsed(r.Client, id, "hello", thread.Completed), alicesKey)
}

func TestOneOwnersSpentKeyHoldsUpNobodyElse(t *testing.T) {
	site := harness.NewSite(t, func(request *scripted.Request) scripted.Reply {
		if keyOf(request) != alicesKey && request.LastUser() != "too much" {
			return obedient(request)
		}
		return scripted.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"3000"}},
			Body: `{"error":{"message":"slow down"}}`}
	}, shop)
	r := serveWith(t, site, oldRing)
	alice, bob := r.user("alice"), r.user("bob")
	setKey(alice, "me", alicesKey)
	parked := func(c *harness.Client, prompt string) thread.Turn {
		turn := c.Start(c.NewThread(""), prompt)
		c.Follow(turn.ThreadID, 0).UntilFunc(func(e thread.Event) bool {
			phase, changed := e.Payload.(*thread.LifecyclePayload)
			return changed && phase.Phase == thread.PhaseWaiting
		})
		return turn
	}
	hers := parked(alice, "hello")
	bob.Ends(bob.Start(bob.NewThread(""), "hello"), thread.Completed)

	// Nor does the operator's spent key hold up an owner who has a good one.
	parked(bob, "too much")
	setKey(alice, "me", "alice-second-key-0123456789")
	alice.Ends(alice.Start(alice.NewThread(""), "hello"), thread.Completed)
	r.Post(harness.TurnPath(hers)+"/wake", "")
	alice.Ends(hers, thread.Completed)
}
