package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/app"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/llama"
	"github.com/holdfast-runtime/holdfast/thread"
)

var wireKinds = []string{"openai-compatible", "openai-responses", "anthropic"}

// llamaUser has a provider, llama, of which the config says only where it is.
func llamaUser(t *testing.T, kind string, window int, cues ...llama.Cue) (*user, *harness.Process) {
	u := newUser(t, say("the wrong model"))
	server := llama.Start(t, window, cues...)
	u.Configure("[providers.llama]", fmt.Sprintf("kind = %q\nbase_url = %q\nmodel = \"toy\"", kind, server.URL))
	return u, server
}

func TestARealServerTakesATurnThroughACallAnOverflowAndACompaction(t *testing.T) {
	t.Parallel()
	for _, kind := range wireKinds {
		t.Run(kind, func(t *testing.T) {
			u, server := llamaUser(t, kind, 28672,
				llama.Cue{When: "not tools and 'needle-in-the-file' in said",
					Say: "The file was read and holds a needle."},
				llama.Cue{When: "'holds a needle' in said", Say: "It has a needle."},
				llama.Cue{When: "'Look in big.txt' in said", Say: llama.Call("read", `{"path": "big.txt"}`)},
			)
			// At four bytes a token this fits. At the toy model's one it does not.
			u.Write("big.txt", "needle-in-the-file\n"+strings.Repeat(strings.Repeat("x", 99)+"\n", 190))
			run := u.run("run", "--provider", "llama", "Look in big.txt").exits(0)
			if got := run.stdout.String(); got != "It has a needle.\n" {
				t.Errorf("the answer is %q: %s", got, run)
			}
			if !strings.Contains(server.Log.String(), "exceeds the available context size") {
				t.Error("the server refused no request for its size")
			}
			id := decode[[]thread.Summary](t, u.run("threads", "--json").exits(0).stdout.String())[0].ID
			snapshot := decode[thread.Snapshot](t, u.run("show", "--json", string(id)).exits(0).stdout.String())
			var done []string
			for _, item := range snapshot.Items {
				if item.Status == thread.Completed && item.Kind != thread.KindStatus {
					done = append(done, string(item.Kind))
				}
			}
			const want = "user_message agent_reasoning tool_call context_compaction agent_reasoning agent_message"
			if got := strings.Join(done, " "); got != want {
				t.Errorf("the turn's items are %s, want %s", got, want)
			}
			if th := snapshot.Thread; th.ContextWindow != 28672 || th.ContextTokens < 3000 {
				t.Errorf("the thread uses %d of %d tokens, which the server did not say", th.ContextTokens,
					th.ContextWindow)
			}
		})
	}
}

func TestDoctorTriesARealServer(t *testing.T) {
	t.Parallel()
	for _, kind := range wireKinds {
		t.Run(kind, func(t *testing.T) {
			u, _ := llamaUser(t, kind, 8192,
				llama.Cue{When: "'walnut' in said", Say: "It is walnut."},
				llama.Cue{When: "'Oslo' in last.content", Say: llama.Call("look_up", `{"city": "Oslo"}`)},
				llama.Cue{When: "'Say hello' in last.content", Say: "Hello."},
			)
			run := u.run("doctor", "--provider", "llama", "--json").exits(0)
			var verdicts []string
			for _, f := range decode[[]app.Finding](t, run.stdout.String()) {
				verdicts = append(verdicts, f.Check+" "+string(f.Verdict))
			}
			const want = "version ok, route ok, text ok, tool call ok, second turn ok, image warning, usage ok, " +
				"window ok"
			if got := strings.Join(verdicts, ", "); got != want {
				t.Errorf("got %s: %s", got, run)
			}
		})
	}
}
