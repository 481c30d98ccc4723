package library_test

import (
	"net/http"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/pushtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

func usePush(t *testing.T, u user, raw *harness.Client, browser harness.Login) {
	const path = "/v1/push/subscriptions"
	b := pushtest.New(t).Subscribe(harness.As[thread.PushKey](raw.Get("/v1/push/key"), http.StatusOK).Key)
	choice := thread.PushChoice{Events: []thread.PushEvent{thread.PushFailed}}
	raw.Post(path, harness.JSON(thread.PushDraft{Endpoint: b.Endpoint, Keys: b.Keys, PushChoice: choice}),
		browser.Headers()...)
	equal(t, must(u.PushSubscriptions(t.Context()))(t)[0].PushChoice, choice)
	// This daemon has not been told to trust the service.
	contains(t, raw.Post(path+"/test", "", browser.Headers()...).Body, "certificate")
	raw.Do(http.MethodDelete, path, "", browser.Headers()...)
	equal(t, len(must(u.PushSubscriptions(t.Context()))(t)), 0)
}
