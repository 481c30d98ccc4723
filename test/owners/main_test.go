// Package owners_test checks a daemon that serves many customers.
package owners_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestMain(m *testing.M) { harness.Main(m) }

// shop is a profile whose refund waits for an approval.
const shop = `
[profiles.shop]
system_prompt = "You work for the shop."
models = ["small-model"]
own_keys = true
tools = ["request_user_input", "spawn_agent"]
budget = { max_model_calls = 20 }
rules = [{ effect = "ask", tool = "refund" }]

[[profiles.shop.dynamic_tools]]
name = "refund"
description = "Refund an order."
input_schema = { type = "object", properties = { order = { type = "string" } } }

[[profiles.shop.dynamic_tools]]
name = "locate"
input_schema = '{"type": "object"}'
`

// obedient calls a tool for a prompt with a line such as `use refund {"order":"1"}`, and else repeats what it got.
func obedient(request *scripted.Request) scripted.Reply {
	last := request.Messages[len(request.Messages)-1]
	if _, order, found := strings.Cut("\n"+last.Content, "\nuse "); found && last.Role == "user" {
		order, _, _ = strings.Cut(order, "\n")
		name, input, _ := strings.Cut(order, " ")
		return scripted.Use(name, input)
	}
	return scripted.Say("heard: " + last.Content)
}

// rig is a daemon, and its operator's client.
type rig struct {
	*harness.Daemon
	t    *testing.T
	site *harness.Site
}

func newRig(t *testing.T, config ...string) *rig {
	site := harness.NewSite(t, obedient, config...)
	return &rig{site.Serve(), t, site}
}

func each(t *testing.T, test func(*testing.T, *rig), config ...string) {
	dbtest.Each(t, func(t *testing.T) { test(t, newRig(t, config...)) })
}

func (r *rig) mint(body string) thread.MintedToken {
	r.t.Helper()
	return harness.As[thread.MintedToken](r.Post("/v1/tokens", body), http.StatusCreated)
}

// as returns the client of a new token.
func (r *rig) as(body string) *harness.Client {
	r.t.Helper()
	return r.With(r.mint(body).Secret)
}

// user returns the client of one of the shop's customers.
func (r *rig) user(owner string) *harness.Client {
	r.t.Helper()
	return r.as(harness.JSON(map[string]string{"owner": owner, "profile": "shop"}))
}

func (r *rig) reconfigure(config ...string) {
	r.t.Helper()
	r.site.Configure(config...)
	harness.As[thread.Reloaded](r.Post("/v1/config/reload", ""), http.StatusOK)
}

func patch(c *harness.Client, id thread.ID, body string) harness.Response {
	return c.Do(http.MethodPatch, harness.ThreadPath(id), body)
}

func list[T any](c *harness.Client, path string) []T {
	c.T.Helper()
	return harness.As[[]T](c.Get(path), http.StatusOK)
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func has(t *testing.T, text string, wanted bool, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) != wanted {
			t.Fatalf("whether %q is in %.2000s is %v", part, text, !wanted)
		}
	}
}
