package push

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/notify"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/logins"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxEndpointBytes = 2048
	maxRefusalBytes  = 300
	maxHoldBack      = 12 * time.Hour
)

// check fills in the defaults. What a name leads to is checked at each connection.
func (s *Sender) check(draft *thread.PushDraft) error {
	u, err := url.Parse(draft.Endpoint)
	if err != nil || u.Scheme != "https" || u.User != nil || len(draft.Endpoint) > maxEndpointBytes {
		return fmt.Errorf("endpoint must be an https URL of at most %d bytes, with no user", maxEndpointBytes)
	}
	host, err := hosts.Parse(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")))
	if err != nil || !host.Single() || !s.allowed.Allows(host) {
		return fmt.Errorf("the push service %.100q is not allowed: see hosts under [push] in the config", u.Host)
	}
	all := []thread.PushEvent{thread.PushNeedsYou, thread.PushCompleted, thread.PushFailed}
	for _, event := range draft.Events {
		if !slices.Contains(all, event) {
			return fmt.Errorf("event %.80q is not one of %s", event, all)
		}
	}
	draft.Events = slices.DeleteFunc(all, func(event thread.PushEvent) bool {
		return draft.Events != nil && !slices.Contains(draft.Events, event)
	})
	_, err = recipientOf(draft.Keys)
	return err
}

// Subscribe replaces a login's subscription.
func (s *Sender) Subscribe(ctx context.Context, id thread.LoginID, draft thread.PushDraft,
) (none thread.PushSubscription, _ error) {
	if err := s.check(&draft); err != nil {
		return none, thread.Errorf(thread.CodeInvalid, "%v", err)
	}
	key, err := s.PublicKey(ctx)
	if err != nil {
		return none, err
	}
	s.known.Store(some)
	pause.Wake(s.subscribed)
	sub, err := s.logins.Subscribe(ctx, id, logins.Subscription{PushDraft: draft, Key: key})
	return describe(sub), err
}

func describe(sub logins.Subscription) thread.PushSubscription {
	shown := thread.PushSubscription{LoginID: sub.Login.ID, PushChoice: sub.PushChoice, SavedAt: sub.SavedAt}
	if u, err := url.Parse(sub.Endpoint); err == nil {
		shown.Service = u.Host
	}
	return shown
}

// subscriptions leaves out those that were made with another key, which no push service would take.
func (s *Sender) subscriptions(ctx context.Context, of thread.LoginID) (identity, []logins.Subscription, error) {
	id, _, err := s.identity(ctx)
	if err != nil {
		return id, nil, err
	}
	subs, err := s.logins.Subscriptions(ctx, of)
	return id, slices.DeleteFunc(subs, func(sub logins.Subscription) bool { return sub.Key != id.public }), err
}

// List returns the subscriptions of the logins under a token or, with none, all.
func (s *Sender) List(ctx context.Context, under thread.TokenID) ([]thread.PushSubscription, error) {
	_, subs, err := s.subscriptions(ctx, "")
	found := []thread.PushSubscription{}
	for _, sub := range subs {
		if under == "" || sub.Login.Token.ID == under {
			found = append(found, describe(sub))
		}
	}
	return found, err
}

// Try sends a login's browser a test notice, at once and only once. Only the operator reads the words of a refusal,
// since a login chooses the host that it comes from.
func (s *Sender) Try(ctx context.Context, login thread.LoginID) (thread.PushTrial, error) {
	id, subs, err := s.subscriptions(ctx, login)
	if len(subs) == 0 {
		return thread.PushTrial{}, cmp.Or(err, thread.Errorf(thread.CodeNotFound, "this browser has no subscription"))
	}
	if err := s.logins.AdmitTrial(ctx, login); err != nil {
		return thread.PushTrial{}, err
	}
	answer, err := s.send(ctx, id, subs[0], message{
		ID: store.NewID(), Tag: "a test", Title: "Notices work", Body: "This is a test from holdfast.",
		Open: "#/settings", At: time.Now().UnixMilli(),
	}, time.Minute, true)
	if err != nil {
		s.heed(ctx, subs[0], answer)
		if answer.Status != 0 && subs[0].Login.Token.ID != "" {
			err = fmt.Errorf("it answered %d", answer.Status)
		}
		return thread.PushTrial{Problem: fmt.Sprintf("sending to %s failed: %v", describe(subs[0]).Service, err)}, nil
	}
	return thread.PushTrial{Accepted: true}, nil
}

// send's error has the service's own words.
func (s *Sender) send(ctx context.Context, id identity, sub logins.Subscription, m message, life time.Duration,
	urgent bool,
) (none notify.Answer, _ error) {
	endpoint, err := url.Parse(sub.Endpoint)
	to, keysErr := recipientOf(sub.Keys)
	if err != nil || keysErr != nil {
		return none, fmt.Errorf("the subscription of %s is damaged", sub.Login.ID)
	}
	body, err := to.encrypt(s.Listener(sub.Login).Shown(rawjson.Of(m)))
	authorization, signErr := s.authorization(id, endpoint)
	if err = cmp.Or(err, signErr); err != nil {
		return none, err
	}
	// A topic has at most 32 letters of base64url. The service reads it, so it must not show the thread's id.
	topic := sha256.Sum256([]byte(sub.Keys.Auth + m.Tag))
	header := http.Header{
		"Authorization": {authorization}, "Content-Encoding": {"aes128gcm"}, "User-Agent": {"holdfast"},
		"Content-Type": {"application/octet-stream"}, "Ttl": {strconv.Itoa(int(life.Seconds()))},
		"Topic": {base64url.EncodeToString(topic[:24])}, "Urgency": {"normal"},
	}
	if urgent {
		header.Set("Urgency", "high")
	}
	answer, err := notify.Exchange(ctx, s.client, sub.Endpoint, header, body, maxRefusalBytes)
	if said := text.Summary(text.Valid(string(answer.Body)), maxRefusalBytes); err != nil && said != "" {
		err = fmt.Errorf("%w: %s", err, said)
	}
	return answer, err
}

// heed acts on what a refusal says of the subscription. If the store fails, the next notice is refused again.
func (s *Sender) heed(ctx context.Context, sub logins.Subscription, refusal notify.Answer) {
	switch {
	case refusal.Status == http.StatusNotFound, refusal.Status == http.StatusGone:
		_ = s.logins.Unsubscribe(ctx, sub.Login.ID, sub.Endpoint)
	case refusal.RetryAfter > 0:
		_ = s.logins.HoldBack(ctx, sub.Login.ID, min(refusal.RetryAfter, maxHoldBack))
	}
}
