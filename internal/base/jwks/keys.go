package jwks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	fetchTime     = 5 * time.Second
	maxReplyBytes = 1 << 20
	maxKeys       = 100
)

// Source says where an issuer's keys are. With no URL, its discovery document says.
type Source struct{ Issuer, URL string }

// client follows no redirect, which could lead from https to http.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func (s Source) fetch() ([]jose.JSONWebKey, error) {
	// Many requests may wait for it, so it does not end with the first of them.
	ctx, cancel := context.WithTimeout(context.Background(), fetchTime)
	defer cancel()
	address, err := s.address(ctx)
	if err != nil {
		return nil, err
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := get(ctx, address, &set); err != nil {
		return nil, err
	}
	if set.Keys == nil {
		return nil, fmt.Errorf("%s is no key set", address)
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys[:min(len(set.Keys), maxKeys)] {
		// A key of an unknown kind spoils no other.
		if key := (jose.JSONWebKey{}); key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func (s Source) address(ctx context.Context) (string, error) {
	if s.URL != "" {
		return s.URL, nil
	}
	var found struct {
		Issuer string `json:"issuer"`
		URL    string `json:"jwks_uri"`
	}
	switch err := get(ctx, strings.TrimSuffix(s.Issuer, "/")+"/.well-known/openid-configuration", &found); {
	case err != nil:
		return "", err
	case found.Issuer != s.Issuer:
		return "", fmt.Errorf("the discovery document is that of the issuer %.200q", found.Issuer)
	case !strings.HasPrefix(found.URL, "https://") && !strings.HasPrefix(s.Issuer, "http://"):
		return "", errors.New("the discovery document has no jwks_uri with https")
	}
	return found.URL, nil
}

func get(ctx context.Context, address string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", address, reply.Status)
	}
	if err := json.NewDecoder(io.LimitReader(reply.Body, maxReplyBytes)).Decode(into); err != nil {
		return fmt.Errorf("%s is not the JSON that it should be: %w", address, err)
	}
	return nil
}
