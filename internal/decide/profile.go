package decide

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An owner's thread follows a profile. The profile gives each setting that the operator has not set on that
// thread, and it is the most that the owner can choose.

// Profile is one of the config's.
type Profile struct {
	Name string
	// Revision changes with all the rest.
	Revision string
	// Settings are clean.
	Settings thread.Patch
	// Models are those that an owner may choose besides that of Settings, on the same provider.
	Models []string
	// Workspaces, if set, is the directory in which each owner has a workspace.
	Workspaces string `json:",omitempty"`
	Budget     thread.Budget
	// OwnKeys lets an owner's user bring a provider key.
	OwnKeys bool
	// Limits lack their defaults.
	Limits thread.OwnerLimits
	// FileBytes bounds each owner's uploads.
	FileBytes int64
	// SelfApprove lets an owner's user answer its own approvals, and OwnTools lets it declare client tools.
	SelfApprove, OwnTools bool
}

// Adherence is how far an owner's thread follows its profile.
type Adherence struct {
	// Revision and Budget are those of the profile, when the thread last followed it.
	Revision string        `json:"revision,omitempty"`
	Budget   thread.Budget `json:"budget,omitzero"`
	Following
	// Unvouched names those of Pinned that an import has brought without its permissions.
	Unvouched []string `json:"unvouched,omitempty"`
}

// Following says whose each of a thread's settings is. An export has it.
type Following struct {
	// Rules are those that came from the profile.
	Rules []thread.Rule `json:"rules,omitempty"`
	// Pinned names the settings that the operator has given, and Chosen those that the owner has.
	Pinned []string `json:"pinned,omitempty"`
	Chosen []string `json:"chosen,omitempty"`
}

var routeSettings = []string{"agent", "model", "model_provider", "model_provider_id"}

func without(all, some []string) []string {
	return lists.Filter(all, func(name string) bool { return !slices.Contains(some, name) })
}

// pin keeps the profile from replacing some settings. A route's are of no use apart.
func (a *Adherence) pin(names []string) {
	if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(routeSettings, name) }) {
		names = slices.Concat(names, routeSettings)
	}
	if slices.Contains(names, "rules") {
		a.Revision = "" // So that the next turn gets the profile's back.
	}
	a.Pinned, a.Unvouched = lists.Union(a.Pinned, names), without(a.Unvouched, names)
}

func (a *Adherence) unpin(names ...string) {
	a.Pinned, a.Unvouched = without(a.Pinned, names), without(a.Unvouched, names)
}

func (a *Adherence) pins(name string) bool { return slices.Contains(a.Pinned, name) }

// unpinned names the settings that are the profile's to give.
func (a *Adherence) unpinned() []string {
	return slices.DeleteFunc(slices.Clone(setting.Profiled), a.pins)
}

// ProfileName is the profile that a thread is to follow when a user of this one, if any, acts on it.
func (th *Thread) ProfileName(users string) string {
	if th.Adherence.pins("profile") {
		users = ""
	}
	return cmp.Or(users, th.Profile, thread.DefaultProfile)
}

func forbidden(format string, args ...any) error {
	return thread.Errorf(thread.CodeForbidden, format, args...)
}

// ceiling is the thread as it would be if its owner had chosen nothing.
func (p Profile) ceiling(th *Thread) thread.Thread {
	given := thread.Thread{
		Profile: p.Name, Mode: thread.ModeAgent, Posture: thread.Ask, AllowShell: true, Tools: []string{},
		Workspace: p.WorkspaceOf(th.Owner),
	}
	setting.Apply(&given, p.Settings)
	ceiling := th.Thread
	setting.Apply(&ceiling, setting.Only(given, th.Adherence.unpinned()...))
	// The operator's rules add to the profile's, so a remembered approval sheds no later restriction,
	// and keeps no allowance that the profile has dropped.
	ceiling.Rules = lists.Filter(ceiling.Rules, func(rule thread.Rule) bool {
		return !slices.Contains(th.Adherence.Rules, rule) || slices.Contains(given.Rules, rule)
	})
	for _, rule := range given.Rules {
		if !slices.Contains(ceiling.Rules, rule) {
			ceiling.Rules = append(slices.Clip(ceiling.Rules), rule)
		}
	}
	ceiling.ClientTools, _ = partTools(ceiling.ClientTools)
	return ceiling
}

// Vet refuses a patch of an owner's that is beyond the profile. It returns the patch to apply in its place.
// For a thread that is yet to be made, th has only its owner.
func (p Profile) Vet(th *Thread, patch thread.Patch) (thread.Patch, error) {
	if reflect.ValueOf(patch).IsZero() {
		return patch, nil
	}
	if patch.Env != nil {
		return patch, forbidden("an owner's token cannot set env")
	}
	patch, err := setting.Clean(patch)
	if err != nil {
		return patch, err
	}
	ceiling, rest := p.ceiling(th), patch
	if rest.ClientTools = nil; slices.Contains(p.Models, *cmp.Or(patch.Model, new(""))) && !th.Adherence.pins("model") {
		rest.Model = nil
	}
	if beyond := setting.Beyond(rest, ceiling); len(beyond) > 0 {
		return patch, forbidden("this value of %s is beyond what the profile %q allows", beyond[0], p.Name)
	}
	// A back end relies on the labels that it has put on a thread.
	for _, name := range setting.Given(setting.Apply(new(th.Thread), patch)) {
		if (name == "task_id" || name == "metadata") && th.Adherence.pins(name) {
			return patch, forbidden("the operator has set this thread's %s, so an owner's token cannot", name)
		}
	}
	if patch.ClientTools != nil {
		patch.ClientTools, err = p.withOwnTools(ceiling.ClientTools, patch.ClientTools)
	}
	return patch, err
}

// withOwnTools adds an owner's client tools to the operator's. Nothing but their own client ever acts on them.
func (p Profile) withOwnTools(operators, own []thread.ClientTool) ([]thread.ClientTool, error) {
	all := append([]thread.ClientTool{}, operators...)
	for _, tool := range own {
		switch i := slices.IndexFunc(operators, func(t thread.ClientTool) bool {
			return t.ModelName() == tool.ModelName()
		}); {
		case i >= 0 && reflect.DeepEqual(operators[i], tool): // The client has sent back what it was shown.
		case i >= 0:
			return nil, forbidden("the tool %.80q is the operator's, so an owner's token cannot replace it", tool.Name)
		case !p.OwnTools:
			return nil, forbidden("dynamic_tools is beyond what the profile %q allows", p.Name)
		case tool.Webhook != "":
			return nil, forbidden("an owner's token cannot give the tool %.80q a webhook", tool.Name)
		default:
			all = append(all, thread.ClientTool{
				Namespace: tool.Namespace, Name: tool.Name, Description: tool.Description,
				InputSchema: tool.InputSchema, FromOwner: true, NeedsApproval: tool.NeedsApproval,
				TimeoutSeconds: tool.TimeoutSeconds, ShowResult: tool.ShowResult,
			})
		}
	}
	return all, nil
}

// VetBudget refuses a budget of an owner's that would raise any limit of the root thread's turns.
func (tx *Tx) VetBudget(asked thread.Budget) error {
	if asked == (thread.Budget{}) {
		return nil
	}
	most, badUsual := Limits{Calls: builtInCalls}.with(tx.usualBudget())
	got, badAsked := most.with(asked)
	if err := cmp.Or(badUsual, badAsked); err != nil {
		return err
	}
	over := func(got, most int64) bool { return most > 0 && got > most }
	if over(got.Cost, most.Cost) || over(got.Tokens, most.Tokens) || over(got.Calls, most.Calls) ||
		over(int64(got.Time), int64(most.Time)) || got.OnLimit == thread.OnLimitAsk && most.OnLimit != got.OnLimit {
		return forbidden("this budget is beyond what the profile %q allows", tx.root().Profile)
	}
	return nil
}

// usualBudget lays the profile's budget, if there is one, over the config's.
func (tx *Tx) usualBudget() thread.Budget {
	config, own := tx.terms.Budget(), tx.root().Adherence.Budget
	return thread.Budget{
		MaxCostUSD: cmp.Or(own.MaxCostUSD, config.MaxCostUSD), MaxTokens: cmp.Or(own.MaxTokens, config.MaxTokens),
		MaxModelCalls: cmp.Or(own.MaxModelCalls, config.MaxModelCalls),
		MaxSeconds:    cmp.Or(own.MaxSeconds, config.MaxSeconds), OnLimit: cmp.Or(own.OnLimit, config.OnLimit),
	}
}

// CreateOwned makes the root thread for the draft's owner. If the owner is the one who asks, the draft is vetted.
func (tx *Tx) CreateOwned(draft thread.Draft, in *thread.Checkout, p Profile, byOwner bool) (thread.Thread, error) {
	th := &Thread{Thread: thread.Thread{Owner: *draft.Owner}}
	th.Thread = p.ceiling(th)
	th.Adherence = Adherence{Revision: p.Revision, Budget: p.Budget, Following: Following{Rules: p.Settings.Rules}}
	if byOwner {
		var err error
		if draft.Patch, err = p.Vet(th, draft.Patch); err != nil {
			return thread.Thread{}, err
		}
		th.Adherence.Chosen = choices(draft.Patch)
		return tx.create(th, draft, in)
	}
	clean, _ := setting.Clean(draft.Patch) // Creating reports what is wrong with it.
	if th.Adherence.pin(setting.Given(clean)); draft.Workspace != nil && draft.Tools == nil && len(th.Tools) == 0 {
		th.Tools = nil // A workspace is given to be worked in.
		th.Adherence.pin([]string{"tools"})
	}
	return tx.create(th, draft, in)
}

func choices(patch thread.Patch) []string {
	return lists.Filter(setting.Given(patch), func(name string) bool {
		return name != "dynamic_tools" && slices.Contains(setting.Profiled, name)
	})
}

// Choose is [Tx.UpdateThread] for a patch that [Profile.Vet] has returned.
func (tx *Tx) Choose(id thread.ID, patch thread.Patch) (thread.Thread, error) {
	root := tx.root()
	adherence := root.Adherence
	adherence.Chosen = lists.Union(adherence.Chosen, choices(patch))
	defer func() { root.Adherence = adherence }()
	return tx.UpdateThread(id, patch)
}

// Root returns the tree's root thread, which the caller must not change.
func (tx *Tx) Root() *Thread { return tx.root() }

// Follow brings the root thread into line with a profile. What its owner chose stays, as far as it is still allowed.
func (tx *Tx) Follow(p Profile) {
	th := tx.root()
	if th.Adherence.Revision == p.Revision {
		return
	}
	p.dropUnvouched(th)
	wanted, adherence := p.ceiling(th), th.Adherence
	for _, name := range adherence.Chosen {
		if kept, err := p.Vet(th, setting.Only(th.Thread, name)); err == nil {
			setting.Apply(&wanted, kept)
		}
	}
	_, own := partTools(th.ClientTools)
	wanted.ClientTools = p.keepOwnTools(wanted.ClientTools, own)
	adherence.Revision, adherence.Budget, adherence.Rules = p.Revision, p.Budget, p.Settings.Rules
	if len(tx.tree.Turns) > 0 && wanted.Workspace != th.Workspace {
		wanted.Workspace, adherence.Revision = th.Workspace, "" // It moves once it is idle.
	}
	changes := setting.Apply(new(th.Thread),
		setting.Only(wanted, append(adherence.unpinned(), "rules", "dynamic_tools")...))
	tx.changeSettings(th, changes, thread.CauseProfile)
	tx.applyToTurns(changes)
	th.Adherence = adherence
	tx.saveThread(th)
}

// checkOwner lets a thread get an owner once. Its history, costs and kept answers are then that owner's for good.
func (tx *Tx) checkOwner(th *Thread, patch thread.Patch) error {
	switch owner := *cmp.Or(patch.Owner, &th.Owner); {
	case owner == "" && patch.Profile != nil:
		return invalid("a profile is for a thread that has an owner: give owner too")
	case owner == th.Owner:
	case th.Owner != "":
		return thread.Errorf(thread.CodeConflict, "thread %s has an owner, which cannot change", th.ID)
	case len(tx.tree.Turns) > 0:
		return thread.Errorf(thread.CodeActiveTurn, "the owner cannot be set: thread %s has an active turn", th.ID)
	}
	return CheckWalls(th.Thread, patch)
}

// noteChanges keeps a profile from undoing them. A thread that gets its owner now keeps all that it was ever
// given, but not the workspace and the tools that it only had by default.
func (tx *Tx) noteChanges(th *Thread, changes thread.Patch) {
	if th.Owner == "" || th.ID != tx.tree.Root {
		return
	}
	if changes.Owner != nil {
		plain := thread.Thread{Mode: thread.ModeAgent, Posture: thread.Ask, AllowShell: true}
		if th.Tools == nil {
			plain.Workspace = th.Workspace
		}
		th.Adherence.pin(setting.Given(setting.Apply(&plain, setting.Of(th.Thread))))
		tx.changes.Given = true
		// These are the operator's, from before there were walls.
		th.Environment = nil
		tx.stopJobs(func(*Job) bool { return true })
	}
	th.Adherence.pin(setting.Given(changes))
}
