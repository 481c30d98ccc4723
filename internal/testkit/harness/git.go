package harness

import (
	"os/exec"
	"strings"
)

// Git runs git in a directory as the site's user would, and returns what it prints.
func (s *Site) Git(dir string, args ...string) string {
	s.T.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Ada", "-c", "user.email=ada@example.com"}, args...)...)
	cmd.Dir, cmd.Env = dir, s.Environ
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.T.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSuffix(string(out), "\n")
}

// Commit commits all of the workspace, which becomes a repository on the branch main if it is none.
func (s *Site) Commit(message string) {
	s.T.Helper()
	if s.Read(".git/HEAD") == "" {
		s.Git(s.Workspace, "init", "--quiet", "--template=", "--initial-branch=main")
	}
	s.Git(s.Workspace, "add", "--all")
	s.Git(s.Workspace, "commit", "--quiet", "--allow-empty", "-m", message)
}
