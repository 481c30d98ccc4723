//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

const taskPrompt = "arena:code task="

// action is what a step does, with whichever tool the product has for that.
type action int

const (
	reads action = iota
	searches
	globs
	edits
	runs
)

// step is one tool call of the task.
type step struct {
	action
	// path is a file, or the directory to search. text is a pattern or a command.
	path, text string
	// If old is set, the step turns it into new in the file.
	old, new string
	// shows are texts that its result must have.
	shows []string
}

// steps are ten rounds of a search, four reads, a listing, two edits and two commands. Every other round searches
// and lists the whole repository, and the rest one module.
func (p repository) steps() (all []step) {
	for round := range rounds {
		pkg, within := p.subject(round), "."
		if round%2 == 1 {
			within = filepath.Dir(p.dir(pkg))
		}
		name := func(file int) string { return filepath.Base(p.path(pkg, file)) }
		read := func(file int) step {
			return step{action: reads, path: p.path(pkg, file),
				shows: []string{fmt.Sprintf("Begins %d.%d.", pkg, file), fmt.Sprintf("Ends %d.%d.", pkg, file)}}
		}
		edit := func(file int) step {
			return step{action: edits, path: p.path(pkg, file),
				old: limitLine(pkg, file, 1), new: limitLine(pkg, file, 2)}
		}
		last := []step{
			{action: runs, text: "git diff " + p.dir(pkg), shows: []string{"+" + edit(0).new, "+" + edit(3).new}},
			{action: runs, text: "sh scripts/format " + p.path(pkg, 1), path: p.path(pkg, 1),
				old: ":= unformatted", new: ":= formatted", shows: []string{fmt.Sprint("= formatted", pkg)}},
			{action: runs, text: "git status --short", shows: []string{"M " + p.path(pkg, 0), "M " + p.path(pkg, 3)}},
		}
		all = append(all,
			step{action: searches, path: within, text: fmt.Sprintf(`Register%dHook\(`, pkg),
				shows: []string{name(0), name(1), name(2), name(3)}},
			read(0), read(1),
			step{action: globs, path: within, text: fmt.Sprintf("**/*_%d_*.go", pkg),
				shows: []string{name(0), name(filesInPackage - 1)}},
			read(2), edit(0),
			step{action: runs, text: "sh scripts/test " + p.dir(pkg), shows: []string{edit(0).new}},
			read(3), edit(3), last[round%len(last)])
	}
	return all
}

// task is one turn's way through the steps.
type task struct {
	number int
	dir    string
	steps  []step
	call   toolbox

	mu sync.Mutex
	// called counts the steps that the model has asked for, and done those whose results it has seen.
	called, done int
	bytes        int
	fault        error
}

func (t *task) prompt() string { return fmt.Sprint(taskPrompt, t.number) }

func (t *task) progress() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.done
}

func (t *task) callID(step int) string { return fmt.Sprintf("call_%d_%d_x", t.number, step) }

// reply checks the result of the last step, and asks for the next.
func (t *task) reply(body []byte) scripted.Reply {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bytes += len(body); t.called > t.done && t.fault == nil {
		if t.fault = t.check(body); t.fault == nil {
			t.done++
		}
	}
	if t.fault != nil || t.done == len(t.steps) {
		return scripted.Say("Done.")
	}
	name, arguments := t.call(t.dir, t.steps[t.called])
	t.called++
	return scripted.Reply{Calls: []scripted.Call{{ID: t.callID(t.done), Name: name, Arguments: toJSON(arguments)}}}
}

// check looks only at what follows the call, so that no earlier result can stand in for its own.
func (t *task) check(body []byte) error {
	_, result, _ := bytes.Cut(body, []byte(t.callID(t.done)))
	for _, text := range append([]string{t.callID(t.done)}, t.steps[t.done].shows...) {
		if !bytes.Contains(result, []byte(text)) {
			return fmt.Errorf("the result of step %d lacks %q: %.900s", t.done+1, text, result)
		}
	}
	return nil
}

// verify fails unless the steps that are done have changed their files. Once all are, no other may have changed.
func (t *task) verify(p repository) (done, sent int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	must.OK(t.fault)
	changed := 0
	for _, s := range t.steps[:t.done] {
		if s.old != "" {
			var pkg, file int
			must.Get(fmt.Sscanf(s.path[strings.IndexByte(s.path, '_'):], "_%d_%d.go", &pkg, &file))
			got := string(must.Get(os.ReadFile(filepath.Join(t.dir, s.path))))
			must.Hold(got == strings.Replace(p.source(pkg, file), s.old, s.new, 1), "%s is not as it should be", s.path)
			changed++
		}
	}
	if t.done == len(t.steps) {
		status := git(t.dir, nil, "status", "--short")
		must.Hold(strings.Count(status, "\n") == changed, "%d files should have changed:\n%s", changed, status)
	}
	return t.done, t.bytes
}
