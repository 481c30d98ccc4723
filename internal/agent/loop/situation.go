package loop

import (
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/thread"
)

// situation tells the model what it may do, so that it need not find out by being refused.
func (r *run) situation(view *decide.View) facts {
	settings, tools := view.Settings, r.offered(view)
	runs := slices.ContainsFunc(tools, func(e entry) bool { return e.Access == policy.Execute })
	sandbox := workspace.NoSandbox
	if runs {
		sandbox = r.cfg.Workspace.Confinement()
	}
	all := facts{
		{Key: "Date", Text: view.Now.Local().Format("2006-01-02, a Monday.")},
		{Key: modeKey, Text: string(settings.Mode) + "."},
		{Key: "Permissions", Text: permissionsFact(settings, sandbox)},
		{Key: "The user", Text: userFact(view, tools.find("request_user_input") != nil)},
	}
	if in := settings.Checkout; in != nil {
		all = append(all, transcript.Fact{Key: "Worktree", Text: "this is your own checkout, on the branch " +
			in.Branch + ". Ignored files, such as installed dependencies, were not copied. " +
			"The user merges what you leave here."})
	}
	if !runs {
		return all
	}
	if settings.Owner != "" {
		return append(all, r.walledFacts(settings)...)
	}
	asks := r.settings.Gate.Authority(settings).Refusal() == ""
	return append(all, facts{
		{Key: "Sandbox", Text: sandboxFact(settings.Mode, sandbox, asks)},
		{Key: "Network", Text: r.networkFact(settings, sandbox, asks)},
		{Key: "Secrets", Text: secretsFact(r.turn.Environment(), asks)},
	}...)
}

// walledFacts are for a thread with an owner, which can ask for nothing more.
func (r *run) walledFacts(settings thread.Thread) facts {
	if r.cfg.Workspace.CanWall() != nil {
		return facts{{Key: "Sandbox", Text: "none, so this server refuses every command."}}
	}
	network := r.networkFact(settings, workspace.FullSandbox, false)
	if setting.Network(settings).All() && settings.Mode != thread.ModePlan {
		network = "commands reach public hosts, over HTTP and HTTPS by the proxy in their environment."
	}
	return facts{
		{Key: "Sandbox", Text: "commands have the system's programs, the workspace and $TMPDIR, which is also " +
			"their home and lasts for the turn. Nothing else exists for them, and nobody can grant more."},
		{Key: "Network", Text: network},
	}
}

func permissionsFact(settings thread.Thread, sandbox workspace.Confinement) string {
	looking := "Reading and searching"
	if sandbox == workspace.FullSandbox {
		looking = "Reading, searching and commands that only look (ls, cat, rg, git diff, and pipelines of such)"
	}
	switch posture := "the posture is " + string(settings.Posture) + ". "; {
	case settings.Mode == thread.ModePlan:
		return looking + " run at once. Whatever could change something is denied."
	case settings.Posture == thread.FullAccess && settings.TrustMode:
		return posture + "Nothing waits for approval unless one of the user's rules says so, so take care."
	case settings.Posture == thread.FullAccess:
		return posture + "Edits in the workspace and commands run without approval, unless a rule says otherwise."
	case settings.Posture == thread.AutoReview && sandbox == workspace.NoSandbox:
		return posture + "Edits in the workspace run at once. Commands are denied unless a rule allows them."
	case settings.Posture == thread.AutoReview:
		return posture + "Edits in the workspace and sandboxed commands run at once. Whatever needs approval is denied."
	default:
		return posture + looking + " run at once. Any other call may wait for the user's approval, so put steps " +
			"that belong together into one command."
	}
}

func userFact(view *decide.View, questions bool) string {
	const goOn = " Where the task leaves a choice, make a sensible one, say so, and go on."
	switch {
	case view.Scheduled:
		return "a schedule started this turn, so nobody is there, and a question could wait for days." + goOn
	case view.Settings.Posture == thread.AutoReview:
		return "has left you to work alone, so nobody is there to approve anything or to answer soon." + goOn
	case !questions:
		return "cannot be asked questions while you work." + goOn
	}
	return "can be asked, but keep that for a choice that is theirs and that you cannot look up."
}

func sandboxFact(mode thread.Mode, sandbox workspace.Confinement, asks bool) string {
	switch {
	case sandbox == workspace.NoSandbox:
		return "none. Commands have all of the user's access to this machine."
	case mode == thread.ModePlan:
		return "commands can read the repository and toolchains, and write nowhere."
	}
	fact := "commands write only to the workspace, $TMPDIR and build caches, and not to git's config or hooks. " +
		"Most of the home directory is closed."
	if asks {
		fact += " Ask for a file with bash's needs.paths, and for outside_sandbox only as a last resort."
	}
	return fact
}

func (r *run) networkFact(settings thread.Thread, sandbox workspace.Confinement, asks bool) string {
	network := setting.Network(settings)
	fact := "off for commands."
	switch {
	case sandbox == workspace.NoSandbox:
		return "on."
	case settings.Mode == thread.ModePlan:
		return fact
	case network.All():
		return "on."
	case r.cfg.Workspace.IgnoresHosts() && asks:
		return fact + ` Ask for all of it with bash's needs: {"hosts": ["*"]}.`
	case len(network) > 0 && !r.cfg.Workspace.IgnoresHosts():
		fact = "commands reach only these hosts, over HTTP and HTTPS by the proxy in their environment: " +
			text.Summary(network.String(), maxListChars) + "."
	}
	if asks {
		fact += " Ask for a host with bash's needs.hosts."
	}
	return fact
}

// secretsFact names the variables that commands lack, so that the model does not hunt for them.
func secretsFact(env environ.Environment, asks bool) string {
	fact := "files such as .env are withheld until the user grants them, and sandboxed commands find a stand-in."
	if names := environ.Names(env.Withheld); len(names) > 0 {
		fact += " These variables look like secrets, so commands get them only once they are granted: " +
			listNames(names) + "."
		if asks {
			fact += ` If a command requires one, name it in the call's needs, as in {"env": ["NAME"]}, ` +
				"which asks the user if need be."
		}
		fact += " You will see a value only as [redacted]."
	}
	if len(env.Lost) > 0 {
		fact += " The values of these secret variables are not on this machine, so no command " +
			"can have them until the user sends the thread's env again: " + listNames(env.Lost) + "."
	}
	return fact
}

const maxListChars = 4000

func listNames(names []string) string {
	return text.Summary(strings.Join(slices.Sorted(slices.Values(names)), ", "), maxListChars)
}
