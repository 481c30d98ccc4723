// Package trust reads what a repository would have holdfast run or allow: hooks, MCP servers and permissions,
// in the files of Claude Code and Codex. It compares that with what the user has trusted, and says what is in force.
package trust

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/saved"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// ServersFile is where a project lists its MCP servers.
	ServersFile = ".mcp.json"
	codexFile   = ".codex/hooks.json"
	// ProjectVariable tells hooks and servers the directory whose file names them.
	ProjectVariable = "CLAUDE_PROJECT_DIR"
)

var files = []string{".claude/settings.json", ".claude/settings.local.json", codexFile, ServersFile}

// Place is a workspace, with the directories whose files and trust reach it.
type Place struct {
	home string
	// layers begin with the workspace, and go up.
	layers []layer
}

type layer struct {
	dir string
	// origin is the same directory in the main checkout, if dir is in a linked worktree.
	origin string
	// near says that it is in the workspace's repository. The files of any other count only if it was trusted.
	near bool

	record  thread.Trust
	entries []thread.TrustEntry
	skipped []thread.SetupPart
	// broken lists the files that could not be read whole.
	broken []string
}

// At returns the place of a workspace, which has no symlinks in its path.
//
// Trust reaches all below its directory, whatever repositories lie between. If it stopped at one,
// an agent could shake off the hooks with git init.
func At(workspace, home string) *Place {
	p := &Place{home: fspath.Real(home)}
	top, _ := git.Find(workspace)
	tree, main := outermostWorktree(top)
	for dir, below := workspace, ""; dir != below; dir, below = filepath.Dir(dir), dir {
		l := layer{dir: dir, near: fspath.Within(cmp.Or(top, workspace), dir)}
		if main != "" && fspath.Within(tree, dir) {
			l.origin = filepath.Join(main, fspath.Relative(tree, dir))
		}
		// What lies in the home directory is the user's set-up for other programs, and no project's.
		if dir == workspace || dir != p.home {
			p.layers = append(p.layers, l)
		}
	}
	return p
}

// outermostWorktree returns the top of the worktree that a repository is or lies in, and that of its main checkout.
func outermostWorktree(top string) (tree, main string) {
	for below := ""; top != "" && top != below; {
		if checkout := mainCheckout(top); checkout != "" {
			tree, main = top, checkout
		}
		below = top
		top, _ = git.Find(filepath.Dir(top))
	}
	return tree, main
}

// mainCheckout returns the top of the checkout that a worktree was made from, or "". Both kinds
// of worktree are named by what they point to, so no repository can claim to be one.
func mainCheckout(top string) string {
	if origin := git.Origin(top); origin != top {
		return origin
	}
	if shared := git.SharedDir(top); filepath.Base(shared) == ".git" {
		return filepath.Dir(shared)
	}
	return ""
}

// Dirs lists the directories whose records [Place.Read] needs.
func (p *Place) Dirs() (dirs []string) {
	for _, l := range p.layers {
		if dirs = append(dirs, l.dir); l.origin != "" {
			dirs = append(dirs, l.origin)
		}
	}
	return dirs
}

// Read reads the place's files, and compares them with what was trusted.
func (p *Place) Read(records []thread.Trust) {
	var origins []string
	for i := range p.layers {
		l := &p.layers[i]
		if origins = append(origins, l.origin); slices.Contains(origins, l.dir) {
			continue // A worktree that lies in its main checkout has had these.
		}
		of := func(dir string) thread.Trust {
			return lists.Find(records, func(t thread.Trust) bool { return t.Dir == dir })
		}
		if l.record = of(l.dir); l.record.Dir == "" {
			l.record = of(l.origin)
		}
		if l.near || l.record.Dir != "" {
			l.read()
		}
	}
}

// inherits reports whether it goes by the trust of its main checkout.
func (l *layer) inherits() bool { return l.origin != "" && l.record.Dir == l.origin }

func (l *layer) read() {
	var documents []*document
	for _, name := range files {
		d := load(filepath.Join(l.dir, name), name)
		if d == nil && l.inherits() { // A worktree lacks what git ignores.
			d = load(filepath.Join(l.origin, name), name)
		}
		if d != nil {
			documents = append(documents, d)
		}
	}
	for _, d := range documents {
		for _, part := range d.skipped {
			part.File = filepath.Join(l.dir, part.File)
			l.skipped = append(l.skipped, part)
		}
		if d.broken {
			l.broken = append(l.broken, d.name)
		}
		for _, entry := range d.entries {
			if !slices.ContainsFunc(documents, func(other *document) bool { return other.switchesOff(entry) }) {
				l.add(entry)
			}
		}
	}
	for _, entry := range l.record.Entries {
		if entry.State, entry.Dir = thread.TrustGone, l.dir; !has(l.entries, entry) {
			l.entries = append(l.entries, entry)
		}
	}
}

// load returns nil if there is no such file.
func load(path, name string) *document {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) || !fspath.Exists(filepath.Dir(path)+"/.") {
		return nil
	}
	content, ok := fspath.ReadFile(fspath.Real(path), fspath.MaxTextBytes)
	if !ok {
		return unreadableDocument(name)
	}
	return parse(name, saved.Text([]byte(content)))
}

func (d *document) switchesOff(e thread.TrustEntry) bool {
	return d.noHooks && e.Hook != nil && e.File != codexFile ||
		e.Server != nil && slices.Contains(d.noServers, e.Server.Name)
}

func (l *layer) add(entry thread.TrustEntry) {
	inspected := func(dir string) thread.TrustEntry {
		var code Code
		if entry.Hook != nil {
			code = Inspect(dir, entry.Hook.Command)
		} else if entry.Server != nil {
			code = inspectServer(dir, *entry.Server)
		}
		if code.CRLF != "" && dir == l.dir {
			l.skipped = append(l.skipped, thread.SetupPart{
				Kind: thread.SetupSettings, Name: filepath.Base(code.CRLF), File: code.CRLF,
				Status: thread.SetupSkipped, Cause: "a shell cannot run lines that end in CRLF: save it with LF",
			})
		}
		e := entry
		e.Scripts, e.Runner, e.Line = code.Scripts, code.Runner, 0
		e.Digest, e.Line = digestOf(e), entry.Line
		return e
	}
	found := inspected(l.dir)
	if l.inherits() && entry.Hook != nil && !has(l.record.Entries, found) {
		if there := inspected(l.origin); has(l.record.Entries, there) {
			found = there // Whether its scripts can run here is told when it runs.
		}
	}
	l.enter(found)
}

func (l *layer) enter(entry thread.TrustEntry) {
	if entry.State, entry.Dir = thread.TrustNew, l.dir; has(l.record.Entries, entry) {
		entry.State = thread.TrustKept
	}
	l.entries = slices.DeleteFunc(l.entries, func(e thread.TrustEntry) bool { return e.Digest == entry.Digest })
	l.entries = append(l.entries, entry)
}

func has(entries []thread.TrustEntry, entry thread.TrustEntry) bool {
	return slices.ContainsFunc(entries, func(e thread.TrustEntry) bool { return e.Digest == entry.Digest })
}

func digestOf[T any](value T) string { return fmt.Sprintf("%x", sha256.Sum256(rawjson.Of(value))) }

// AddLinks puts up for trust the parts of the set-up that lead out of the project.
func (p *Place) AddLinks(parts []thread.SetupPart) {
	top := &p.layers[len(lists.Filter(p.layers, func(l layer) bool { return l.near }))-1]
	for _, part := range parts {
		if part.NeedsTrust {
			top.enter(thread.TrustEntry{
				File: fspath.Relative(top.dir, part.File), Line: part.Line, Digest: part.Digest,
				Link: cmp.Or(part.Name, part.File),
			})
		}
	}
}

// Review says what trusting the place would mean.
func (p *Place) Review() thread.Trust {
	review := thread.Trust{Dir: p.layers[0].dir, Entries: []thread.TrustEntry{}}
	for _, l := range slices.Backward(p.layers) {
		review.Entries, review.Skipped = append(review.Entries, l.entries...), append(review.Skipped, l.skipped...)
		if l.record.TrustedAt.After(review.TrustedAt) {
			review.TrustedAt = l.record.TrustedAt
		}
	}
	review.Digest = digestOf(lists.Map(p.Records(), func(t thread.Trust) string { return t.Dir + t.Digest }))
	return review
}

// Records returns what to store if the place is trusted as it is now. One with no entries is to be removed.
// A file that is broken keeps what it had, and of a server only the name is stored, since the rest may hold a key.
func (p *Place) Records() (records []thread.Trust) {
	for _, l := range p.layers {
		record := thread.Trust{Dir: l.dir}
		for _, entry := range l.entries {
			if entry.State == thread.TrustGone && !slices.Contains(l.broken, entry.File) {
				continue
			}
			if entry.State, entry.Dir = "", ""; entry.Server != nil {
				entry.Server = &thread.MCPServer{Name: entry.Server.Name}
			}
			record.Entries = append(record.Entries, entry)
		}
		record.Digest = digestOf(lists.Union(lists.Map(record.Entries, func(e thread.TrustEntry) string {
			return e.Digest
		})))
		if len(l.entries) > 0 {
			records = append(records, record)
		}
	}
	return records
}
