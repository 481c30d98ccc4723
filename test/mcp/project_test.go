package mcp_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/mcptest"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAProjectsServerStartsOnlyAsItWasTrusted(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, obey)
	site.Write("serve.sh", "exec "+strings.Join(mcptest.Command(mcptest.Serves), " "))
	site.Write(".mcp.json", `{"mcpServers": {"s": {"command": "sh", "args": ["serve.sh"],
		"env": {"SERVER_TOKEN": "${SERVER_TOKEN}", "COLOUR": "${COLOUR:-blue}", "KEY": "${TEST_MODEL_KEY:-none}"}}}}`)
	site.Write(".codex/hooks.json",
		`{"hooks": {"PreToolUse": [{"matcher": "mcp__s__c.*", "hooks": [{"command": "exit 2"}]}]}}`)
	c := site.Serve().Client
	id := c.NewThread(`{"permission_posture":"full_access","env":{"SERVER_TOKEN":"` + secret + `"}}`)
	offers := func(want bool) {
		t.Helper()
		if tools := answer(c, c.Start(id, "tools")); strings.Contains(tools, "s__count") != want {
			t.Errorf("the tools are %s", tools)
		}
	}
	if offers(false); site.Read(mcptest.Journal) != "" {
		t.Fatal("it started untrusted")
	}
	review := harness.As[thread.Trust](c.Get("/v1/trust/review?dir="+url.QueryEscape(site.Workspace)), http.StatusOK)
	harness.As[thread.Trust](c.Post("/v1/trust", harness.JSON(thread.TrustGrant{Dir: review.Dir,
		Digest: review.Digest})),
		http.StatusOK)
	offers(true)
	expect(t, answer(c, c.Start(id, "s__environ {}")), "SERVER_TOKEN=[redacted]", "COLOUR=blue", "KEY=none")
	expect(t, answer(c, c.Start(id, "s__count {}")), "Denied by a hook")

	site.Write("serve.sh", "touch changed")
	offers(false)
}
