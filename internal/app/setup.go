package app

import (
	"context"
	"path/filepath"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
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
func findSetup(opts Options, files workspace.Browser, dir string, guard policy.Guard) *setup.Setup {
	return setup.Find(files, setup.Place{
		Workspace: dir, Own: ownSetup(opts), Hides: func(path string) bool { return guard.Hides("read", path) },
	})
}

// Setup lists what a workspace holds for agents.
func (a *App) Setup(_ context.Context, dir string) (thread.Setup, error) {
	dir, err := a.machine.Resolve(dir)
	if err != nil {
		return thread.Setup{}, thread.Errorf(thread.CodeInvalid, "%v", err)
	}
	guard := a.live.Load().current.policy.Guard(policy.Authority{Workspace: dir})
	return text.Redacted(a.redactor, findSetup(a.opts, a.machine, dir, guard).Report()), nil
}

// examineSetup has a finding for each part of the current directory's set-up. None is a failure, as none stops a turn.
func examineSetup(opts Options) (findings []Finding) {
	dir, _ := filepath.Abs(opts.Workspace) // If this fails, so does the next.
	dir, err := workspace.Resolve(dir)
	if err != nil {
		return []Finding{{"workspace", Warning, err.Error()}}
	}
	rules := policy.New(opts.Config.Rules, privatePaths(opts.Dir, opts.Config.Path))
	found := findSetup(opts, workspace.Browse(), dir, rules.Guard(policy.Authority{Workspace: dir}))
	for _, part := range found.Report().Parts {
		finding := Finding{string(part.Kind), Warning, found.Describe(part)}
		if part.Status == thread.SetupLoaded {
			finding.Verdict = Well
		}
		findings = append(findings, finding)
	}
	return findings
}
