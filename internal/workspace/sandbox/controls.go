package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// A control is a file or directory that decides what git runs.
type controlKind int

const (
	controlFile controlKind = iota
	controlConfig
	controlHooks
)

const maxHookFiles = 1000

// startupFiles are what a shell runs by itself. A workspace that holds the home could make them.
const startupFiles = `.profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases
	.zshenv .zprofile .zshrc .zlogin`

// findControls finds the controls that a command could change, and makes them read-only.
func (p *Plan) findControls() {
	p.controls = make(map[string]controlKind)
	// A workspace below its repository's root finds the repository by this.
	top, _ := git.Find(p.Workspace)
	for _, entry := range append(p.repositories, under(top, ".git")) {
		p.controlRepository(entry)
	}
	for _, home := range p.homes {
		for name := range strings.FieldsSeq(startupFiles) {
			if path := filepath.Join(home, name); p.Writable.Has(path) || p.mayHave(home, name) {
				p.control(path, controlFile, true)
			}
		}
	}
	p.controlConfigs(p.Workspace, true, p.gitConfigs...)
	for _, path := range p.request.Pinned {
		if path = fspath.Real(path); p.System.KeepsReadOnly() && p.Writable.Has(path) && !p.Writable.Under(path) {
			p.ReadOnly = append(p.ReadOnly, path)
		}
	}
	p.ReadOnly = fspath.Outermost(p.ReadOnly)
	if len(p.ReadOnly) > maxSecrets {
		p.ReadOnly = p.ReadOnly[:maxSecrets]
		p.expose("the workspace holds too many repositories to keep their config and hooks read-only")
	}
}

func (p *Plan) controlRepository(entry string) {
	own, common := git.Dirs(entry)
	if own == "" {
		return
	}
	fixed, workTree := !fspath.Within(p.Workspace, own) || !slices.Contains(p.request.Made, own), entry
	if filepath.Base(entry) == ".git" {
		workTree = filepath.Dir(entry)
	}
	if entry != own {
		p.control(entry, controlFile, fixed)
	}
	p.control(filepath.Join(own, "commondir"), controlFile, fixed)
	// A worktree that this turn made shares these with a repository that it did not make.
	shared := fixed || !slices.Contains(p.request.Made, common)
	p.controlHooks(filepath.Join(common, "hooks"), workTree, shared)
	home := p.env.get("HOME")
	p.controlConfigs(workTree, shared, append(p.gitConfigs, git.ReadConfig(filepath.Join(common, "config"), home))...)
	p.controlConfigs(workTree, fixed, git.ReadConfig(filepath.Join(own, "config.worktree"), home))
}

// controlConfigs takes in config files, and the files that they have git read or run.
func (p *Plan) controlConfigs(workTree string, fixed bool, configs ...*git.Config) {
	for _, config := range configs {
		p.control(config.Path, controlConfig, fixed)
		for _, entry := range config.Entries {
			switch named := p.env.expand(entry.Value); {
			case named == "":
			case entry.Included != nil:
				p.controlConfigs(workTree, fixed, entry.Included)
			case entry.Key == "core.excludesfile":
				p.excludes = fspath.From(workTree, named)
			case entry.Key == "core.attributesfile":
				p.attributes = fspath.From(workTree, named)
			case entry.Key == "core.hookspath":
				p.controlHooks(fspath.From(workTree, named), workTree, fixed)
			case runsProgram(entry.Key):
				p.controlScripts(strings.TrimPrefix(named, "!"), workTree, fixed)
			}
		}
	}
}

// controlScripts takes in the script that a command runs, by itself or after its interpreter.
func (p *Plan) controlScripts(command, workTree string, fixed bool) {
	for word := range strings.FieldsSeq(command) {
		script := fspath.From(workTree, strings.Trim(word, `"'`))
		info, err := os.Stat(script)
		if err == nil && info.Mode().IsRegular() || strings.HasPrefix(word, "./") && err != nil {
			p.control(script, controlFile, fixed)
		}
	}
}

// runsProgram reports whether a key names a program that git starts in its everyday work.
func runsProgram(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	name := key[strings.LastIndexByte(key, '.')+1:]
	return slices.Contains(strings.Fields(`core.fsmonitor core.sshcommand core.pager core.editor credential.helper
		filter.clean filter.smudge filter.process diff.external diff.command diff.textconv merge.driver gpg.program
		hook.command`), section+"."+name)
}

func (p *Plan) controlHooks(dir, workTree string, fixed bool) {
	// Husky's hooks only start the scripts in the directory above.
	if filepath.Base(dir) == "_" && filepath.Dir(dir) != workTree {
		dir = filepath.Dir(dir)
	}
	if target := fspath.Real(dir); fspath.Within(target, workTree) && p.Writable.Has(target) {
		p.expose(fmt.Sprintf("it could change git's hooks, since their directory %.200q holds the work tree", target))
		return
	}
	p.control(dir, controlHooks, fixed)
	for _, entry := range fspath.ReadDir(dir, maxHookFiles) {
		if entry.Type() == os.ModeSymlink {
			p.control(fspath.Real(filepath.Join(dir, entry.Name())), controlFile, fixed)
		}
	}
}

// control takes in a path, each link on the way to it, and where it ends.
func (p *Plan) control(path string, kind controlKind, fixed bool) {
	target := fspath.Real(path) // One that is not absolute is in no tree.
	for step := path; target != path && step != "/"; step = filepath.Dir(step) {
		link := filepath.Join(fspath.Real(filepath.Dir(step)), filepath.Base(step))
		if _, err := os.Readlink(link); err == nil && p.Writable.Has(link) {
			p.controls[link] = controlFile
		}
	}
	if !p.Writable.Has(target) || p.Private.Has(target) || p.Writable.Under(target) {
		return
	}
	if _, known := p.controls[target]; !known {
		p.controls[target] = kind
	}
	if fixed {
		p.ReadOnly = append(p.ReadOnly, target)
	}
}

// makeMountPoints makes the missing directories of hooks, since only what exists can be
// made read-only. An empty one changes nothing for git.
func (p *Plan) makeMountPoints() {
	for _, path := range p.ReadOnly {
		if p.controls[path] == controlHooks && p.System.KeepsReadOnly() && !fspath.Exists(path) {
			_ = inWritable(p.Writable, path, func(root *os.Root, name string) error { return root.Mkdir(name, 0o755) })
		}
	}
}

// inWritable acts on a path through the writable tree that holds it, so that no link of a
// command's making can lead the daemon out of that tree.
func inWritable(writable fspath.Trees, path string, act func(root *os.Root, name string) error) error {
	dir := writable.Root(path)
	if parent := filepath.Dir(path); dir == "" || dir == path || fspath.Real(parent) != parent {
		return fmt.Errorf("%.200s is not where it was", parent)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return act(root, fspath.Relative(dir, path))
}

// createFile never opens what is there already, which could be a pipe or a link.
func createFile(root *os.Root, name, content string, mode os.FileMode) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		_ = root.Remove(name)
	}
	return err
}
