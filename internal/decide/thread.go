package decide

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// CreateThread makes the tree's root thread.
func (tx *Tx) CreateThread(draft thread.Draft) (thread.Thread, error) {
	return tx.CreateThreadIn(draft, nil)
}

// CreateThreadIn is [Tx.CreateThread] with the worktree, if any, that has been made for it.
func (tx *Tx) CreateThreadIn(draft thread.Draft, checkout *thread.Checkout) (thread.Thread, error) {
	// The thread keeps the config's posture as it is now, so no later config gives it more authority.
	return tx.create(&Thread{Thread: tx.usualThread()}, draft, checkout)
}

func (tx *Tx) usualThread() thread.Thread {
	posture := cmp.Or(tx.terms.Defaults("").Posture, new(thread.Ask))
	return thread.Thread{Mode: thread.ModeAgent, Posture: *posture, AllowShell: true}
}

// create lays a draft over the settings that a new thread has by default.
func (tx *Tx) create(th *Thread, draft thread.Draft, checkout *thread.Checkout) (thread.Thread, error) {
	if th.ID = tx.tree.Root; draft.ID != "" {
		th.Life = tx.random()
	}
	patch, err := setting.Clean(draft.Patch)
	if err := cmp.Or(err, tx.checkOwner(th, patch), checkAgentSettings(th.Thread, patch)); err != nil {
		return thread.Thread{}, err
	}
	usual := th.Thread
	setting.Apply(&th.Thread, patch)
	th.Worktree, th.Checkout = checkout != nil, checkout
	tx.addThread(th)
	tx.auditCreation(usual, patch)
	err = tx.seed(th, draft.Messages)
	return th.Thread, err
}

func (tx *Tx) addThread(th *Thread) {
	th.CreatedAt, th.UpdatedAt = tx.now, tx.now
	tx.tree.Threads[th.ID] = th
	tx.saveThread(th)
	name := thread.ThreadStarted
	if th.ForkedFrom != "" {
		name = thread.ThreadForked
	}
	tx.emit(th.ID, nil, nil, name, &thread.ThreadPayload{Thread: th.Thread, SourceThreadID: th.ForkedFrom})
}

// UpdateThread changes a thread's settings. A change of authority reaches the
// running turn, and its children, at their next decision.
func (tx *Tx) UpdateThread(id thread.ID, patch thread.Patch) (thread.Thread, error) {
	th, hasEnv := tx.tree.Threads[id], patch.Env != nil
	patch, err := setting.Clean(patch)
	if err := cmp.Or(err, tx.checkChange(th, patch, hasEnv), tx.checkOwner(th, patch),
		checkAgentSettings(th.Thread, patch)); err != nil {
		return thread.Thread{}, err
	}
	if patch.Archived != nil && *patch.Archived {
		tx.stopJobs(func(job *Job) bool { return id == tx.tree.Root || id == job.ThreadID })
	}
	if LeavesWorktree(th.Thread, patch) {
		th.Checkout, patch.Worktree = nil, new(false)
	}
	tx.changeSettings(th, patch, "")
	if id == tx.tree.Root {
		tx.pinGiven(patch)
		tx.applyToTurns(patch)
	}
	return th.Thread, nil
}

// checkChange keeps a child's settings those of its root, and a thread's workspace and agent while it has turns.
func (tx *Tx) checkChange(th *Thread, patch thread.Patch, hasEnv bool) error {
	switch busy := len(tx.tree.Turns) > 0; {
	case th.ID != tx.tree.Root && (hasEnv || !setting.OnlyLabels(patch)):
		return thread.Errorf(thread.CodeConflict,
			"thread %s is a child agent and takes its settings from thread %s: change them there", th.ID, tx.tree.Root)
	case patch.Worktree != nil && *patch.Worktree != (th.Worktree && !LeavesWorktree(th.Thread, patch)):
		return thread.Errorf(thread.CodeConflict,
			"a thread gets its worktree when it is made, and leaves it when it is given another workspace")
	case busy && patch.Workspace != nil && *patch.Workspace != th.Workspace:
		return thread.Errorf(thread.CodeActiveTurn, "the workspace cannot change: thread %s has an active turn", th.ID)
	case busy && patch.Agent != nil && *patch.Agent != th.Agent:
		return thread.Errorf(thread.CodeActiveTurn, "the agent cannot change: thread %s has an active turn", th.ID)
	}
	return nil
}

// LeavesWorktree reports whether a patch moves a thread out of its worktree.
func LeavesWorktree(th thread.Thread, patch thread.Patch) bool {
	return th.Checkout != nil && patch.Workspace != nil &&
		!strings.HasPrefix(*patch.Workspace+"/", th.Checkout.Path+"/")
}

// DeleteThread removes an idle root thread and all its children.
func (tx *Tx) DeleteThread(id thread.ID) error {
	switch {
	case id != tx.tree.Root:
		return thread.Errorf(thread.CodeConflict, "thread %s is a child agent, and is deleted with thread %s",
			id, tx.tree.Root)
	case len(tx.tree.Turns)+len(tx.tree.Operations) > 0:
		return thread.Errorf(thread.CodeActiveTurn, "thread %s has an active turn: cancel it first", id)
	}
	tx.changes.Deleted = true
	tx.audit(thread.AuditEntry{Action: thread.AuditThreadDeleted})
	tx.emit(id, nil, nil, thread.ThreadDeleted, &thread.DeletedPayload{ThreadID: id})
	return nil
}

func (tx *Tx) changeSettings(th *Thread, patch thread.Patch, cause thread.AuditCause) {
	before := th.Thread
	changes := setting.Apply(&th.Thread, patch)
	if reflect.ValueOf(changes).IsZero() {
		return
	}
	if th.ID == tx.tree.Root {
		tx.auditSettings(thread.AuditEntry{Action: thread.AuditThreadAuthority, Cause: cause}, before, changes)
		tx.passToolsOn(before)
	}
	if tx.noteChanges(th, changes); ChangesEngine(changes) {
		th.Session = Session{}
	}
	th.UpdatedAt = tx.now
	tx.saveThread(th)
	tx.emit(th.ID, nil, nil, thread.ThreadUpdated, &thread.ThreadPayload{Thread: th.Thread, Changes: &changes})
}

// applyToTurns passes a change of the root thread on to the live turns.
func (tx *Tx) applyToTurns(patch thread.Patch) {
	if patch.OnRestart != nil {
		for _, turn := range tx.tree.Turns {
			turn.OnRestart = turn.restartPolicy(*patch.OnRestart)
			tx.saveTurn(turn)
		}
	}
	if patch.Fallback != nil {
		tx.reviewOutages()
	}
	// The newer word wins over what a turn was started with. One that is queued
	// keeps its own only if that gives it less authority.
	for _, turn := range lists.Filter(tx.tree.Turns, func(t *Turn) bool { return t.Parent == "" }) {
		turn.Overrides = setting.Overruled(turn.Overrides, patch, turn.Status == thread.Queued)
		tx.saveTurn(turn)
		tx.passDown(turn)
	}
}

// passDown shows a root turn's settings on it and on its children.
func (tx *Tx) passDown(root *Turn) {
	settings := tx.settings(root)
	for _, turn := range tx.subtree(root) {
		if turn != root {
			tx.changeSettings(tx.tree.Threads[turn.ThreadID], authorityPatch(tx.settings(turn)), "")
		}
		if turn.Posture != settings.Posture {
			turn.Posture = settings.Posture
			tx.emitLifecycle(turn)
		}
	}
}

func authorityPatch(s thread.Thread) thread.Patch {
	return thread.Patch{Overrides: thread.Overrides{
		Mode: &s.Mode, Posture: &s.Posture, AllowShell: &s.AllowShell, TrustMode: &s.TrustMode, Network: s.Network,
	}}
}

// settings returns what a turn runs under: the config's defaults, the root thread's
// settings and the root turn's overrides. A child has none of its own, so it can never
// have more authority than its parent.
func (tx *Tx) settings(turn *Turn) thread.Thread {
	root := tx.rootTurn(turn)
	settings := setting.Merge(tx.terms.Defaults(root.ID), tx.root().Thread, root.Overrides)
	settings.Rules = append(slices.Clip(settings.Rules), root.Restrictions...)
	if tx.tree.Threads[turn.ThreadID].Role.Plan {
		settings.Mode = thread.ModePlan
	}
	return settings
}

// Environment is a caller's environment as it is stored: with no secret's value, and
// in no record that clients see. It never changes.
type Environment struct {
	// Open holds NAME=value entries.
	Open []string `json:"open,omitempty"`
	// Secret names the other variables. SecretsFile has their values, in the data
	// directory of the node that was given them.
	Secret      []string `json:"secret,omitempty"`
	SecretsFile string   `json:"secrets_file,omitempty"`
	// Walled says that it is for a thread with an owner, so none of the daemon's own lies under it.
	Walled bool `json:"-"`
}

// SetThreadEnvironment replaces the root thread's environment, unless env is nil.
func (tx *Tx) SetThreadEnvironment(env *Environment) {
	if env != nil {
		tx.root().Environment = env
		tx.saveThread(tx.root())
	}
}

// SetTurnEnvironment gives a new root turn its own environment, unless env is nil.
func (tx *Tx) SetTurnEnvironment(id thread.TurnID, env *Environment) {
	if turn := tx.liveTurn(id); turn != nil && env != nil {
		turn.Environment = env
		tx.saveTurn(turn)
	}
}

// JoinTrace makes a new root turn part of its caller's trace.
func (tx *Tx) JoinTrace(id thread.TurnID, caller Trace) {
	if turn := tx.liveTurn(id); turn != nil {
		turn.Trace = caller
		tx.saveTurn(turn)
	}
}

// environment is nil if no caller gave one. Like the settings, a child's is its root's.
func (tx *Tx) environment(turn *Turn) *Environment {
	given := cmp.Or(tx.rootTurn(turn).Environment, tx.root().Environment)
	if tx.root().Owner != "" {
		return walledEnvironment(given)
	}
	return given
}
