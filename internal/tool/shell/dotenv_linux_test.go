package shell

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/thread"
)

func TestProjectWithADotenvRunsItsTests(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	path := f.write("project/.env", "APP_ENV=test\nSECRET_KEY="+secret+"\nBUCKET="+secret+"\n")
	const passing = `set -a; . ./.env; test "$APP_ENV" = test && test -n "$SECRET_KEY" && env`
	f.write("project/failing.sh", `. ./.env; : "${BUCKET:?}"`)
	for _, state := range []string{"git init -q", "git add -f .env && git commit -qm tracked"} {
		f.outside(state)
		if strings.Contains(f.ok(passing), secret) {
			t.Errorf("after %s, the secret showed", state)
		}
		// What does need a true value is told where that is.
		wantContains(t, f.run("bash failing.sh").Note, fmt.Sprintf(`needs: {"paths": [%q]}`, path))
	}
	f.want("git status --short .e*v", "")
	granted := f.plan(input{Command: "bash failing.sh", Needs: thread.Needs{Paths: []string{".env"}}})
	if got := execute(t.Context(), granted, nil); got.Failed {
		t.Errorf("with the grant: %+v", got)
	}
}
