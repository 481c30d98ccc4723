package chat

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/sse"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxErrorBytes = 64 << 10
	// trailerGrace is how long a finished reply waits for its usage, and how
	// long a refusal waits for its body.
	trailerGrace = 3 * time.Second
	// drainGrace is how long a closed stream waits for the end of its body,
	// which lets the connection serve the next request.
	drainGrace = 50 * time.Millisecond

	wrongURLHint = "check base_url, which often ends in /v1"
)

func (c *conversation) Stream(ctx context.Context, request model.Request, emit func(model.Delta)) (model.Reply, error) {
	attempt, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	dog := newWatchdog(c.model.endpoint.IdleTimeout, cancel)
	defer dog.timer.Stop()

	reply, err := c.attempt(attempt, dog, request, emit)
	switch {
	case ctx.Err() != nil:
		return model.Reply{}, ctx.Err()
	case err != nil:
		failure := c.model.explain(err, errors.Is(context.Cause(attempt), errSilent))
		failure.Message = c.model.redactor.Clean(failure.Message)
		return model.Reply{}, failure
	}
	return reply, nil
}

func (c *conversation) attempt(ctx context.Context, dog *watchdog, request model.Request, emit func(model.Delta)) (model.Reply, error) {
	tools := c.model.toolset(request.Tools)
	if limit := c.model.endpoint.Quirks.MaxTools; limit > 0 && len(tools.names) > limit {
		return model.Reply{}, final("this provider takes at most %d tools, and the thread has %d", limit, len(tools.names))
	}
	response, err := c.model.post(ctx, c.body(request, tools))
	if err != nil {
		return model.Reply{}, fmt.Errorf("cannot reach the model service: %w", err)
	}
	defer response.Body.Close()
	dog.body = response.Body
	if response.StatusCode != http.StatusOK {
		return model.Reply{}, c.model.refusal(response, dog)
	}
	d := newDecoder(emit)
	if err := readBody(d, dog, response.Header.Get("Content-Type")); err != nil {
		return model.Reply{}, err
	}
	return d.reply(tools, c.usedIDs)
}

// explain gives every error the type that the loop decides by.
func (m *Model) explain(err error, silent bool) *model.Error {
	if failure, ok := errors.AsType[*model.Error](err); ok {
		return failure
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case silent:
		return transient("the model service sent nothing for %s (model_idle_timeout)", m.endpoint.IdleTimeout)
	case untrusted:
		return final("%v; add its certificate authority to the system's trusted ones", err)
	case notTLS:
		return final("%v; check whether base_url should start with http://", err)
	case errors.Is(err, sse.ErrTooLong):
		return errTooLarge()
	}
	return transient("%v", err)
}

func (m *Model) refusal(response *http.Response, dog *watchdog) *model.Error {
	dog.endWithin(trailerGrace)
	body, _ := io.ReadAll(io.LimitReader(dog, maxErrorBytes)) // the status alone will do
	failure := model.Classify(response.StatusCode, response.Header, body)
	target, err := response.Location()
	switch status := response.StatusCode; {
	case status/100 == 3 && err == nil:
		return final("the model service redirects to %s://%s%s, and a key is never sent on; set base_url to the final address",
			target.Scheme, target.Host, target.Path)
	case status == http.StatusUnauthorized && m.endpoint.KeyHint != "":
		failure.Message += " (" + m.endpoint.KeyHint + ")"
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		failure.Message += " (check the model's name, and " + wrongURLHint + ")"
	}
	return failure
}

// readBody goes by the first byte, since servers mislabel their content.
func readBody(d *decoder, dog *watchdog, contentType string) error {
	body := bufio.NewReader(dog)
	first, err := firstByte(body)
	switch {
	case err != nil:
		return cutShort(err)
	case first == '<':
		return final("the model service answered with a web page; %s", wrongURLHint)
	case first == '{' || first == '[':
		whole, err := io.ReadAll(io.LimitReader(body, 2*maxReplyBytes))
		if err != nil {
			return cutShort(err)
		}
		if len(whole) == 2*maxReplyBytes {
			return errTooLarge()
		}
		return d.addWhole(whole)
	}
	err = readEvents(d, sse.NewReader(body), dog)
	if errors.Is(err, io.EOF) && d.chunks == 0 && !strings.Contains(contentType, "event-stream") {
		return errOtherProtocol()
	}
	return err
}

func firstByte(body *bufio.Reader) (byte, error) {
	for {
		b, err := body.ReadByte()
		if err != nil {
			return 0, err
		}
		if b > ' ' {
			return b, body.UnreadByte()
		}
	}
}

// readEvents succeeds only if the stream gave a finish reason: [DONE] is not
// sent by every server, and gateways send it after a cut.
func readEvents(d *decoder, events *sse.Reader, dog *watchdog) error {
	for {
		event, err := events.Next()
		if err == nil && string(event.Data) == "[DONE]" {
			dog.endWithin(drainGrace)
			_, _ = io.CopyN(io.Discard, dog, maxErrorBytes) // failing costs only the connection
			err = io.EOF
		}
		if err != nil {
			if d.finish != "" {
				return nil
			}
			return cutShort(err)
		}
		size, finished := d.size, d.finish != ""
		if err := d.addEvent(event); err != nil {
			return err
		}
		// A few servers give a finish reason after each call, and go on.
		if d.finish == "" {
			dog.deadline = time.Time{}
		} else if !finished || d.size > size {
			dog.endWithin(trailerGrace)
		}
	}
}

func cutShort(err error) error {
	return fmt.Errorf("the model's reply was cut off before its end: %w", err)
}

func errOtherProtocol() *model.Error {
	return final("the model service did not answer in the Chat Completions format; %s", wrongURLHint)
}

func errTooLarge() *model.Error {
	return final("the model's reply is larger than %d MiB", maxReplyBytes>>20)
}

func final(format string, args ...any) *model.Error {
	return &model.Error{Code: thread.CodeModel, Message: fmt.Sprintf(format, args...)}
}

func transient(format string, args ...any) *model.Error {
	failure := final(format, args...)
	failure.Retryable = true
	return failure
}
