// Package push notifies browsers through their push services, as RFC 8030, 8291 and 8292 specify.
package push

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/holdfast-runtime/holdfast/internal/base/egress"
	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/notify/outbox"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/logins"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// atOnce bounds the requests that are under way. One browser has at most 8 of them, so a dead one delays no other.
	atOnce      = 256
	requestTime = 10 * time.Second
	// lookEvery is how soon a node joins in once another has taken the first subscription.
	lookEvery = 5 * time.Second
	// limitLooks is how often to look for a limit, which leaves the inbox during each try of a provider.
	limitLooks    = 4
	maxSignatures = 64
)

// Listener is the rights of a login.
type Listener interface {
	// Hears reports whether it sees a thread, and may answer what that asks.
	Hears(Subject) bool
	// Shown returns a message as it is to see it.
	Shown([]byte) []byte
}

// Parts are what a sender works with.
type Parts struct {
	Store    *store.Store
	Keys     Keys
	Listener func(thread.Login) Listener
	Log      *slog.Logger
}

// What a node knows of subscriptions. It never goes back from some, so no notice is lost to a race.
const (
	unknown int32 = iota
	none
	some
)

// Sender delivers notices to the browsers that have subscribed. Until there is one, it does nothing.
type Sender struct {
	Parts
	cfg        config.Push
	allowed    hosts.List
	client     *http.Client
	signatures *lru.Cache[string, signature]
	logins     logins.Logins
	courier    *outbox.Courier
	// shared says that other nodes may take subscriptions.
	shared                           bool
	known                            atomic.Int32
	subscribed, announced, addressed chan struct{}
}

// New reads nothing yet.
func New(cfg config.Push, machine egress.Machine, shared bool) *Sender {
	dialer := egress.Dialer{Machine: machine, Allowed: hosts.Of(cfg.Hosts...)}
	if cfg.Hosts == nil {
		dialer.Allowed, dialer.Walled = hosts.Of("*"), true
	}
	signatures, _ := lru.New[string, signature](maxSignatures) // Only a size of zero fails.
	return &Sender{
		cfg: cfg, allowed: dialer.Allowed, signatures: signatures, shared: shared,
		subscribed: make(chan struct{}, 1), announced: make(chan struct{}, 1), addressed: make(chan struct{}, 1),
		client: &http.Client{
			Transport: dialer.Transport(), Timeout: requestTime,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// Subscriber has the store keep the notices that are for browsers.
func (s *Sender) Subscriber() store.Subscriber {
	return store.Subscriber{
		Types: []thread.NoticeType{thread.NoticeNeedsYou, thread.NoticeFinished},
		Save: func(tx *db.Tx, n thread.Notice) {
			if (s.shared || s.known.Load() != none) && eventOf(n) != "" {
				logins.Announce(tx, n.Data.ThreadID, newsOf(n), n.Timestamp.Add(s.cfg.Delay))
			}
		},
	}
}

// Start begins to deliver.
func (s *Sender) Start(parts Parts) {
	s.Parts, s.logins = parts, logins.New(parts.Store)
	s.courier = outbox.Start(s.Store, s.awaitSubscription,
		outbox.Queue{Target: logins.Announced, AtOnce: 16, Timeout: requestTime, Wake: s.announced, Deliver: s.spread},
		outbox.Queue{
			Target: logins.Addressed, AtOnce: atOnce, Timeout: requestTime, Wake: s.addressed, Deliver: s.deliver,
		})
}

func (s *Sender) awaitSubscription(ctx context.Context) {
	for ctx.Err() == nil && s.known.Load() != some {
		if s.shared || s.known.Load() == unknown {
			if found, err := s.logins.AnySubscribed(ctx); found {
				s.known.Store(some)
				break
			} else if err == nil {
				s.known.CompareAndSwap(unknown, none)
			}
		}
		pause.ForOr(ctx, lookEvery, s.subscribed)
	}
	if err := s.reseal(ctx); err != nil && ctx.Err() == nil {
		s.Log.Warn("the VAPID key could not be sealed anew", "error", err)
	}
}

// Committed wakes the worker if a transaction left it something that is due.
func (s *Sender) Committed(changes *decide.Changes) {
	if len(changes.Notices) > 0 && s.cfg.Delay == 0 {
		pause.Wake(s.announced)
	}
}

// Close cuts off the requests that are under way. They are made again later.
func (s *Sender) Close() {
	s.courier.Close()
	s.client.CloseIdleConnections()
}

// wants reports whether a browser has chosen to be told, and may be.
func (s *Sender) wants(sub logins.Subscription, n news) bool {
	return slices.Contains(sub.Events, n.Event) && (n.Thread == "" || s.Listener(sub.Login).Hears(n.Subject))
}

// read gives up on what is unreadable or too old.
func (s *Sender) read(d store.Delivery) (n news, ok bool) {
	if err := json.Unmarshal(d.Body, &n); err != nil {
		s.Log.Error("gave up on a push notice whose stored record is unreadable", "error", err)
		return n, false
	}
	return n, n.life(d.At) >= time.Second
}

// spread addresses an announcement to each browser that wants it.
func (s *Sender) spread(ctx, _ context.Context, d store.Delivery) (retry time.Duration) {
	n, ok := s.read(d)
	if !ok {
		return 0
	}
	current, err := s.current(ctx, n, thread.Login{})
	if err != nil || !current && n.Asks == thread.RequestLimit && d.Attempt < limitLooks {
		return outbox.Backoff(d.Attempt + 1)
	} else if !current {
		return 0
	}
	_, subs, err := s.subscriptions(ctx, "")
	var letters []logins.Letter
	for _, sub := range subs {
		if s.wants(sub, n) {
			letters = append(letters, n.letterTo(sub.Login.ID))
		}
	}
	if err != nil || len(letters) > 0 && s.logins.Spread(ctx, d, letters) != nil {
		return outbox.Backoff(d.Attempt)
	}
	pause.Wake(s.addressed)
	return 0
}

// deliver looks at everything again, since a retry may come long after the login or the request has ended.
func (s *Sender) deliver(ctx, ending context.Context, d store.Delivery) (retry time.Duration) {
	n, ok := s.read(d)
	if !ok {
		return 0
	}
	id, subs, err := s.subscriptions(ctx, n.To)
	if ok = len(subs) == 1 && s.wants(subs[0], n); ok {
		ok, err = s.current(ctx, n, subs[0].Login)
	}
	if err != nil {
		return outbox.Backoff(d.Attempt)
	} else if !ok {
		return 0
	}
	answer, err := s.send(ctx, id, subs[0], n.message(subs[0].Details), n.life(d.At), n.Event == thread.PushNeedsYou)
	if err == nil {
		return 0
	}
	s.heed(ending, subs[0], answer)
	_, barred := errors.AsType[*egress.Refusal](err)
	if !barred && passing(answer.Status) {
		retry = min(max(outbox.Backoff(d.Attempt), answer.RetryAfter), n.life(d.At))
	}
	if ctx.Err() == nil {
		s.Log.Warn("a push notice was not delivered", "login", n.To, "attempt", d.Attempt, "retry_in", retry,
			"error", err)
	}
	return retry
}

// passing reports whether a status, which is 0 for no answer, may be another the next time.
func passing(status int) bool {
	return status == 0 || status >= http.StatusInternalServerError || status == http.StatusRequestTimeout ||
		status == http.StatusTooManyRequests
}
