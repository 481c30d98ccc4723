//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

func TestATaskFailsUnlessItsWorkWasDone(t *testing.T) {
	project := repository{files: rounds * filesInPackage}
	dir := project.checkouts(t.TempDir(), 1)[0]
	// play answers the first round's calls with what its steps should show, and does its edits if told to.
	play := func(spoil *strings.Replacer, edit bool) error {
		task := &task{dir: dir, steps: project.steps()[:10], call: toolboxes["holdfast"]}
		body := task.prompt()
		for calls := task.reply(nil).Calls; len(calls) > 0; calls = task.reply([]byte(body)).Calls {
			s := task.steps[task.done]
			body += fmt.Sprintln(calls[0], calls[0].ID, spoil.Replace(strings.Join(s.shows, " ")))
			if path := dir + "/" + s.path; edit && s.old != "" {
				changed := strings.Replace(string(must.Get(os.ReadFile(path))), s.old, s.new, 1)
				must.OK(os.WriteFile(path, []byte(changed), 0))
			}
		}
		return must.Catch(func() { task.verify(project) })
	}
	fails := func(err error, want string) {
		if t.Helper(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	whole := strings.NewReplacer()
	fails(play(strings.NewReplacer("Ends 0.1.", ""), false), `step 3 lacks "Ends 0.1."`)
	// The edit's own call has that text, before the test script's.
	fails(play(strings.NewReplacer("Limit0_0 = 2", ""), false), "step 7 lacks")
	fails(play(whole, false), "is not as it should be")
	must.OK(play(whole, true))
	must.OK(exec.Command("touch", dir+"/stray").Run())
	fails(play(whole, false), "2 files should have changed")
}
