package jwks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	// fetchGap is the least time between two fetches, whatever tokens come.
	fetchGap = 10 * time.Second
	// Keys are fetched again behind a request after freshFor, and before it after twice that. If the
	// issuer is away they serve for keptFor.
	freshFor = 5 * time.Minute
	keptFor  = 24 * time.Hour
)

// ErrNoKeys says that a token could not be judged.
var ErrNoKeys = errors.New("the issuer's keys could not be fetched")

// edition is an issuer's keys as of one fetch.
type edition struct {
	keys []jose.JSONWebKey
	at   time.Time
}

// set is what is known of one issuer's keys.
type set struct {
	source Source

	mu      sync.Mutex
	current *edition
	// The last fetch began at tried. done is closed when it has ended, and failure says how.
	tried   time.Time
	done    chan struct{}
	failure error
}

// edition returns the keys to judge by. It fetches them if they are old, or lack the wanted one.
func (s *set) edition(ctx context.Context, now time.Time, wanted func(jose.JSONWebKey) bool) (*edition, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	age := now.Sub(s.current.at).Abs()
	lacking := age > keptFor || !slices.ContainsFunc(s.current.keys, wanted)
	if (lacking || age > freshFor) && now.Sub(s.tried).Abs() >= fetchGap {
		s.tried, s.done = now, make(chan struct{})
		go s.refresh(now, s.done)
	}
	// An issuer that is known to be away does not hold up the tokens that the old keys serve.
	if done := s.done; lacking || age > 2*freshFor && s.failure == nil {
		s.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	if now.Sub(s.current.at).Abs() > keptFor || ctx.Err() != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoKeys, cmp.Or(s.failure, ctx.Err(), context.DeadlineExceeded))
	}
	return s.current, nil
}

func (s *set) refresh(now time.Time, done chan struct{}) {
	defer close(done)
	keys, err := s.source.fetch()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure = err; err == nil {
		s.current = &edition{keys, now}
	}
}
