package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The scan runs before every command, so it is bounded. It goes breadth first,
// since secrets are seldom deep.
const (
	maxWorkspaceEntries = 5000
	maxHomeEntries      = 1000
	maxSecrets          = 256
)

// unscanned directories hold other people's files, in great numbers.
var unscanned = []string{".git", "node_modules", "site-packages", "__pycache__", ".cache"}

// credentialDirs are looked at whatever else the home directory holds.
var credentialDirs = []string{".aws", ".cargo", ".config/gcloud", ".config/gh", ".docker", ".kube"}

// scan collects the secret files that a profile should hide.
type scan struct {
	profile   *Profile
	forbidden func(string) bool
	indexes   indexes
	found     []string
}

func findSecrets(profile *Profile, home string, forbidden func(string) bool) []string {
	s := &scan{profile: profile, forbidden: forbidden}
	if home != "" {
		s.home(home)
	}
	s.walk([]string{profile.Workspace}, maxWorkspaceEntries, func(string) bool { return true })
	return outermost(s.found)
}

// home looks at the home directory, its dot directories, and one level further
// in the usual places for credentials.
func (s *scan) home(home string) {
	var usual []string
	for _, name := range credentialDirs {
		usual = append(usual, filepath.Join(home, name))
	}
	for _, name := range []string{".ssh", ".gnupg"} {
		if info, err := os.Lstat(filepath.Join(home, name)); err == nil && s.visit(filepath.Join(home, name), info.Mode()) {
			usual = append(usual, filepath.Join(home, name))
		}
	}
	s.walk(usual, maxHomeEntries, func(dir string) bool { return slices.Contains(usual, filepath.Dir(dir)) })
	s.walk([]string{home}, maxHomeEntries, func(dir string) bool {
		return filepath.Dir(dir) == home && strings.HasPrefix(filepath.Base(dir), ".") && !slices.Contains(usual, dir)
	})
}

func (s *scan) walk(queue []string, budget int, enter func(dir string) bool) {
	for ; len(queue) > 0 && budget > 0; queue = queue[1:] {
		// One huge directory leaves half of the budget to the others.
		entries := readDir(queue[0], budget/2+1)
		budget -= len(entries)
		for _, entry := range entries {
			if path := filepath.Join(queue[0], entry.Name()); s.visit(path, entry.Type()) && enter(path) {
				queue = append(queue, path)
			}
		}
	}
}

// visit hides the path if it is secret, or reports that it is a directory to
// look into.
func (s *scan) visit(path string, mode os.FileMode) bool {
	switch {
	case withinAny(s.profile.Private, path), mode.IsDir() && slices.Contains(unscanned, filepath.Base(path)):
		return false
	case len(s.found) == maxSecrets || !s.forbidden(path):
		return mode.IsDir()
	}
	target := resolve(path)
	info, err := os.Lstat(target)
	if err != nil || withinAny(s.profile.Private, target) || slices.Contains(s.found, target) {
		return false
	}
	inWorkspace := within(s.profile.Workspace, target)
	switch {
	case info.IsDir() && inWorkspace && exists(filepath.Join(target, "pyvenv.cfg")):
		return false // A Python environment, which is often called .env.
	case info.IsDir() && (inWorkspace || !s.wholeDir(path, target)):
		// In the workspace, git would take the files of a hidden directory for deleted.
		return true
	case !info.IsDir() && !info.Mode().IsRegular():
		return false
	case inWorkspace && s.indexes.holds(target):
		// Git would hand its content out anyway, and would trip over a mask.
		return false
	}
	s.found = append(s.found, target)
	return false
}

// wholeDir reports whether a forbidden directory holds nothing that commands need.
func (s *scan) wholeDir(path, target string) bool {
	return !slices.ContainsFunc(s.profile.Writable, func(root string) bool { return within(target, root) }) &&
		!slices.ContainsFunc(readDir(target, maxSecrets), func(entry os.DirEntry) bool {
			return !s.forbidden(filepath.Join(path, entry.Name()))
		})
}
