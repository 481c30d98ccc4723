package owners_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/npm"
)

// pages is a profile with a tool of each kind that a page can meet.
const pages = `
[profiles.shop]
tools = ["request_user_input", "spawn_agent"]
dynamic_tools = [
	{ name = "refund", input_schema = "{}", needs_approval = true, show_result = true },
	{ name = "locate", input_schema = "{}", in_browser = true },
	{ name = "share", input_schema = "{}", in_browser = true, needs_approval = true },
]
`

// talker is a model whose prompts say what it does. The first reply to "hold ..." or "cut ..." stops half way,
// until that prompt is released.
type talker struct{ tried, gates sync.Map }

func (m *talker) gate(prompt string) chan struct{} {
	gate, _ := m.gates.LoadOrStore(prompt, make(chan struct{}))
	return gate.(chan struct{})
}

func (m *talker) reply(request *scripted.Request) scripted.Reply {
	prompt := request.LastUser()
	verb, rest, _ := strings.Cut(prompt, " ")
	_, again := m.tried.LoadOrStore(prompt, true)
	switch {
	case request.Step() > 0 && verb != "recall":
		return scripted.Say("heard: " + strings.Join(request.Results(), " & "))
	case verb == "recall" || strings.Contains(prompt, "a receipt"):
		return scripted.Say(strings.Join(lists.Map(request.Messages, scripted.Message.Said), "|"))
	case verb == "think":
		return scripted.Reply{Reasoning: []string{"Let me ", "see."}, Text: []string{"It is ", "é 42."}}
	case verb == "fail":
		return scripted.Reply{Status: http.StatusNotFound, Body: `{"error":{"message":"no such model"}}`}
	case verb == "use":
		reply := scripted.Say("On it.")
		for call := range strings.SplitSeq(rest, "; ") {
			name, input, _ := strings.Cut(call, " ")
			reply.Calls = append(reply.Calls, scripted.Call{Name: name, Arguments: input})
		}
		return reply
	case verb != "hold" && verb != "cut":
		return scripted.Say("heard: " + prompt)
	case again && strings.HasPrefix(rest, "other"):
		return scripted.Say("Good", "bye")
	case again:
		return scripted.Say("Hel", "lo ", "world")
	}
	return scripted.Reply{Text: []string{"Hello ", "world"}[:2-strings.Count(verb, "cut")], Cut: verb == "cut",
		Pause: func(ctx context.Context) {
			select {
			case <-m.gate(prompt):
			case <-ctx.Done():
			}
		}}
}

// The script has the checks. It asks this test to release a reply, or to kill the daemon and start another.
func TestTheBrowsersOwnPackagesWork(t *testing.T) {
	modules := []string{npm.AISDK6.Path(t), npm.AISDK7.Path(t), npm.AGUI.Path(t)}
	dbtest.Each(t, func(t *testing.T) {
		model := new(talker)
		site := harness.NewSite(t, model.reply, `lease_ttl = "2s"`, pages)
		daemon, kill, restarted := site.Spawn(), make(chan struct{}), make(chan string)
		control := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if prompt := r.FormValue("release"); prompt != "" {
				close(model.gate(prompt))
				return
			}
			close(kill)
			_, _ = io.WriteString(w, <-restarted)
		}))
		defer control.Close()
		defer close(restarted)
		ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
		defer cancel()
		script := exec.CommandContext(ctx, "node",
			append([]string{"testdata/pages.mjs", daemon.URL, harness.Token, control.URL}, modules...)...)
		script.Env = []string{"PATH=" + os.Getenv("PATH")}
		ended := make(chan string, 1)
		go func() {
			output, err := script.CombinedOutput()
			ended <- fmt.Sprintf("%s%v", output, err)
		}()
		select {
		case output := <-ended:
			t.Fatal(output)
		case <-kill:
		}
		daemon.Kill()
		restarted <- site.Spawn().URL
		equal(t, <-ended, "all is well\n<nil>")
	})
}
