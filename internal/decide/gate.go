package decide

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Gate is what a turn's calls are judged by, besides its settings. Every call of
// every tool and agent passes it.
type Gate struct {
	Policy *policy.Policy
	// Workspace has its symlinks resolved.
	Workspace string
	// Granted adds to what the thread has been granted.
	Granted         thread.Needs
	ApprovalTimeout time.Duration
	// Bashless says that the model has no bash tool.
	Bashless bool
}

// Authority is what a turn with these settings may do.
func (g Gate) Authority(s thread.Thread) policy.Authority {
	authority := policy.Authority{
		Workspace: g.Workspace, Mode: s.Mode, Posture: s.Posture, AllowShell: s.AllowShell, TrustMode: s.TrustMode,
		Rules: s.Rules, Granted: s.Granted.With(g.Granted), Bashless: g.Bashless,
	}
	if s.Owner != "" {
		authority.Walled, authority.TrustMode, authority.Granted = true, false, walledGrants(s, g.Workspace)
	}
	return authority
}

// Unrestricted reports whether a turn with these settings may edit and run commands, unasked and under no rule.
func (g Gate) Unrestricted(s thread.Thread) bool {
	restricts := func(rule thread.Rule) bool { return rule.Effect != thread.EffectAllow }
	return s.Posture != thread.Ask && Permits(s, policy.Execute) &&
		!slices.ContainsFunc(slices.Concat(s.Rules, g.Policy.Rules()), restricts)
}

// Permits is false if the settings refuse every call that needs such access.
func Permits(s thread.Thread, access policy.Access) bool {
	return (s.Mode != thread.ModePlan || access.Harmless()) && (s.AllowShell || access != policy.Execute)
}

// Plan is what a call would do.
type Plan struct {
	// Actions must all be allowed.
	Actions []policy.Action
	// Description, Diff and Input are for whoever approves it. Input is nil unless it is newer than the call's.
	Description, Diff string
	Input             json.RawMessage
	// Fault says why no one may allow it, if that is so. The model is told, unless mending it would not help.
	Fault string
	// Forbidden says that the fault is a path which the rules keep from the tool.
	Forbidden bool
	// Essential says that no turn can do without it, so neither plan mode nor auto_review denies it unasked.
	Essential bool
	// Confined says that its paths must be in the workspace, unless the thread is trusted.
	Confined bool
	// Given says that the user wrote it, so the posture does not ask. Rules still hold.
	Given bool
	// Hook is what hooks have said of it, if they allow it or ask. Their denial is a Fault.
	Hook thread.Effect
	// Vague says that its actions look like those of very different calls, so no rule may remember it.
	Vague bool
	// Client is the tool that it calls, if that is a client's.
	Client thread.ClientTool `redact:"-"`
}

// digest identifies the effect that an approval covers. If the file has moved on
// since, or a name leads elsewhere, the person is asked again.
func (p Plan) digest() string {
	sum := sha256.New()
	for _, a := range p.Actions {
		sum.Write([]byte(a.Path + "\x00" + p.Diff + a.Dir + a.Exposes + strings.Join(a.Needs.Paths, "\x00")))
	}
	if sum.Write(p.Input); p.Client.RunsInBrowser() { // An owner's leave is none for a tool of the back end.
		sum.Write([]byte("browser"))
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Approves reports whether a person has allowed the call, and was shown this plan.
func (c CallState) Approves(plan Plan) bool {
	return c.Stage == StageApproved && c.Shown == plan.digest()
}

// Foresee tells what [Step.Admit] would do as of a view. It is for work that leaves no mark, such as a
// read, whose result is then admitted in the transaction that records it.
func (g Gate) Foresee(view *View, call CallState, plan Plan) thread.Effect {
	return g.judge(view.Settings, call, plan).Effect
}

// Admit allows a call to begin, refuses it, or makes it wait for a person, and returns which.
// An approved call is judged again, since the mode or the rules may have changed while it waited.
func (s *Step) Admit(seq thread.Seq, gate Gate, plan Plan) thread.Effect {
	call := s.unstarted(seq)
	if call == nil {
		return ""
	}
	s.tx.pinRules(s.tx.rootTurn(s.turn), gate.Policy)
	settings := s.tx.settings(s.turn)
	verdict := gate.judge(settings, call.CallState, plan)
	switch verdict.Effect {
	case thread.EffectDeny:
		if verdict.Reviewed { // It stands in for a person's denial, so it is logged as one.
			r := s.tx.newRequest(s.turn, seq, Wait{})
			s.tx.emitRequest(r, thread.ApprovalDecided, &thread.DecisionPayload{
				ApprovalID: r.ID, ThreadID: r.ThreadID, Decision: thread.Deny, Auto: true, Posture: thread.AutoReview,
			})
		}
		s.auditRefusal(call, plan, verdict)
		s.Finish(seq, Failure(verdict.Reason))
	case thread.EffectAsk:
		ask := thread.ApprovalAsk{
			Description: plan.Description, Diff: plan.Diff, Input: plan.Input,
			Rules: s.rulesFor(gate.Authority(settings), plan), Edits: gate.isPlainEdit(settings, plan),
			Routine: gate.isRoutine(settings, plan),
		}
		for _, action := range plan.Actions {
			ask.Needs = ask.Needs.With(action.Needs)
		}
		call.Shown, call.Reach = plan.digest(), plan.reach()
		wait := Wait{Kind: thread.RequestApproval, Approval: ask, Client: plan.Client, Timeout: gate.ApprovalTimeout}
		s.Wait(seq, wait, CallResult{})
	}
	return verdict.Effect
}

// isPlainEdit reports whether a plan that is asked about would not be, if all edits were allowed.
func (g Gate) isPlainEdit(settings thread.Thread, plan Plan) bool {
	settings.Rules = append(slices.Clip(settings.Rules), policy.AllEdits)
	return slices.ContainsFunc(plan.Actions, func(a policy.Action) bool { return a.Access == policy.Write }) &&
		g.judge(settings, CallState{}, plan).Effect == thread.EffectAllow
}

// isRoutine reports whether a plan that is asked about would run under auto_review.
func (g Gate) isRoutine(settings thread.Thread, plan Plan) bool {
	settings.Posture = thread.AutoReview
	return g.judge(settings, CallState{}, plan).Effect == thread.EffectAllow
}

// pinRules keeps the config's deny and ask rules in the turn's record. Whichever process or node goes on
// with the turn can then add to them, but a laxer config there frees it of none.
func (tx *Tx) pinRules(root *Turn, config *policy.Policy) {
	for _, rule := range config.Rules() {
		if rule.Effect != thread.EffectAllow && !slices.Contains(root.Restrictions, rule) {
			root.Restrictions = append(slices.Clip(root.Restrictions), rule)
			tx.saveTurn(root)
		}
	}
}

// judge returns the strictest verdict on a plan's actions. A denial's reason is the call's result.
func (g Gate) judge(settings thread.Thread, call CallState, plan Plan) policy.Verdict {
	authority, approved := g.Authority(settings), call.Approves(plan) || call.vouchesFor(plan)
	if plan.Essential && (authority.Mode == thread.ModePlan || authority.Posture == thread.AutoReview) {
		authority.Mode, authority.Posture = thread.ModeAgent, thread.Ask
	}
	if plan.Given {
		authority.Posture = thread.FullAccess
	}
	strictest := policy.Verdict{Effect: thread.EffectAllow}
	for _, action := range plan.Actions {
		verdict := g.advised(authority, action, plan.Hook)
		if inside := strings.HasPrefix(action.Path+"/", strings.TrimSuffix(g.Workspace, "/")+"/"); plan.Confined &&
			!inside && !settings.TrustMode && plan.Fault == "" {
			plan.Fault = fmt.Sprintf("Denied: %.300q is outside the workspace, and trust_mode is off", action.Path)
		}
		verdict.Reason = "Denied: " + verdict.Reason
		switch {
		case verdict.Effect == thread.EffectDeny && !verdict.Reviewed:
			return verdict
		case verdict.Effect != thread.EffectAllow && !approved:
			strictest = verdict
		}
	}
	if plan.Fault != "" {
		return policy.Verdict{Effect: thread.EffectDeny, Reason: plan.Fault}
	}
	if plan.insists() && !approved {
		return policy.Verdict{Effect: thread.EffectAsk}
	}
	return strictest
}

// rulesFor returns the rules that remember a plan, or none if one would have to hold a secret.
func (s *Step) rulesFor(authority policy.Authority, plan Plan) (rules []thread.Rule) {
	revealing := func(rule thread.Rule) bool { return redacted(s, rule) != rule }
	for _, action := range plan.Actions {
		more := policy.Remember(authority, action)
		if plan.Vague || plan.insists() || plan.Hook == thread.EffectAsk || more == nil ||
			slices.ContainsFunc(more, revealing) {
			return nil
		}
		rules = append(rules, more...)
	}
	return rules
}
