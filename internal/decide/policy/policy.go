// Package policy decides whether a tool call runs, waits for a person or is
// denied. It is pure: it sees only the paths and command text that it is given,
// so every path, the workspace included, must be absolute with symlinks resolved.
package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Authority is what a turn may do at this moment.
type Authority struct {
	Workspace  string
	Mode       thread.Mode
	Posture    thread.Posture
	AllowShell bool
	TrustMode  bool
	// Rules are the thread's own, which add to those of the config.
	Rules []thread.Rule
	// Granted is what a person or the config has granted for good.
	Granted thread.Needs
	// Bashless says that the model lacks the tool with which it could ask for more.
	Bashless bool
	// Walled says that the thread has an owner, so nobody can grant it more.
	Walled bool
}

// Access is the kind of thing that a tool call does.
type Access string

// The kinds of access.
const (
	Read    Access = "read"
	Write   Access = "write"
	Execute Access = "execute"
	// Act is any side effect of a tool that is not built in.
	Act Access = "act"
	// Consult hands a call to a person, or to a child agent, which has no more authority than its parent.
	Consult Access = "consult"
	// Remote hands a call to the client that offered the tool, where it may have side effects.
	Remote Access = "remote"
)

// HandsOff reports whether someone else answers such calls.
func (a Access) HandsOff() bool { return a == Consult || a == Remote }

// Harmless reports whether such calls change nothing, and so may run in plan mode.
func (a Access) Harmless() bool { return a == Read || a == Consult }

// Action is what one tool call would do.
type Action struct {
	Tool   string
	Access Access
	// Path is a file tool's target: absolute, with symlinks resolved.
	Path string
	// Scratch says that Path is in the turn's scratch directory.
	Scratch bool
	// Command is a shell command's text. Dir is where it starts, if not in the workspace's root.
	Command, Dir string
	// Input, if set, is what would be sent to a job. The rest then describes the job, which is running.
	Input string
	// NotFiles are the words of Command that look like secret files and are none. See [NotFiles].
	NotFiles []string
	// Needs is what the call asks for beyond the usual.
	Needs thread.Needs
	// Host is the one that a tool would fetch from, with its port.
	Host string
	// Online says that the hosts which a tool would fetch from are within the reach of the thread's commands.
	Online bool
	// Exposes says which promise the sandbox cannot keep for this call, if any.
	Exposes string
	// Confined says that the command will run inside the sandbox.
	Confined bool
	// Looks says that the command only looks, and will run in a sandbox that lets it change nothing and has no
	// network. WouldLook says that it is such a command, but there is no such sandbox. See [Guard.Looks].
	Looks, WouldLook bool
	// Escapes says that the command asks to run outside a sandbox that exists, or that
	// a file tool would write outside the workspace.
	Escapes bool
}

// opaque reports whether the tool's name is all that is known of an action.
func (a Action) opaque() bool {
	return a.Access == Act || a.Access.HandsOff() || a.Access == Read && a.Path == ""
}

// Verdict is the policy's answer on an action.
type Verdict struct {
	Effect thread.Effect
	// Reason tells the model why it is denied, or a person why they are asked.
	Reason string
	// Reviewed marks a denial that auto_review made in place of asking.
	Reviewed bool
}

// Policy holds what the config says. It is safe for concurrent use.
type Policy struct {
	given  []thread.Rule
	config ruleSet
	// lifts are the allow rules that take a path off the default deny list.
	lifts   ruleSet
	private []string
}

// New returns the policy of a config's rules. The private paths are the
// daemon's own, which no rule or trust mode opens. A rule that [CheckRule]
// refuses has no effect, here and in an [Authority].
func New(rules []thread.Rule, private []string) *Policy {
	p := &Policy{given: rules, config: ruleSet{}.with(rules), private: lists.Map(private, foldCase)}
	p.lifts = lists.Filter(p.config, func(r *rule) bool {
		return r.Effect == thread.EffectAllow && namesSecret(r.Path)
	})
	return p
}

// Rules are those of the config.
func (p *Policy) Rules() []thread.Rule { return p.given }

// Judge says what becomes of an action. Its time is bounded whatever the action
// holds, so it may run inside a transaction.
func (p *Policy) Judge(authority Authority, action Action) Verdict {
	verdict := p.of(authority).judge(authority, action)
	if verdict.Effect == thread.EffectAsk && authority.Posture == thread.AutoReview {
		verdict = deny("auto_review denies what needs a person's approval: %s", verdict.Reason)
		if len(ungranted(authority, action)) > 0 {
			verdict.Reason += ". Tell the user, who can grant it with --grant NAME or --grant PATH on holdfast run, " +
				"chat or rules, under [granted] in the config, or by approving this call under the ask posture"
		}
		if len(action.Needs.Hosts) > 0 {
			verdict.Reason += ". A host goes into the thread's network, as with --network"
		}
		verdict.Reviewed = true
	}
	return verdict
}

// The checks below return the zero Verdict if they have no objection, so the first that has one decides.

func (p *Policy) judge(authority Authority, action Action) Verdict {
	switch refusal := cmp.Or(planRefusal(authority, action), beyondWalls(authority, action)); {
	case refusal.Effect != "":
		return refusal
	case action.opaque() && action.Host != "":
		return judgeFetch(p.config.with(authority.Rules), authority, action)
	case action.opaque():
		return judgeTool(p.config.with(authority.Rules), authority.Posture, action)
	case action.Access == Execute && !authority.AllowShell:
		return deny("this thread may not run commands: allow_shell is off")
	}
	guard := p.Guard(authority).Granting(action.Needs.Paths) // The needs are asked for below.
	if err := guard.forbidsAction(action); err != nil {
		return deny("%v", err)
	}
	if action.Access != Execute {
		return cmp.Or(strays(authority, action), beyondBounds(authority, action), judgeFile(guard, authority, action))
	}
	s := parseScript(action, guard.workspace)
	denial, hold := holdInput(guard, action)
	if authority.Mode == thread.ModePlan { // No posture vouches for a command that may change something after all.
		authority.Posture = thread.Ask
	}
	return cmp.Or(denial, commandDenial(guard, s, action), beyondBounds(authority, action), hold, commandHold(guard, s),
		judgeCommand(guard, s, authority, action))
}

// judgeTool goes by name alone, for the tools whose input the policy cannot read.
func judgeTool(rules ruleSet, posture thread.Posture, action Action) Verdict {
	named := func(r *rule) bool { return r.namesTool(action.Tool) }
	if rule := rules.find(thread.EffectDeny, named); rule != nil {
		return deny("the rule for tool %q denies it", rule.Tool)
	}
	if rule := rules.find(thread.EffectAsk, named); rule != nil {
		return ask("the rule for tool %q asks first", rule.Tool)
	}
	if rules.find(thread.EffectAllow, named) != nil || action.Access != Act || posture == thread.FullAccess {
		return allow()
	}
	return ask("no rule allows the tool %s", action.Tool)
}

func judgeFile(guard Guard, authority Authority, action Action) Verdict {
	relative, inside := below(guard.workspace, action.Path)
	if action.Scratch {
		relative, inside = "", true
	}
	asks := guard.match(thread.EffectAsk, action.Tool, action.Path)
	switch reviews := authority.Posture == thread.AutoReview; {
	case steersGit(authority, action):
		return askRunsLater(action.Path)
	case asks != nil:
		return ask("the rule for %s asks first", asks.subject())
	case action.Access == Read || authority.Posture == thread.FullAccess:
		return allow()
	case reviews && runsLater(relative):
		return askRunsLater(action.Path)
	case reviews && inside || guard.allowsWrite(action, relative):
		return allow()
	case !inside:
		return ask("the file is outside the workspace")
	}
	return ask("no rule allows this change")
}

// commandDenial looks for any part or file of a command that is denied.
func commandDenial(guard Guard, s *script, action Action) Verdict {
	if guard.rules.coversCommands(thread.EffectDeny) {
		return deny("a rule denies every command")
	}
	if rule := guard.rules.catch(thread.EffectDeny, s.parts, surely); rule != nil {
		return deny("the rule for command %q denies it", rule.Command)
	}
	for _, file := range s.files {
		err := guard.bars(shellTool, file.path)
		if err == nil && action.opens(file) {
			err = guard.withholds(shellTool, file.path)
		}
		if err != nil {
			return deny("%v", err)
		}
	}
	return Verdict{}
}

// commandHold looks for a rule that makes a command wait under every posture.
func commandHold(guard Guard, s *script) Verdict {
	if guard.rules.coversCommands(thread.EffectAsk) {
		return ask("a rule asks before every command")
	}
	if rule := guard.rules.catch(thread.EffectAsk, s.parts, surely); rule != nil {
		return ask("the rule for command %q asks first", rule.Command)
	}
	for _, effect := range []thread.Effect{thread.EffectDeny, thread.EffectAsk} {
		if rule := guard.rules.catch(effect, s.parts, possibly); rule != nil {
			return ask("it may match the %s rule for command %q", effect, rule.Command)
		}
	}
	for _, file := range s.files {
		if rule := guard.match(thread.EffectAsk, shellTool, file.path); rule != nil {
			return ask("the rule for path %q asks first", rule.Path)
		}
	}
	return Verdict{}
}

// judgeCommand leaves a command that no rule holds back to the posture, and then to the allow rules.
func judgeCommand(guard Guard, s *script, authority Authority, action Action) Verdict {
	planted := slices.IndexFunc(s.files, func(file namedFile) bool {
		relative, _ := below(guard.workspace, file.path)
		return file.written && runsLater(relative)
	})
	posture := authority.Posture
	unasked := posture == thread.FullAccess || posture == thread.AutoReview && action.Confined ||
		guard.rules.coversCommands(thread.EffectAllow) && authority.Mode != thread.ModePlan
	switch {
	case action.Looks:
		return allow()
	case s.unresolved != "" && (!unasked || guard.rules.restrictsCommands()):
		return ask("the command cannot be checked against the rules: %s", s.unresolved)
	case (posture == thread.AutoReview || posture == thread.Ask && unasked) && planted >= 0:
		return askRunsLater(s.files[planted].path)
	case unasked:
		return allow()
	}
	if gap := uncovered(guard, s); gap != "" {
		return ask("no rule allows %s", gap)
	}
	return allow()
}

// uncovered names the first thing in a command that no allow rule covers, or
// returns "" if the rules cover all of it.
func uncovered(guard Guard, s *script) string {
	switch {
	case s.unvouched != "":
		return s.unvouched
	case len(s.parts) == 0:
		return "this command"
	}
	for _, p := range s.parts {
		allows := func(r *rule) bool { return r.allows(s, p) }
		if !p.transparent && guard.rules.find(thread.EffectAllow, allows) == nil {
			return fmt.Sprintf("%.120q", p.String())
		}
	}
	for _, target := range s.outputs {
		// After a cd, nobody knows where a relative name leads.
		known := target.kind == literal && (isAbs(target.text) || s.moves == 0 && !fromHome(target.text))
		if !known || guard.match(thread.EffectAllow, shellTool, join(s.start, target.text)) == nil {
			return fmt.Sprintf("writing to %.120q", target.text)
		}
	}
	return ""
}

func allow() Verdict { return Verdict{Effect: thread.EffectAllow} }

func ask(format string, args ...any) Verdict {
	return Verdict{Effect: thread.EffectAsk, Reason: fmt.Sprintf(format, args...)}
}

func askRunsLater(path string) Verdict {
	return ask("what is written to %.300q can later run outside the sandbox", path)
}

func deny(format string, args ...any) Verdict {
	return Verdict{Effect: thread.EffectDeny, Reason: fmt.Sprintf(format, args...)}
}
