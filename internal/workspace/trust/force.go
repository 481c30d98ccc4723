package trust

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// InForce is what a turn runs under. An agent can change a project's files, so no change to them widens
// it: what restricts stays as it was trusted, and what allows must be both trusted and still there.
type InForce struct {
	Hooks   []Hook
	Rules   []thread.Rule
	Servers []Server
	// Pinned are the scripts that run outside the sandbox, which commands must not change meanwhile.
	Pinned []string
	// Links are the digests of the trusted parts of the set-up that lie outside the project.
	Links []string
	// Blind says why no call may run, if the hooks that would judge it are not known.
	Blind string
	// Alerts are about what was trusted, and for every turn. Notices are for a thread's first.
	Alerts, Notices []string
}

const (
	changedAlert = "%s, or a script named there, has changed since it was trusted. Nothing new in it runs, " +
		"and its trusted hooks and restrictions still hold. To review it, run: holdfast trust"
	untrustedNotice = "The hooks, MCP servers and allowed calls in %s are not trusted, and so are not used. " +
		"To review them, run: holdfast trust"
)

// InForce adds the place's share to what is in force.
func (p *Place) InForce(f *InForce) {
	workspace := p.layers[0].dir
	for _, l := range slices.Backward(p.layers) {
		var differing []string
		for _, entry := range l.entries {
			f.take(l, entry, p.home)
			if entry.Link == "" && (entry.State == thread.TrustGone || entry.Waits()) {
				differing = append(differing, fspath.Relative(workspace, filepath.Join(l.dir, entry.File)))
			}
		}
		names, trusted := strings.Join(lists.Union(differing), ", "), l.record.Dir != ""
		if names != "" && trusted {
			f.Alerts = append(f.Alerts, fmt.Sprintf(changedAlert, names))
		} else if names != "" {
			f.Notices = append(f.Notices, fmt.Sprintf(untrustedNotice, names))
		}
		f.tellOfSkipped(l.skipped, workspace, trusted && l.broken != nil)
	}
}

func (f *InForce) take(l layer, entry thread.TrustEntry, home string) {
	switch kept := entry.State == thread.TrustKept; {
	case entry.Hook != nil && entry.State != thread.TrustNew:
		hook := newHook(entry, l.dir, home)
		if l.inherits() {
			hook.Origin = l.origin
		}
		if f.Hooks = append(f.Hooks, hook); entry.Runner == "" {
			f.pin(l.dir, entry.Scripts)
		}
	case entry.Link != "" && entry.State != thread.TrustNew:
		f.Links = append(f.Links, entry.Digest)
	case entry.Server != nil && kept:
		f.Servers = append(f.Servers, Server{*entry.Server, l.dir, entry.Digest, entry.Scripts, entry.Runner})
		f.pin(l.dir, entry.Scripts)
	case entry.Restricts(), entry.Permission != nil && kept:
		if rule, err := translate(*entry.Permission, l.dir, home); err == nil {
			f.Rules = append(f.Rules, rule)
		}
	}
}

func (f *InForce) pin(dir string, scripts []thread.Script) {
	for _, script := range scripts {
		path := filepath.Join(dir, script.Path)
		if folder := filepath.Dir(path); forHooks(folder) && folder != dir {
			path = folder
		}
		if script.Digest != "" && !slices.Contains(f.Pinned, path) {
			f.Pinned = append(f.Pinned, path)
		}
	}
}

func (f *InForce) tellOfSkipped(parts []thread.SetupPart, workspace string, urgent bool) {
	const most = 5
	lines := lists.Map(lists.Filter(parts, isSkipped), func(part thread.SetupPart) string {
		return "Skipped " + describe(part, workspace)
	})
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("Skipped %d more: see holdfast doctor", len(lines)-most))
	}
	if notice := strings.Join(lines, "\n"); notice != "" && urgent {
		f.Alerts = append(f.Alerts, notice)
	} else if notice != "" {
		f.Notices = append(f.Notices, notice)
	}
}

func isSkipped(part thread.SetupPart) bool { return part.Status == thread.SetupSkipped }

func describe(part thread.SetupPart, workspace string) string {
	where := fmt.Sprintf("%s:%d", fspath.Relative(workspace, part.File), part.Line)
	if part.Name != "" {
		where = part.Name + " in " + where
	}
	return where + ": " + part.Cause
}

// Own reads the user's own file of hooks, which needs no trust, as the config needs none. It also
// returns what the file holds.
func Own(path, workspace, home string) (f InForce, _ thread.Trust) {
	d := load(path, path)
	if d == nil {
		return f, thread.Trust{}
	}
	d.entries = slices.DeleteFunc(d.entries, d.switchesOff)
	for i, entry := range d.entries {
		if d.entries[i].State = thread.TrustKept; entry.Hook != nil {
			hook := newHook(entry, workspace, home)
			hook.Own = true
			f.Hooks = append(f.Hooks, hook)
		} else {
			f.take(layer{dir: workspace}, d.entries[i], home)
		}
	}
	if f.tellOfSkipped(d.skipped, workspace, d.broken); d.broken {
		f.Blind = "the user's hooks cannot be read, so nothing runs until they mend " + path
	}
	return f, thread.Trust{Entries: d.entries, Skipped: d.skipped}
}
