package service

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

const maxPathBytes = 1024

func invalid(format string, args ...any) error {
	return thread.Errorf(thread.CodeInvalid, format, args...)
}

// CreateThread makes a thread, on the default route if neither the draft nor its profile names one.
func (s *Service) CreateThread(ctx context.Context, who Caller, draft thread.Draft) (thread.Thread, error) {
	return serve(ctx, s, who, toCreate, "", func() (none thread.Thread, err error) {
		if err := s.checkDraft(ctx, who, &draft); err != nil {
			return none, err
		}
		target := who.onNewThread()
		if target.Owner, target.Chosen = valueOf(draft.Owner), draft.ID != ""; target.Chosen {
			if target.Thread, err = s.chooseID(ctx, who.Principal, target.Owner, draft.ID); err != nil {
				return none, err
			}
		}
		if who.Thread != "" && who.Thread != target.Thread {
			return none, forbidden("this token is for thread %s, and can make no other", who.Thread)
		}
		commit := func(settings thread.Patch, in *thread.Checkout) (thread.Thread, error) {
			draft.Patch = settings
			return s.settle(ctx, target, draft.Env, func(tx *worker.Tx) (thread.Thread, error) {
				return s.create(tx, who, draft, in)
			})
		}
		return inWorktree(ctx, s, target, draft.Patch, commit)
	})
}

// UpdateThread changes a thread's settings.
func (s *Service) UpdateThread(ctx context.Context, who Caller, id thread.ID, update thread.Update,
) (thread.Thread, error) {
	patch := update.Patch
	return serve(ctx, s, who, toPrompt, id, func() (none thread.Thread, _ error) {
		before, err := s.store.Thread(ctx, id)
		if err == nil {
			_, err = s.vet(who, before, patch)
		}
		if err != nil {
			return none, err
		}
		if err := cmp.Or(s.checkPatch(ctx, patch, &patch, before.Thread),
			s.checkGift(ctx, before.Thread, patch.Owner)); err != nil {
			return none, err
		}
		if !decide.LeavesWorktree(before.Thread, patch) {
			return s.update(ctx, who, id, patch, update.Expect)
		}
		var moved thread.Thread
		err = s.leaveWorktree(ctx, before.Thread, false, func() (err error) {
			moved, err = s.update(ctx, who, id, patch, update.Expect)
			return err
		})
		return moved, err
	})
}

func (s *Service) update(ctx context.Context, who Caller, id thread.ID, patch thread.Patch, seen *thread.Expect,
) (thread.Thread, error) {
	return s.settle(ctx, who.on(id), patch.Env, func(tx *worker.Tx) (thread.Thread, error) {
		if err := tx.Check(id, seen); err != nil {
			return thread.Thread{}, err
		}
		return s.change(tx, who, id, patch)
	})
}

// settle commits a thread's settings together with its caller's environment.
func (s *Service) settle(ctx context.Context, target store.Target, env map[string]string,
	command func(*worker.Tx) (thread.Thread, error),
) (thread.Thread, error) {
	kept, done, err := s.cfg.KeepEnv(env)
	if err != nil {
		return thread.Thread{}, err
	}
	defer done()
	return worker.Update(ctx, s.worker, target, func(tx *worker.Tx) (thread.Thread, error) {
		th, err := command(tx)
		if err == nil {
			tx.SetThreadEnvironment(kept)
		}
		return th, err
	})
}

// DeleteThread removes an idle thread and its children for good, and its worktree unless a fork works there.
func (s *Service) DeleteThread(ctx context.Context, who Caller, id thread.ID, query Force, when thread.Condition,
) error {
	return s.perform(ctx, who, toPrompt, id, func() error {
		th, err := s.store.Thread(ctx, id)
		if err != nil {
			return err
		}
		return s.leaveWorktree(ctx, th.Thread, query.Force && who.Role == Operator, func() error {
			return s.worker.Do(ctx, who.on(id), func(tx *worker.Tx) error {
				if err := tx.Check(id, when.Expect); err != nil {
					return err
				}
				return tx.DeleteThread(id)
			})
		})
	})
}

// checkPatch checks what the pure rules cannot, and resolves the patch's paths. A request
// that is too large is refused before any work is done on it.
func (s *Service) checkPatch(ctx context.Context, request any, patch *thread.Patch, current thread.Thread) error {
	if err := decide.CheckSizes(request); err != nil {
		return err
	}
	if err := s.worker.Engine.CheckTools(patch.Tools, patch.ClientTools); err != nil {
		return err
	}
	if patch.Granted != nil {
		patch.Granted = s.resolveGranted(*patch.Granted)
	}
	if patch.Workspace != nil {
		if patch.Tools != nil {
			current.Tools = patch.Tools
		}
		path, err := s.findWorkspace(*patch.Workspace, current.Tools)
		if err != nil {
			return err
		}
		patch.Workspace = &path
	}
	s.discover(ctx, *patch, current)
	err := s.checkFallback(ctx, *patch, current)
	patch.Fallback = scrubbed(patch.Fallback)
	return err
}

// resolveGranted follows symlinks now, since a command could lead one elsewhere later.
func (s *Service) resolveGranted(granted thread.Needs) *thread.Needs {
	granted.Paths = slices.Clone(granted.Paths)
	for i, path := range granted.Paths {
		if resolved, err := s.cfg.Files.Follow("/", path); err == nil && filepath.IsAbs(path) {
			granted.Paths[i] = resolved
		} else if path != "" {
			granted.Paths[i] = filepath.Clean(path)
		}
	}
	return &granted
}

// findWorkspace makes a path absolute. It need not exist in a cluster, where another
// node may have it, or for tools that use no files.
func (s *Service) findWorkspace(path string, tools []string) (string, error) {
	if strings.TrimSpace(path) == "" || strings.ContainsRune(path, 0) || len(path) > maxPathBytes {
		return "", invalid("workspace must be a path of up to %d bytes, and not empty", maxPathBytes)
	}
	if rest, fromHome := strings.CutPrefix(path+"/", "~/"); fromHome && s.cfg.Home != "" {
		path = filepath.Join(s.cfg.Home, rest)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(s.cfg.Workspace, path)
	}
	if path = filepath.Clean(path); s.worker.Alone() && s.worker.Engine.NeedsWorkspace(tools) {
		if _, err := s.cfg.Files.Resolve(path); err != nil {
			return "", invalid("%v", err)
		}
	}
	return path, nil
}

// checkWorkspace refuses a turn whose tools need a workspace that is not there. An owner is not told its path.
func (s *Service) checkWorkspace(who Caller, th thread.Thread) error {
	if !s.worker.Engine.NeedsWorkspace(th.Tools) || decide.OwnsWorkspace(th) {
		return nil
	}
	// The thread is about to follow its profile, which may have gained one.
	if profile, _ := s.configured(th.Profile); th.Workspace == "" && profile.Workspaces != "" {
		return nil
	}
	_, err := s.findWorkspace(th.Workspace, th.Tools)
	if err != nil && (th.Workspace == "" || who.bounded()) {
		return invalid("thread %s has tools that need a workspace, and has none", th.ID)
	}
	return orRemoved(th, err)
}

// discover lets a local server say which model a patch would select. That is too slow for a transaction.
func (s *Service) discover(ctx context.Context, patch thread.Patch, current thread.Thread) {
	if *cmp.Or(patch.Agent, &current.Agent) == "" {
		s.cfg.Routes().Discover(ctx, selection(patch, current))
	}
}

// routeOf returns the route of a thread's next turn, which may name a model of its own.
func (s *Service) routeOf(th thread.Thread, model *string) (thread.Route, error) {
	selected := selection(thread.Patch{Overrides: thread.Overrides{Model: model}}, th)
	if th.Agent != "" {
		return s.worker.Agents.Route(th.Agent, selected.Model)
	}
	return s.cfg.Routes().Select(selected)
}

// chooseEngine rewrites a patch's provider and model to what they select. A model
// means nothing to another engine, so a change of engine drops it.
func (s *Service) chooseEngine(patch *thread.Patch, current thread.Thread) error {
	agent := *cmp.Or(patch.Agent, &current.Agent)
	if agent != current.Agent {
		patch.Model, current = cmp.Or(patch.Model, new("")), thread.Thread{}
	}
	if agent == "" {
		return s.chooseRoute(patch, selection(*patch, current))
	}
	if valueOf(patch.ModelProvider)+valueOf(patch.ModelProviderID) != "" {
		return invalid("the agent %.80q chooses its own provider: leave model_provider out", agent)
	}
	patch.ModelProvider, patch.ModelProviderID = new(""), new("")
	_, err := s.worker.Agents.Route(agent, valueOf(patch.Model))
	return err
}

// chooseRoute lets a thread that asks for no provider exist without one: its first turn is told what to set.
func (s *Service) chooseRoute(patch *thread.Patch, selected route.Selection) error {
	if id := patch.ModelProviderID; id != nil && strings.TrimSpace(*id) == "" {
		return invalid("model_provider_id must not be blank")
	}
	if selected.Provider == "" && selected.ProviderID == "" && !s.cfg.Routes().HasDefault() {
		if patch.Model != nil {
			patch.Model = new(route.Label(*patch.Model))
		}
		return nil
	}
	chosen, err := s.cfg.Routes().Select(selected)
	patch.ModelProvider, patch.ModelProviderID, patch.Model = &chosen.Provider, &chosen.ProviderID, &chosen.Model
	return err
}

// selection is what a thread asks for after a patch.
func selection(patch thread.Patch, current thread.Thread) route.Selection {
	model := valueOf(patch.Model)
	if patch.ModelProvider == nil && patch.ModelProviderID == nil {
		return route.Selection{
			Provider: current.ModelProvider, ProviderID: current.ModelProviderID, Model: cmp.Or(model, current.Model),
		}
	}
	return route.Selection{
		Provider: valueOf(patch.ModelProvider), ProviderID: valueOf(patch.ModelProviderID), Model: model,
	}
}

func valueOf[T any](given *T) T { return *cmp.Or(given, new(T)) }
