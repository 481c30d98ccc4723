// Package notify holds what follows a commit: streams, webhooks and telemetry.
package notify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
)

// Answer is how a receiver took a request. Its Status is 0 if it gave none.
type Answer struct {
	Status     int
	RetryAfter time.Duration
	// Body has at most one byte more than was asked for.
	Body []byte
}

// Post sends a body once. Its error never holds the URL, which for many services is a secret.
func Post(ctx context.Context, via *http.Client, url string, header http.Header, body []byte) (Answer, error) {
	return Exchange(ctx, via, url, header, body, 0)
}

// Exchange is [Post] that keeps up to so many bytes of the answer. One that breaks off counts as none.
func Exchange(ctx context.Context, via *http.Client, url string, header http.Header, body []byte, keep int64,
) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return Answer{}, errors.New("its URL is not valid")
	}
	request.Header = header
	response, err := via.Do(request)
	if err != nil {
		return Answer{}, cmp.Or(errors.Unwrap(err), err)
	}
	defer response.Body.Close()
	answer := Answer{Status: response.StatusCode, RetryAfter: pause.RetryAfter(response.Header)}
	if keep > 0 {
		if answer.Body, err = io.ReadAll(io.LimitReader(response.Body, keep+1)); err != nil {
			return Answer{}, fmt.Errorf("its answer broke off: %w", err)
		}
	}
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // So that the connection can be used again.
	if response.StatusCode/100 != 2 {
		err = fmt.Errorf("it answered %d", response.StatusCode)
	}
	return answer, err
}
