package cli_test

import (
	"strings"
	"testing"
)

func TestTrustShowsWhatWouldRunAndRecordsIt(t *testing.T) {
	u := newUser(t, say("hello"))
	u.run("trust").exits(0).shows("nothing to trust")
	u.Write("start.sh", "touch started")
	u.Write(".claude/settings.json", `{"permissions": {"allow": ["Bash(go test:*)"]}, "hooks": {"Notification": [],
		"SessionStart": [{"hooks": [{"command": "sh start.sh #\u001b[2K"}, {"command": "make -v"}]}]}}`)
	u.Write(".mcp.json", `{"mcpServers": {"web": {"url": "http://127.0.0.1:1/mcp"}}}`)
	u.Write("../shared.md", "Use tabs.")
	u.Write("CLAUDE.md", "@../shared.md")
	u.run("trust").exits(1).shows("allow Bash(go test:*)", "outside the sandbox", `"$ sh start.sh #\x1b[2K"`,
		"runs start.sh", "through make", "MCP server web at", "shared.md, which is", "Notification", "trust --yes")
	u.run("doctor").exits(0).shows("SessionStart", "run holdfast trust", "does not have this event")
	u.run("mcp", "list").exits(0).never("web")

	u.terminal("trust").shows("Trust this?").types("y\n").exits(0)
	u.run("trust", "--yes").exits(0).shows("trusted already")
	u.run("trust", "--list").exits(0).shows(u.Workspace, "5 items")
	u.run("mcp", "list").exits(0).shows("web")
	u.run("run", "hi").exits(0)
	if !strings.Contains(u.Model.Requests()[0].System, "Use tabs.") {
		t.Error("the trusted import did not reach the model")
	}
	u.run("stop").exits(0)
	u.run("doctor").exits(0).never("run holdfast trust")
	u.run("trust", "--revoke").exits(0).shows("No longer trusted")
	u.run("trust", "--json").exits(1).shows(`"state":"new"`)
}
