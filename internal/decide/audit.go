package decide

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An act of authority is noted by the rule that does it, so it commits with its effect. The store fills in
// the transaction's caller, unless the entry names the runtime.

// audit notes an act on the tree.
func (tx *Tx) audit(entry thread.AuditEntry) {
	entry.At, entry.ThreadID, entry.Owner = tx.now, tx.tree.Root, tx.root().Owner
	tx.changes.Audit = append(tx.changes.Audit, entry)
}

// auditDecision notes the end of an approval.
func (tx *Tx) auditDecision(r *Request, end receipt) {
	if r.ApprovalAsk == nil {
		return // An import closes it, and it was never open here.
	}
	entry := thread.AuditEntry{
		Action: thread.AuditAllowed, TurnID: r.TurnID, RequestID: r.ID, Edited: r.Edit != nil,
		Detail: &thread.AuditDetail{
			Description: r.Description, Input: r.Input, EditedInput: r.Edit, Needs: r.Needs, Message: end.message,
		},
	}
	if r.Decision == thread.Deny {
		entry.Action = thread.AuditDenied
	}
	if !r.FromOwner && !tx.liveTurn(r.TurnID).attached() {
		entry.Tool = r.ToolName
	}
	if end.Timeout {
		entry.Cause, entry.Actor.Role = thread.CauseTimeout, thread.ActorRuntime
	} else if end.Terminal {
		entry.Cause = thread.CauseTurnEnded
	}
	tx.audit(entry)
}

// auditRefusal notes a call that the gate has denied. One that was merely malformed is no matter of authority.
func (s *Step) auditRefusal(call *Item, plan Plan, verdict policy.Verdict) {
	entry := thread.AuditEntry{Action: thread.AuditCallDenied, Cause: thread.CauseRule, TurnID: s.turn.ID}
	switch {
	case verdict.Reviewed:
		entry.Action, entry.Cause = thread.AuditDenied, thread.CauseAutoReview
	case verdict.Reason != plan.Fault, plan.Forbidden:
	case plan.Hook == thread.EffectDeny:
		entry.Cause = thread.CauseHook
	default:
		return
	}
	if !plan.Client.FromOwner && !s.turn.attached() {
		entry.Tool = call.Metadata.ToolName
	}
	entry.Detail = new(redacted(s, thread.AuditDetail{
		Description: plan.Description, Input: firstJSON(plan.Input, call.Metadata.Input), Message: verdict.Reason,
	}))
	s.tx.audit(entry)
}

func firstJSON(one, other json.RawMessage) json.RawMessage {
	if one != nil {
		return one
	}
	return other
}

// powerless names the settings, besides labels, that allow nothing. So a new one is audited until it is listed.
var powerless = []string{
	"model", "model_provider", "model_provider_id", "fallback", "reasoning_effort", "system_prompt", "on_restart",
	"worktree",
}

// auditSettings notes what a clean patch changes of the authority that some settings give.
func (tx *Tx) auditSettings(entry thread.AuditEntry, before thread.Thread, patch thread.Patch) {
	if entry.Changed, entry.Detail = authorityOf(before, patch); entry.Detail != nil {
		tx.audit(entry)
	}
}

func authorityOf(before thread.Thread, patch thread.Patch) (changed []string, _ *thread.AuditDetail) {
	if reflect.ValueOf(patch).IsZero() {
		return nil, nil
	}
	after := before
	changed = lists.Filter(setting.Given(setting.Apply(&after, patch)), func(name string) bool {
		sameTerms := name == "dynamic_tools" && reflect.DeepEqual(toolTerms(before), toolTerms(after))
		return !sameTerms && !setting.Named(name).Label && !slices.Contains(powerless, name)
	})
	if len(changed) == 0 {
		return nil, nil
	}
	after.ClientTools = toolTerms(after)
	return changed, &thread.AuditDetail{Settings: new(setting.Only(after, changed...))}
}

// AuditImport notes the authority that an imported root thread comes with.
func AuditImport(th *Thread) []thread.AuditEntry {
	if th.Root() != th.ID {
		return nil
	}
	entry := thread.AuditEntry{Action: thread.AuditThreadImported, ThreadID: th.ID, Owner: th.Owner}
	plain := thread.Thread{Mode: thread.ModeAgent, Posture: thread.Ask, AllowShell: true}
	entry.Changed, entry.Detail = authorityOf(plain, setting.Of(th.Thread))
	return []thread.AuditEntry{entry}
}

// auditCreation leaves out what says only whose a new thread is and where, as every thread's draft does.
func (tx *Tx) auditCreation(usual thread.Thread, patch thread.Patch) {
	patch.Workspace, patch.Owner, patch.Profile = nil, nil, nil
	tx.auditSettings(thread.AuditEntry{Action: thread.AuditThreadAuthority}, usual, patch)
}

// auditFork notes the authority that a fork has from its source, and not from the config or a profile.
func (tx *Tx) auditFork(th *Thread) {
	usual := tx.usualThread()
	if th.Owner != "" {
		usual.Posture = thread.Ask
		setting.Apply(&usual, setting.Only(th.Thread, th.Adherence.unpinned()...))
	}
	tx.auditCreation(usual, setting.Of(th.Thread))
}

// toolTerms lists the operator's client tools that say who must approve them or may run them.
func toolTerms(th thread.Thread) (terms []thread.ClientTool) {
	for _, tool := range th.ClientTools {
		if !tool.FromOwner && (tool.NeedsApproval || tool.InBrowser || tool.ShowResult || tool.Webhook != "") {
			tool.Description, tool.InputSchema = "", nil
			terms = append(terms, tool)
		}
	}
	return terms
}

// auditTurn notes what a new turn has been given beyond its thread.
func (tx *Tx) auditTurn(turn *Turn) {
	entry := thread.AuditEntry{Action: thread.AuditTurnAuthority, TurnID: turn.ID}
	tx.auditSettings(entry, tx.root().Thread, thread.Patch{Overrides: turn.Overrides})
	// A schedule's budget was noted with the schedule.
	if turn.ScheduleID == "" && tx.VetBudget(turn.Own.Budget) != nil {
		tx.auditBudget(turn, turn.Own.Budget)
	}
}

func (tx *Tx) auditBudget(turn *Turn, budget thread.Budget) {
	tx.audit(thread.AuditEntry{
		Action: thread.AuditBudgetChanged, TurnID: turn.ID, Detail: &thread.AuditDetail{Budget: budget},
	})
}

// auditSchedule notes what a caller has given to a schedule or, with no patch, its deletion.
func (tx *Tx) auditSchedule(s *Schedule, patch *thread.SchedulePatch) {
	entry := thread.AuditEntry{At: tx.now, Action: thread.AuditScheduleDeleted, ScheduleID: s.ID, ThreadID: s.ThreadID}
	if s.Settings != nil && s.Settings.Owner != nil {
		entry.Owner = *s.Settings.Owner
	}
	if patch != nil {
		if patch.Settings != nil {
			patch.Settings = s.Settings // Those are clean, and so have no environment.
		}
		entry.Action, entry.Detail = thread.AuditScheduleSaved, &thread.AuditDetail{Schedule: patch}
	}
	tx.changes.Audit = append(tx.changes.Audit, entry)
}
