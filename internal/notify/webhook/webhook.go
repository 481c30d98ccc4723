// Package webhook delivers the outbox's notices, at least once, signed as
// Standard Webhooks specifies.
package webhook

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/notify"
	"github.com/holdfast-runtime/holdfast/internal/notify/outbox"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// atOnce bounds the requests that one target has under way.
	atOnce      = 64
	requestTime = 15 * time.Second
	giveUpAge   = 3 * 24 * time.Hour
)

// Sender works through the outbox.
type Sender struct {
	// Secrets must show nowhere, and Subscribers say which notices the store must keep, and for whom.
	Secrets     []string
	Subscribers []store.Subscriber
	// Runners names the targets that run tools.
	Runners []string

	targets []*target
	client  *http.Client
	store   *store.Store
	finish  Finish
	log     *slog.Logger
	courier *outbox.Courier
}

// Start begins to deliver. With no target it does nothing.
func (s *Sender) Start(from *store.Store, finish Finish, log *slog.Logger) {
	s.store, s.finish, s.log = from, finish, log
	s.courier = outbox.Start(from, nil, lists.Map(s.targets, func(t *target) outbox.Queue {
		return outbox.Queue{
			Target: t.name, AtOnce: atOnce, Timeout: t.timeout, Wake: t.wake,
			Deliver: func(ctx, ending context.Context, d store.Delivery) time.Duration {
				return s.deliver(ctx, ending, t, d)
			},
		}
	})...)
}

// Committed wakes the workers if a transaction left them something.
func (s *Sender) Committed(changes *decide.Changes) {
	if len(changes.Notices) > 0 {
		for _, t := range s.targets {
			pause.Wake(t.wake)
		}
	}
}

// Close cuts off the requests that are under way. They are made again later.
func (s *Sender) Close() {
	s.courier.Close()
	s.client.CloseIdleConnections()
}

func (s *Sender) deliver(ctx, ending context.Context, t *target, d store.Delivery) (retry time.Duration) {
	var notice thread.Notice
	var answer notify.Answer
	unreadable := json.Unmarshal(d.Body, &notice)
	err := fmt.Errorf("its stored record is unreadable: %w", unreadable)
	if unreadable == nil {
		err = s.stillWanted(ctx, notice, d.At)
	}
	runs := notice.Type == thread.NoticeRunTool
	if err == nil {
		// What has been answered is kept, even in a shutdown.
		if answer, err = s.send(ctx, t, notice, d.Body); runs && (answer.Status != 0 || ctx.Err() == nil) {
			err = s.conclude(ending, notice, d.Attempt, answer, err)
		}
	}
	switch {
	case err == nil, errors.Is(err, errOver):
	case ctx.Err() != nil:
		retry = time.Millisecond
	case unreadable != nil || !runs && (answer.Status == http.StatusGone || d.At.Sub(notice.Timestamp) > giveUpAge):
		s.log.Error("gave up on a webhook", "webhook", t.name, "id", notice.ID, "attempts", d.Attempt, "error", err)
	default:
		retry = min(max(outbox.Backoff(d.Attempt), answer.RetryAfter), outbox.MaxRetry)
		s.log.Warn("a webhook failed", "webhook", t.name, "id", notice.ID, "attempt", d.Attempt,
			"retry_in", retry, "error", err)
	}
	return retry
}

func (s *Sender) send(ctx context.Context, t *target, notice thread.Notice, body []byte) (notify.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	var keep int64
	if notice.Type == thread.NoticeRunTool {
		keep = maxResultBytes
	}
	return notify.Exchange(ctx, s.client, t.url, t.sign(notice.ID, body), body, keep)
}

const (
	secretPrefix = "whsec_"
	minKeyBytes  = 24
	secretHint   = `make one with: echo "whsec_$(openssl rand -base64 32)"`
)

type target struct {
	name, url string
	// keys has a second one during a rotation.
	keys    [][]byte
	timeout time.Duration
	wake    chan struct{}
}

// New checks the config's webhooks.
func New(cfg config.Config, getenv func(string) string) (*Sender, error) {
	s := &Sender{Runners: cfg.ToolRunners(), client: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: atOnce,
			IdleConnTimeout: time.Minute},
		// Only the config names targets.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, name := range slices.Sorted(maps.Keys(cfg.Webhooks)) {
		hook := cfg.Webhooks[name]
		keys, err := keysOf(hook, getenv)
		if err != nil {
			return nil, fmt.Errorf("%s: [webhooks.%s] %w", cfg.Position(hook.Line), name, err)
		}
		s.Subscribers = append(s.Subscribers, store.Subscriber{Target: name, Types: hook.Events})
		s.Secrets = append(s.Secrets, lists.Map(keys, base64.StdEncoding.EncodeToString)...)
		s.targets = append(s.targets, &target{
			name: name, url: hook.URL, keys: keys, timeout: cmp.Or(hook.Timeout, requestTime),
			wake: make(chan struct{}, 1),
		})
	}
	return s, nil
}

func keysOf(hook config.Webhook, getenv func(string) string) ([][]byte, error) {
	key, err := keyOf("secret", hook.Secret, hook.SecretEnv, getenv)
	if err != nil || hook.OldSecret+hook.OldSecretEnv == "" {
		return [][]byte{key}, err
	}
	old, err := keyOf("old_secret", hook.OldSecret, hook.OldSecretEnv, getenv)
	return [][]byte{key, old}, err
}

func keyOf(name, secret, variable string, getenv func(string) string) ([]byte, error) {
	if variable != "" {
		if secret = getenv(variable); secret == "" {
			return nil, fmt.Errorf("needs %s, which is not set: %s", variable, secretHint)
		}
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(secret), secretPrefix))
	if err != nil || len(key) < minKeyBytes {
		return nil, fmt.Errorf("needs a %s or %[1]s_env of %s and at least %d bytes in base64: %s", name, secretPrefix,
			minKeyBytes, secretHint)
	}
	return key, nil
}

// sign returns the headers of a notice.
func (t *target) sign(id string, body []byte) http.Header {
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	signatures := lists.Map(t.keys, func(key []byte) string {
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
		return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	})
	return http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"holdfast"}, "Webhook-Id": {id}, "Idempotency-Key": {id},
		"Webhook-Timestamp": {timestamp}, "Webhook-Signature": {strings.Join(signatures, " ")},
	}
}
