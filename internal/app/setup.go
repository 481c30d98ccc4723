package app

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/setup"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/trust"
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
	own := ownSetup(opts)
	if at.Walled {
		own, files = setup.Own{}, workspace.Fenced(files, at.Workspace)
	}
	return setup.Find(files, setup.Place{
		Workspace: at.Workspace, Own: own,
		Hides:  func(path string) bool { return at.Guard.Hides("read", path) },
		Trusts: func(part thread.SetupPart) bool { return at.Trusted || slices.Contains(links, part.Digest) },
	})
}

func (a *App) setupOf(_ *decide.View, at workspace.Scope, links []string) *setup.Setup {
	return findSetup(a.opts, a.machine, at, links)
}

// survey reads all of a workspace's set-up, as the operator's threads would have it. The place says what to trust.
func survey(opts Options, files workspace.Browser, rules *policy.Policy, dir string,
	trusted func(dirs ...string) ([]thread.Trust, error),
) (*setup.Setup, *trust.Place, error) {
	place := trust.At(dir, ownSetup(opts).Home)
	records, err := trusted(place.Dirs()...)
	place.Read(records)
	var inForce trust.InForce
	place.InForce(&inForce)
	guard := rules.With(inForce.Rules).Guard(policy.Authority{Workspace: dir})
	found := findSetup(opts, files, workspace.Scope{Workspace: dir, Guard: &guard}, inForce.Links)
	place.AddLinks(found.Parts)
	found.Parts = append(found.Parts, programParts(opts, place)...)
	return found, place, err
}

func (a *App) survey(ctx context.Context, dir string) (*setup.Setup, *trust.Place, error) {
	dir, err := a.machine.Resolve(dir)
	if err != nil {
		return nil, nil, thread.Errorf(thread.CodeInvalid, "%v", err)
	}
	return survey(a.opts, a.machine, a.live.Load().current.policy, dir, func(dirs ...string) ([]thread.Trust, error) {
		return a.Store().Trusted(ctx, dirs...)
	})
}

// Setup lists what a workspace holds for agents.
func (a *App) Setup(ctx context.Context, dir string) (thread.Setup, error) {
	found, _, err := a.survey(ctx, dir)
	if err != nil {
		return thread.Setup{}, err
	}
	return text.Redacted(a.redactor, found.Report()), nil
}

// Project reads all that a directory has to be trusted for, and compares it with the store.
func (a *App) Project(ctx context.Context, dir string) (*trust.Place, error) {
	_, place, err := a.survey(ctx, dir)
	return place, err
}

// examineSetup has a finding for each part of the current directory's set-up. None is a failure, as none stops a turn.
func examineSetup(ctx context.Context, opts Options) (findings []Finding) {
	dir, _ := filepath.Abs(opts.Workspace) // If this fails, so does the next.
	dir, err := workspace.Resolve(dir)
	if err != nil {
		return []Finding{{"workspace", Warning, err.Error()}}
	}
	rules := policy.New(opts.Config.Rules, privatePaths(opts.Dir, opts.Config.Path))
	found, place, err := survey(opts, workspace.Browse(), rules, dir, func(dirs ...string) ([]thread.Trust, error) {
		return store.PeekTrusted(ctx, string(opts.Dir), opts.Database, dirs...)
	})
	if err != nil && len(place.Review().Entries) > 0 {
		findings = []Finding{{"trust", Warning, "the database cannot say what is trusted, so nothing shows as such"}}
	}
	for _, part := range found.Report().Parts {
		finding := Finding{string(part.Kind), Warning, found.Describe(part)}
		if part.Status == thread.SetupLoaded {
			finding.Verdict = Well
		}
		findings = append(findings, finding)
	}
	return findings
}
