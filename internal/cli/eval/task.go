// Package eval gives tasks to an agent, each in a fresh copy of its repository, and checks the results.
package eval

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/tools/txtar"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

const (
	taskFile       = "task.toml"
	maxTasks       = 10_000
	defaultTimeout = 5 * time.Minute
)

// Task is a repository, a prompt and a check.
type Task struct {
	Name string
	spec
	// Dir is its folder, or empty if it is built in.
	Dir string
	fs  fs.FS
	// check and solution are read before any agent runs, so none can change them.
	check, solution files
}

// spec is what a task's file says.
type spec struct {
	Prompt string `toml:"prompt"`
	Check  string `toml:"check"`
	// Timeout and Network are the check's.
	Timeout string `toml:"timeout"`
	Network bool   `toml:"network"`
	// Protect matches the files that are put back as they were, before the check.
	Protect  []string `toml:"protect"`
	Requires []string `toml:"requires"`
	// Repository and Commit stand in for the folder repo.
	Repository string `toml:"repository"`
	Commit     string `toml:"commit"`

	timeout time.Duration
}

// The built-in tasks are archives, which keeps their code out of this module.
//
//go:embed tasks/*.txtar
var archives embed.FS

// BuiltIn returns the tasks that come with holdfast.
func BuiltIn() (tasks []*Task, _ error) {
	entries, _ := archives.ReadDir("tasks") // It is embedded.
	for _, entry := range entries {
		data, _ := archives.ReadFile("tasks/" + entry.Name())
		folder, err := txtar.FS(txtar.Parse(data))
		if err != nil {
			return nil, err
		}
		task, err := read(strings.TrimSuffix(entry.Name(), ".txtar"), "", folder)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

// CopyTo writes a task's folder into a directory, and replaces no file.
func (t *Task) CopyTo(dir string) error { return os.CopyFS(filepath.Join(dir, t.Name), t.fs) }

// Load reads the task in a folder, or else the one in each of its folders. The folder's path is absolute.
func Load(dir string) (tasks []*Task, _ error) {
	if fspath.Exists(filepath.Join(dir, taskFile)) {
		task, err := read(filepath.Base(dir), dir, os.DirFS(dir))
		return []*Task{task}, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		// A folder that only looks like a task is a mistake, which must not pass for a smaller set.
		folder := filepath.Join(dir, entry.Name())
		if !slices.ContainsFunc([]string{taskFile, "repo", "check"}, func(name string) bool {
			return fspath.Exists(filepath.Join(folder, name))
		}) {
			continue
		}
		task, problem := read(entry.Name(), folder, os.DirFS(folder))
		if tasks, err = append(tasks, task), errors.Join(err, problem); len(tasks) > maxTasks {
			return nil, fmt.Errorf("%s has more than %d tasks", dir, maxTasks)
		}
	}
	if err == nil && len(tasks) == 0 {
		err = fmt.Errorf("there is no %s in %s, or in a folder of it", taskFile, dir)
	}
	return tasks, err
}

func read(name, dir string, folder fs.FS) (*Task, error) {
	t := &Task{Name: name, Dir: dir, fs: folder}
	source, err := fs.ReadFile(folder, taskFile)
	if err == nil {
		t.spec, err = parse(source)
	}
	if err == nil {
		err = t.readFolders()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(cmp.Or(dir, name), taskFile), err)
	}
	return t, nil
}

func (t *Task) readFolders() (err error) {
	info, _ := fs.Stat(t.fs, "repo")
	if (info != nil && info.IsDir()) == (t.Repository != "") {
		return errors.New("a task needs either a folder named repo beside this file, or the key repository")
	}
	if t.Repository != "" {
		t.Repository = fspath.From(t.Dir, fspath.FromHome(os.Getenv("HOME"), t.Repository))
	}
	if t.check, err = readFiles(t.fs, "check", "**"); err == nil {
		t.solution, err = readFiles(t.fs, "solution", "**")
	}
	return err
}

func parse(source []byte) (s spec, _ error) {
	source, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), source) // It replaces bad bytes.
	// A shell would take a carriage return for part of a word.
	lines := strings.NewReader(strings.ReplaceAll(string(source), "\r\n", "\n"))
	err := toml.NewDecoder(lines).DisallowUnknownFields().Decode(&s)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return s, fmt.Errorf("line %d: the key %q is not one of prompt, check, timeout, network, protect, requires, "+
			"repository and commit", line, strings.Join(unknown.Errors[0].Key(), "."))
	} else if invalid, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := invalid.Position()
		return s, fmt.Errorf("line %d: %w", line, err)
	} else if err != nil {
		return s, err
	}
	s.Prompt = strings.TrimSpace(s.Prompt)
	s.timeout, err = time.ParseDuration(cmp.Or(s.Timeout, defaultTimeout.String()))
	switch bad := slices.IndexFunc(s.Protect, isBadGlob); {
	case s.Prompt == "":
		return s, errors.New("prompt is missing: say what the agent is to do")
	case strings.TrimSpace(s.Check) == "":
		return s, errors.New(`check is missing: give a command that passes once the task is done, such as "npm test"`)
	case err != nil || s.timeout <= 0:
		return s, fmt.Errorf(`timeout is %q: give a time such as "90s" or "10m"`, s.Timeout)
	case bad >= 0:
		return s, fmt.Errorf(`protect has %q: give a glob from the repository's top, such as "tests/**"`,
			s.Protect[bad])
	case s.Commit != "" && s.Repository == "":
		return s, errors.New("commit needs repository")
	}
	return s, nil
}

func isBadGlob(glob string) bool { return !fs.ValidPath(glob) || !doublestar.ValidatePattern(glob) }
