package policy

import "github.com/holdfast-runtime/holdfast/thread"

// Refusal says why the model cannot ask for more with a command's needs or outside_sandbox. It is "" if it can.
func (a Authority) Refusal() string {
	switch {
	case a.Walled:
		return WalledRefusal
	case !a.AllowShell || a.Bashless:
		return "This thread cannot ask for that: do without it, or tell the user, who has --grant."
	case a.Mode == thread.ModePlan:
		return "Plan mode cannot ask for that: do without it, and say in your plan what is needed."
	case a.Posture == thread.AutoReview:
		return "Nobody can approve that under auto_review: do without it, or tell the user, who has --grant."
	}
	return ""
}

// Advise returns advice on how to ask for more, unless following it would only be refused.
func (g Guard) Advise(advice string) string {
	if g.refusal != "" {
		return g.refusal
	}
	return advice
}
