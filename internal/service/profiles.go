package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (s *Service) configured(name string) (decide.Profile, error) {
	cfg := s.cfg.Routes().Config()
	profile, found := cfg.Profile(name)
	if !found {
		names := lists.Union(slices.Collect(maps.Keys(cfg.Profiles)), []string{thread.DefaultProfile})
		return profile, invalid("the config has no profile %.80q: it has %s", name, strings.Join(names, ", "))
	}
	return profile, nil
}

// profile returns one that has its route chosen. An owner is not told what else the config has.
func (s *Service) profile(who Caller, name string) (decide.Profile, error) {
	profile, err := s.configured(name)
	if err == nil {
		err = s.chooseEngine(&profile.Settings, thread.Thread{})
	}
	if err != nil && who.bounded() {
		s.worker.Log.Warn("a profile cannot be used", "profile", name, "error", err)
		err = thread.Errorf(thread.CodeConflict, "the profile %.80q cannot be used: the daemon's log says why", name)
	}
	return profile, err
}

// follow brings an owner's thread into line with its profile, before a turn starts or a setting changes.
func (s *Service) follow(tx *worker.Tx, who Caller) error {
	root := tx.Root()
	if root.Owner == "" {
		return nil
	}
	profile, err := s.profile(who, root.ProfileName(who.Profile))
	if err == nil {
		tx.Follow(profile)
	}
	return err
}

// vet holds an owner's settings to the profile. It comes before all other checks, which would tell the owner
// of the machine's files and the config's routes, and again in the transaction.
func (s *Service) vet(who Caller, th *decide.Thread, patch thread.Patch) (thread.Patch, error) {
	if !who.bounded() {
		return patch, nil
	}
	profile, err := s.profile(who, th.ProfileName(who.Profile))
	if err != nil {
		return patch, err
	}
	return profile.Vet(th, patch)
}

func (s *Service) vetFork(who Caller, source *decide.Thread) error {
	if !who.bounded() || source.Root() != source.ID { // Nobody can fork a child.
		return nil
	}
	profile, err := s.profile(who, source.ProfileName(who.Profile))
	if err != nil {
		return err
	}
	return profile.VetFork(source)
}

// checkDraft gives a new thread its owner or else its workspace, and checks what the pure rules cannot.
func (s *Service) checkDraft(ctx context.Context, who Caller, draft *thread.Draft) error {
	var base thread.Thread
	if who.bounded() {
		if len(draft.Messages) > 0 {
			return forbidden("an owner's token cannot give a thread its history: leave messages out")
		}
		if _, err := s.vet(who, &decide.Thread{Thread: thread.Thread{Owner: who.Owner}}, draft.Patch); err != nil {
			return err
		}
		// At most it repeats the profile's, and the owner is to learn nothing of the machine's paths.
		draft.Owner, draft.Profile, draft.Workspace = &who.Owner, &who.Profile, nil
	}
	if err := decide.CheckWalls(base, draft.Patch); err != nil {
		return err
	}
	if draft.Owner == nil {
		draft.Workspace = cmp.Or(draft.Workspace, &s.cfg.Workspace)
	} else if profile, err := s.configured(cmp.Or(valueOf(draft.Profile), thread.DefaultProfile)); err == nil {
		s.discover(ctx, profile.Settings, base)
		base.ModelProvider = valueOf(profile.Settings.ModelProvider)
	}
	return s.checkPatch(ctx, *draft, &draft.Patch, base)
}

// create makes the transaction's thread from a draft that has been checked.
func (s *Service) create(tx *worker.Tx, who Caller, draft thread.Draft, in *thread.Checkout,
) (none thread.Thread, _ error) {
	if draft.Owner == nil {
		if err := s.chooseEngine(&draft.Patch, none); err != nil {
			return none, err
		}
		return tx.CreateThreadIn(draft, in)
	}
	profile, err := s.profile(who, cmp.Or(valueOf(draft.Profile), thread.DefaultProfile))
	if err == nil && !who.bounded() && changesEngine(draft.Patch) {
		err = s.chooseEngine(&draft.Patch, thread.Thread{
			ModelProvider:   valueOf(profile.Settings.ModelProvider),
			ModelProviderID: valueOf(profile.Settings.ModelProviderID), Model: valueOf(profile.Settings.Model),
		})
	}
	if err != nil {
		return none, err
	}
	return tx.CreateOwned(draft, in, profile, who.bounded())
}

func changesEngine(patch thread.Patch) bool {
	return cmp.Or(patch.Agent, patch.Model, patch.ModelProvider, patch.ModelProviderID) != nil
}

// change applies a patch that has been checked.
func (s *Service) change(tx *worker.Tx, who Caller, id thread.ID, patch thread.Patch) (none thread.Thread, err error) {
	if who.bounded() {
		if err = s.follow(tx, who); err == nil {
			patch, err = s.vet(who, tx.Root(), patch)
		}
		if err != nil {
			return none, err
		}
		return tx.Choose(id, patch)
	}
	current, err := tx.Thread(id)
	if err == nil && changesEngine(patch) {
		err = s.chooseEngine(&patch, current)
	}
	if err == nil {
		_, err = tx.UpdateThread(id, patch)
	}
	if err == nil && (patch.Owner != nil || patch.Profile != nil) {
		if current.Owner == "" && patch.Workspace == nil && current.Workspace == s.cfg.Workspace {
			tx.LeaveWorkspace()
		}
		err = s.follow(tx, who)
	}
	if err != nil {
		return none, err
	}
	return tx.Thread(id)
}

// vetPrompt is [Service.vet] for a turn's own settings and budget.
func (s *Service) vetPrompt(tx *worker.Tx, who Caller, prompt thread.Prompt) (thread.Prompt, error) {
	if !who.bounded() {
		return prompt, decide.CheckWalls(tx.Root().Thread, thread.Patch{Overrides: prompt.Overrides})
	}
	own, err := s.vet(who, tx.Root(), thread.Patch{Overrides: prompt.Overrides})
	prompt.Overrides = own.Overrides
	return prompt, cmp.Or(err, tx.VetBudget(prompt.Budget))
}
