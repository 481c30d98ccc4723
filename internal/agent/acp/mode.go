package acp

import (
	"cmp"
	"context"
	"slices"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
)

// modes is what a session says of its ways to ask.
type modes struct {
	Current   string `json:"currentModeId"`
	Available []mode `json:"availableModes"`
	// setting is the config option that chooses one, if there is one.
	setting sdk.SessionConfigId
	// set is the one that the host chose last.
	set string
}

type mode struct{ ID string }

func (m *modes) offers(id string) bool { return slices.Contains(m.Available, mode{id}) }

func settingOf(options []sdk.SessionConfigOption,
	category sdk.SessionConfigOptionCategory) *sdk.SessionConfigOptionSelect {
	return lists.Find(options, func(o sdk.SessionConfigOption) bool {
		return o.Select != nil && o.Select.Category != nil && *o.Select.Category == category
	}).Select
}

func (m *modes) readSettings(options []sdk.SessionConfigOption) {
	if o := settingOf(options, sdk.SessionConfigOptionCategoryMode); o != nil {
		m.setting, m.Current = o.Id, string(o.CurrentValue)
	}
}

// hear notes a change of mode that the agent reports.
func (m *modes) hear(u *update) {
	m.Current = cmp.Or(u.Mode, m.Current)
	m.readSettings(rawjson.As[[]sdk.SessionConfigOption](u.Settings))
}

// wantedMode is the agent's mode for the thread's authority as it is now, or "" if none is known.
func (r *run) wantedMode() string {
	a, free := r.agent, r.settings.Gate.Unrestricted(r.turn.View().Settings) && !r.project.Guards()
	switch {
	case r.entry.Mode != "":
		return r.entry.Mode
	case free && a.preset.working != "" && a.modes.offers(a.preset.working):
		return a.preset.working
	case a.preset.asking == "" && a.modes.offers("default"):
		return "default"
	}
	return a.preset.asking
}

// chooseMode comes before each prompt, since an idle agent is not listened to.
func (r *run) chooseMode(ctx context.Context) (err error) {
	a, want := r.agent, r.wantedMode()
	if a.modes.set = want; want == "" {
		return nil
	}
	ctx, cancel := r.promptly(ctx)
	defer cancel()
	a.overhear = func(m message) { a.modes.hear(new(rawjson.As[notification](m.Params).Update)) }
	defer func() { a.overhear = nil }()
	switch session := sdk.SessionId(a.session.ID); {
	case a.modes.setting != "":
		var answer sdk.SetSessionConfigOptionResponse
		err = a.call(ctx, sdk.AgentMethodSessionSetConfigOption, sdk.SetSessionConfigOptionValueId{
			SessionId: session, ConfigId: a.modes.setting, Value: sdk.SessionConfigValueId(want),
		}, &answer)
		a.modes.readSettings(answer.ConfigOptions)
	case a.modes.offers(want):
		// The answer is empty, so only an update can say otherwise.
		a.modes.Current = want
		err = a.call(ctx, sdk.AgentMethodSessionSetMode,
			sdk.SetSessionModeRequest{SessionId: session, ModeId: sdk.SessionModeId(want)}, nil)
	}
	if refused(err) || err == nil && a.modes.Current != want {
		return faultf("did not take the mode %.80q, and so might act without asking. "+
			"Update it, or name the mode in which it asks as mode under [agents.%s] in the config", want, r.name)
	}
	return err
}

// checkMode gives up an agent that has more freedom than the thread allows.
func (r *run) checkMode() error {
	switch a := r.agent; {
	case a.modes.set == "":
	case a.modes.Current != a.modes.set && a.modes.Current != a.preset.planning:
		return faultf("changed its mode to %.80q, in which it might act without asking", a.modes.Current)
	case a.modes.set == a.preset.working && r.wantedMode() != a.modes.set:
		return fault("cannot be made to ask in the middle of a prompt, as the thread's new settings demand. Send " +
			"the prompt again")
	}
	return nil
}
