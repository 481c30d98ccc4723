// Package environ decides what the commands of a thread find in their environment:
// their own caller's variables, without the secrets until those are granted.
package environ

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The limits of a caller's environment. Linux starts no program with a longer entry.
const (
	maxVariables  = 4096
	maxEntryBytes = 128<<10 - 1
	maxBytes      = 512 << 10
)

// Environment is what a turn's commands may get.
type Environment struct {
	// Open and Withheld hold NAME=value entries: those that commands get, and the
	// secrets that they get only by a grant.
	Open, Withheld []string
	// Lost names the secrets whose values this node lacks.
	Lost []string
}

// With returns the entries of a command that has been granted some secrets.
func (e Environment) With(granted []string) []string {
	isGranted := func(entry string) bool { return slices.Contains(granted, nameOf(entry)) }
	return append(slices.Clone(e.Open), lists.Filter(e.Withheld, isGranted)...)
}

// Secrets lists the texts that must reach neither the model nor the database.
func (e Environment) Secrets() []string {
	secrets := text.SecretValues(e.Withheld...)
	for _, entry := range e.Withheld {
		// This covers an address whose password is too plain a word to remove by itself.
		if _, value, _ := strings.Cut(entry, "="); strings.Contains(value, "://") {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// Names lists the names of entries.
func Names(entries []string) []string { return lists.Map(entries, nameOf) }

func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

// split takes the secrets out of a list of entries.
func (k *Keeper) split(entries []string) (env Environment) {
	var secrets []string
	plain, before := map[string]bool{}, *k.plain.Load()
	for _, entry := range entries {
		found := len(secrets)
		if !before[entry] {
			secrets = append(secrets, text.SecretValues(entry)...)
		}
		if len(secrets) == found {
			plain[entry] = true
		}
	}
	k.plain.Store(&plain)
	// A secret is one under any name, so a variable that repeats it is withheld too. A path
	// is spared: a toy password is often the name of its project.
	known := text.NewRedactor(secrets...)
	secret := func(entry string) bool {
		_, value, _ := strings.Cut(entry, "=")
		return !plain[entry] || !filepath.IsAbs(value) && known.Redact(value) != value
	}
	// Git refuses to run with only some of its numbered settings, so they go together.
	ofGit := func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_CONFIG_KEY_") || strings.HasPrefix(entry, "GIT_CONFIG_VALUE_") ||
			nameOf(entry) == "GIT_CONFIG_COUNT"
	}
	gitSecret := slices.ContainsFunc(entries, func(entry string) bool { return ofGit(entry) && secret(entry) })
	for _, entry := range entries {
		if secret(entry) || gitSecret && ofGit(entry) {
			env.Withheld = append(env.Withheld, entry)
		} else {
			env.Open = append(env.Open, entry)
		}
	}
	return env
}

// entriesOf checks a caller's variables. Its errors hold no value.
func entriesOf(variables map[string]string) ([]string, error) {
	if len(variables) > maxVariables {
		return nil, thread.Errorf(thread.CodeTooLarge, "env has %d variables; the limit is %d",
			len(variables), maxVariables)
	}
	var entries []string
	size := 0
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		entry := name + "=" + variables[name]
		switch size += len(entry); {
		case name == "" || strings.ContainsAny(name, "=\x00"):
			return nil,
				thread.Errorf(thread.CodeInvalid, `env: a variable's name must not be empty, or hold "=" or NUL`)
		case strings.ContainsRune(entry, 0):
			return nil, thread.Errorf(thread.CodeInvalid, "env: the value of %.80s holds a NUL byte", name)
		case len(entry) > maxEntryBytes:
			return nil, thread.Errorf(thread.CodeTooLarge, "env: %.80s is %d bytes; the limit is 128 KiB",
				name, len(entry))
		case size > maxBytes:
			return nil, thread.Errorf(thread.CodeTooLarge, "env is larger than the limit of %d KiB", maxBytes>>10)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// basics returns the entries that say who and where the user is, and nothing of a project.
func basics(entries []string) []string {
	return Only(entries, []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ"})
}

// Only returns the entries with some names. A name that ends in "_" is a prefix.
func Only(entries, names []string) []string {
	return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			return nameOf(entry) == name || strings.HasSuffix(name, "_") && strings.HasPrefix(entry, name)
		})
	})
}

// Minimal is the environment of a daemon that a client started. That client's PATH
// may lead to one project's tools, so it is replaced by the usual places.
func Minimal(entries []string) []string {
	var dirs []string
	if home := Getenv(entries)("HOME"); filepath.IsAbs(home) {
		for dir := range strings.FieldsSeq(
			".local/bin bin go/bin .cargo/bin .volta/bin .bun/bin .pyenv/shims .rbenv/shims " +
				".asdf/shims .local/share/mise/shims .nix-profile/bin") {
			dirs = append(dirs, filepath.Join(home, dir))
		}
	}
	dirs = append(dirs, "/opt/homebrew/bin", "/usr/local/go/bin", "/run/current-system/sw/bin",
		"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return !fspath.Exists(dir + "/.") })
	return overlay(basics(entries), []string{"PATH=" + strings.Join(dirs, ":")})
}

// WithoutProject takes a project's directories, and relative ones, off the PATH. The home
// directory and those above it are no project.
func WithoutProject(entries []string, project string) []string {
	isProject := !fspath.Within(project, Getenv(entries)("HOME"))
	dirs := slices.DeleteFunc(filepath.SplitList(Getenv(entries)("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || isProject && fspath.Within(project, dir)
	})
	return overlay(entries, []string{"PATH=" + strings.Join(dirs, ":")})
}

// Getenv looks a variable up in a list of entries, of which the last counts.
func Getenv(entries []string) func(string) string {
	return func(name string) string {
		for _, entry := range slices.Backward(entries) {
			if rest, ok := strings.CutPrefix(entry, name); ok && strings.HasPrefix(rest, "=") {
				return rest[1:]
			}
		}
		return ""
	}
}

// overlay returns top, after the entries of base that it does not replace.
func overlay(base, top []string) []string {
	names := Names(top)
	replaced := func(entry string) bool { return slices.Contains(names, nameOf(entry)) }
	return append(slices.DeleteFunc(slices.Clone(base), replaced), top...)
}

// Keeper stores callers' environments, and gives each turn its own. It is safe for
// concurrent use.
type Keeper struct {
	// fallback is for threads that were given none, and basics lies under all others.
	fallback func() Environment
	basics   []string
	// barred recognizes an entry that no command may get, even by a grant.
	barred func(entry string) bool
	// plain holds the entries of the last environment that show no secret by themselves.
	// That is slow to find out, and the next environment is nearly always much the same.
	plain atomic.Pointer[map[string]bool]

	mu      sync.Mutex
	secrets datadir.Secrets
	// pending counts, for each file, the requests that have yet to commit it.
	pending map[string]int
	// unused holds the files that the sweep under way may remove.
	unused []string
}

// NewKeeper returns a Keeper whose threads get fallback unless a caller says otherwise.
// What barred recognizes may grow, as a reload names more keys.
func NewKeeper(secrets datadir.Secrets, fallback []string, barred func(entry string) bool) *Keeper {
	k := &Keeper{basics: basics(fallback), barred: barred, secrets: secrets, pending: map[string]int{}}
	k.fallback = sync.OnceValue(func() Environment { return k.split(fallback) })
	k.plain.Store(new(map[string]bool))
	return k
}

// Keep makes the secrets among a caller's variables durable, and returns what the
// database may hold: nil for nil. Call done once that is committed, or will not be.
func (k *Keeper) Keep(variables map[string]string) (stored *decide.Environment, done func(), err error) {
	entries, err := entriesOf(variables)
	if variables == nil || err != nil {
		return nil, func() {}, err
	}
	env := k.split(slices.DeleteFunc(entries, k.barred))
	stored = &decide.Environment{Open: env.Open, Secret: Names(env.Withheld)}
	if len(env.Withheld) == 0 {
		return stored, func() {}, nil
	}
	data, _ := json.Marshal(env.Withheld) // Strings always encode.
	k.mu.Lock()
	defer k.mu.Unlock()
	file, err := k.secrets.Put(string(data))
	if err != nil {
		return nil, nil, thread.Errorf(thread.CodeUnavailable, "the secrets in env cannot be stored: %v", err)
	}
	stored.SecretsFile = file
	k.pending[file]++
	k.unused = slices.DeleteFunc(k.unused, func(name string) bool { return name == file })
	return stored, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.pending[file]--; k.pending[file] == 0 {
			delete(k.pending, file)
		}
	}, nil
}

// walledBasics are all that a thread with an owner has without being given it.
var walledBasics = []string{
	"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/go/bin", "LANG=C.UTF-8", "USER=user",
}

// Load returns the environment that was stored, or for nil the daemon's.
func (k *Keeper) Load(stored *decide.Environment) (env Environment, err error) {
	base := k.basics
	if stored != nil && stored.Walled {
		base = walledBasics
	}
	if stored == nil {
		env = k.fallback()
	} else if env.Open = overlay(base, stored.Open); stored.SecretsFile != "" {
		data, err := k.secrets.Get(stored.SecretsFile)
		if err == nil {
			err = json.Unmarshal(data, &env.Withheld)
		}
		if errors.Is(err, fs.ErrNotExist) {
			env.Lost = stored.Secret
		} else if err != nil {
			return env, fmt.Errorf("the secrets of the thread's env cannot be read: %w", err)
		}
	}
	env.Open = slices.DeleteFunc(slices.Clone(env.Open), k.barred)
	env.Withheld = slices.DeleteFunc(slices.Clone(env.Withheld), k.barred)
	return env, nil
}

// Sweep removes the secrets that nothing refers to. Only one may run at a time.
func (k *Keeper) Sweep(inUse func() (map[string]bool, error)) error {
	k.mu.Lock()
	k.unused = slices.DeleteFunc(k.secrets.Names(), func(name string) bool { return k.pending[name] > 0 })
	none := len(k.unused) == 0
	k.mu.Unlock()
	if none {
		return nil
	}
	used, err := inUse()
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, name := range k.unused {
		if !used[name] {
			err = errors.Join(err, k.secrets.Remove(name))
		}
	}
	return err
}
