package editor

import (
	"context"
	"slices"

	acp "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// mode is a pair of a thread's mode and posture, since editors have one menu.
type mode struct {
	id                acp.SessionModeId
	name, description string
	mode              thread.Mode
	// posture is empty where it stays as it is.
	posture thread.Posture
}

var modes = []mode{
	{"ask", "Ask", setting.Allows(thread.Ask), thread.ModeAgent, thread.Ask},
	{"auto_review", "Auto review", setting.Allows(thread.AutoReview), thread.ModeAgent, thread.AutoReview},
	{"full_access", "Full access", setting.Allows(thread.FullAccess), thread.ModeAgent, thread.FullAccess},
	{"plan", "Plan", setting.PlanAllows, thread.ModePlan, ""},
	{"operate", "Operate", "Delegates to child agents. " + setting.Allows(thread.Ask), thread.ModeOperate, thread.Ask},
}

// modeOf never hides a posture that asks less behind a mode's name.
func modeOf(th thread.Thread) acp.SessionModeId {
	if th.Mode == thread.ModePlan || th.Mode == thread.ModeOperate && th.Posture == thread.Ask {
		return acp.SessionModeId(th.Mode)
	}
	return acp.SessionModeId(th.Posture)
}

func modeState(th thread.Thread) *acp.SessionModeState {
	state := &acp.SessionModeState{CurrentModeId: modeOf(th)}
	for _, m := range modes {
		state.AvailableModes = append(state.AvailableModes,
			acp.SessionMode{Id: m.id, Name: m.name, Description: &m.description})
	}
	return state
}

// SetSessionMode implements [acp.Agent].
func (srv *server) SetSessionMode(ctx context.Context, req acp.SetSessionModeRequest) (resp acp.SetSessionModeResponse,
	_ error) {
	i := slices.IndexFunc(modes, func(m mode) bool { return m.id == req.ModeId })
	if i < 0 {
		return resp, refusal(thread.Errorf(thread.CodeInvalid,
			"mode %.80q is not one of ask, auto_review, full_access, plan, operate", req.ModeId))
	}
	s, err := srv.awake(ctx, req.SessionId)
	if err != nil {
		return resp, refusal(err)
	}
	change := thread.Overrides{Mode: &modes[i].mode}
	if modes[i].posture != "" {
		change.Posture = &modes[i].posture
	}
	_, err = s.api.UpdateThread(ctx, s.id, thread.Patch{Overrides: change})
	return resp, refusal(err)
}
