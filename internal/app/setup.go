package app

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/setup"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/thread"
)

// ownSetup is the one switch for the operator's own instructions, skills, agents and commands.
func ownSetup(opts Options) (own setup.Own) {
	own.Home = environ.Getenv(opts.Environ)("HOME")
	if path, err := filepath.Abs(opts.Config.Path); err == nil && opts.Config.Path != "" {
		own.ConfigDir = filepath.Dir(path)
	}
	return own
}

// findSetup reads a workspace's set-up, for a turn, the API and the doctor alike.
// Links are the digests of what is trusted to lead out of the project.
func findSetup(opts Options, files workspace.Browser, at workspace.Scope, links []string) *setup.Setup {
	return setup.Find(files, setup.Place{
		Workspace: at.Workspace, Own: ownSetup(opts),
		Hides:  func(path string) bool { return at.Guard.Hides("read", path) },
		Trusts: func(part thread.SetupPart) bool { return at.Trusted || slices.Contains(links, part.Digest) },
	})
}

func (a *App) setupOf(_ decide.View, at workspace.Scope, links []string) *setup.Setup {
	return findSetup(a.opts, a.machine, at, links)
}

// Setup lists what a workspace holds for agents.
func (a *App) Setup(_ context.Context, dir string) (thread.Setup, error) {
	dir, err := a.machine.Resolve(dir)
	if err != nil {
		return thread.Setup{}, thread.Errorf(thread.CodeInvalid, "%v", err)
	}
	guard := a.live.Load().current.policy.Guard(policy.Authority{Workspace: dir})
	found := findSetup(a.opts, a.machine, workspace.Scope{Workspace: dir, Guard: &guard}, nil)
	return text.Redacted(a.redactor, found.Report()), nil
}

// examineSetup has a finding for each part of the current directory's set-up. None is a failure, as none stops a turn.
func examineSetup(opts Options) (findings []Finding) {
	dir, _ := filepath.Abs(opts.Workspace) // If this fails, so does the next.
	dir, err := workspace.Resolve(dir)
	if err != nil {
		return []Finding{{"workspace", Warning, err.Error()}}
	}
	rules := policy.New(opts.Config.Rules, privatePaths(opts.Dir, opts.Config.Path))
	guard := rules.Guard(policy.Authority{Workspace: dir})
	found := findSetup(opts, workspace.Browse(), workspace.Scope{Workspace: dir, Guard: &guard}, nil)
	for _, part := range found.Report().Parts {
		finding := Finding{string(part.Kind), Warning, found.Describe(part)}
		if part.Status == thread.SetupLoaded {
			finding.Verdict = Well
		}
		findings = append(findings, finding)
	}
	return findings
}
