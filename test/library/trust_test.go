package library_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func useTrust(t *testing.T, u user) {
	ctx, dir := t.Context(), t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(dir, ".mcp.json"), []byte(`{"mcpServers":{"s":{"command":"s"}}}`),
		0o600))
	review := must(u.ReviewTrust(ctx, dir))(t)
	granted := must(u.Trust(ctx, thread.TrustGrant{Dir: dir, Digest: review.Digest}))(t)
	equal(t, granted.Entries[0].State, thread.TrustKept)
	equal(t, must(u.Trusted(ctx))(t)[0].Dir, review.Dir)
	equal(t, len(must(u.RevokeTrust(ctx, dir))(t)), 1)
}
