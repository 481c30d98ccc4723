package editor_test

import (
	"context"
	"fmt"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"

	acp "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/npm"
)

func TestAKilledDaemonDoublesNothing(t *testing.T) {
	t.Parallel()
	for again, want := range map[string]string{
		"One two three.": "One two three.",
		"One too many.":  "One two\n\n> The reply was cut off, and starts again.\n\nOne too many.",
	} {
		t.Run(again, func(t *testing.T) {
			var replies atomic.Int64
			site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
				switch {
				case r.Step() == 0:
					return scripted.Use("bash", `{"command":"echo x | tee -a count"}`)
				case replies.Add(1) == 1:
					return scripted.Reply{Text: []string{"One two"}, Pause: func(ctx context.Context) { <-ctx.Done() }}
				}
				return scripted.Say(again[:4], again[4:])
			})
			e := spawnEditor(t, site).begin()
			end := e.send("go")
			e.asked().choose <- once
			e.await("One two")
			holder, held, err := datadir.Dir(site.Data).Holder()
			if err != nil || !held {
				t.Fatalf("no daemon was started: %v", err)
			}
			harness.Check(t, syscall.Kill(holder.PID, syscall.SIGKILL))
			e.finish(end)
			e.shows("user: go\nexecute completed: Run echo x | tee -a count\n  \"```\\nx\\n```\"\nagent: " + want +
				"\n")
			later := spawnEditor(t, site)
			later.load(e.id)
			later.await("```\"\nagent: " + again + "\n")
			if site.Read("count") != "x\n" {
				t.Errorf("the command left %q", site.Read("count"))
			}
		})
	}
}

func TestTheDaemonIsStartedOnDemandAndOutlasted(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, obey)
	e := spawnEditor(t, site).begin()
	end := e.send(`bash {"command":"printf ran"}`)
	ask := e.asked()
	harness.Check(t, holdfast(site, "stop").Run())
	// The answer waits for the next daemon, whoever starts it.
	ask.choose <- once
	harness.Check(t, holdfast(site, "inbox").Run())
	expect(t, e.finish(end), "ran")

	harness.Check(t, holdfast(site, "stop").Run())
	expect(t, e.say("again"), "You said: again")
	if len(e.asks) > 0 {
		t.Error("the approval was asked for twice")
	}

	site.Environ = append(site.Environ, "PROJECT=second")
	other := spawnEditor(t, site)
	other.load(e.id)
	expect(t, other.say(`bash {"command":"printf 'in %s' $PROJECT"}`, once), "in second")
}

func TestADaemonThatCannotStartIsExplained(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, obey)
	e := spawnEditor(t, site)
	site.Configure("no_such_key = 1")
	_, err := e.NewSession(t.Context(), acp.NewSessionRequest{Cwd: site.Workspace, McpServers: []acp.McpServer{}})
	expect(t, fmt.Sprint(err), "config.toml:2", "no_such_key")
	site.Configure()
	expect(t, e.begin().say("mended"), "You said: mended")
}

func TestACPX(t *testing.T) {
	t.Setenv(binaryVariable, binary(t))
	if !npm.Offline(t, npm.ACPX) {
		return
	}
	site := harness.NewSite(t, obey)
	t.Cleanup(func() { _ = holdfast(site, "stop").Run() })
	acpx := func(permissions, prompt string) (string, error) {
		cmd := exec.CommandContext(t.Context(), npm.ACPX.Path(t), permissions, "--agent", binary(t)+" acp",
			"exec", prompt)
		cmd.Env, cmd.Dir = environ(site), site.Workspace
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	output, err := acpx("--approve-all", `write {"path":"a.txt","content":"from acpx\n"}`)
	if err != nil || site.Read("a.txt") != "from acpx\n" {
		t.Fatalf("acpx gave %v:\n%s", err, output)
	}
	expect(t, output, "Write a.txt (completed)", "kind: edit", "diff "+site.Workspace, "Created a.txt", "end_turn")

	if _, held, err := datadir.Dir(site.Data).Holder(); !held {
		t.Errorf("the daemon went with acpx (%v)", err)
	}

	output, _ = acpx("--deny-all", `write {"path":"b.txt","content":"x"}`)
	if expect(t, output, "denied"); site.Read("b.txt") != "" {
		t.Error("the denied write ran")
	}
}
