package decide

import (
	"encoding/json"
	"fmt"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An approver may allow a call with another input. The model's own stays in the item and the transcript, where
// a provider may have signed it, and the engine plans the call anew from the edit.

const maxToldEditChars = 8000

// checkEdit refuses an edit that fits no approval.
func checkEdit(answer thread.ApprovalAnswer) error {
	input, err := setting.Object("input", answer.Input, thread.MaxPromptBytes)
	if input != nil && (answer.Decision != thread.Allow || answer.Remember) {
		return invalid("input is for an allow that is not remembered")
	}
	return err
}

// noteEdit gives an approval its edit, unless that changes nothing.
func (tx *Tx) noteEdit(r *Request, given json.RawMessage) error {
	input, _ := setting.Object("input", given, thread.MaxPromptBytes) // It has been checked.
	switch turn := tx.liveTurn(r.TurnID); {
	case input == nil || rawjson.Canonical(input) == rawjson.Canonical(r.Input):
	case turn.attached():
		return invalid("an external agent's call cannot be edited: deny it, with a message that says what to do")
	case tx.openItem(turn, r.Call).Metadata.Check:
		return invalid("this is the command of until, which cannot be edited here: change that setting")
	default:
		r.Edit = input
	}
	return nil
}

// noteRemark keeps an allow's note for the call's result. An external agent gets no result of ours, nor the model
// that of a check which passes, so for those it is a steer.
func (tx *Tx) noteRemark(r *Request, message string) {
	switch turn := tx.liveTurn(r.TurnID); {
	case blank(message):
	case turn.attached() || tx.openItem(turn, r.Call).Metadata.Check:
		r.FollowUp = message
	default:
		r.Remark = message
	}
}

// approve lets a call come before the gate again.
func (c *CallState) approve(edit json.RawMessage, remark string) {
	if remark != "" {
		c.Remarks += "\n[The approver allowed this call, and says: " + remark + "]"
	}
	if c.Stage = StageApproved; edit != nil {
		c.Edited, c.Shown = edit, ""
	}
}

// vouchesFor reports whether a plan is that of an approver's own edit. An edit that a hook has rewritten,
// or that reaches further than what was shown, is put to a person again.
func (c CallState) vouchesFor(plan Plan) bool {
	edited := c.Stage == StageApproved && c.Edited != nil && c.Shown == ""
	return edited && rawjson.Canonical(plan.Input) == rawjson.Canonical(c.Edited) &&
		(plan.reach() == c.Reach || plan.reach() == "" && plan.Client.Name == "")
}

// reach is a digest of what a plan needs beyond the usual, and of whose tool it calls.
func (p Plan) reach() string {
	var parts []string
	for _, a := range p.Actions {
		if a.Escapes || a.Exposes != "" || !a.Needs.IsZero() {
			parts = append(parts, fmt.Sprint(a.Escapes, a.Exposes, a.Needs))
		}
	}
	if p.Client.RunsInBrowser() {
		parts = append(parts, "browser")
	}
	if parts == nil {
		return ""
	}
	return digest(parts...)
}

// insists says that the call waits for a person, whatever the posture, the rules and the hooks would allow.
func (p Plan) insists() bool { return p.Client.NeedsApproval }

// tellOfEdit adds to the result of a call that an approver has edited, or remarked on.
func (c CallState) tellOfEdit(result *CallResult) {
	if c.Remarks != "" {
		result.Note, result.Lasting = result.Note+c.Remarks, true
	}
	if c.Edited != nil {
		result.Outcome.EditedInput = c.Edited
		result.Note += "\n[The approver changed this call's input, so this is the outcome for: " +
			text.Summary(string(c.Edited), maxToldEditChars) + "]"
	}
}

// Asked returns a request that can still be answered and, if it is about a client tool's call, that tool.
func (tx *Tx) Asked(id thread.RequestID, kind thread.RequestKind) (*Request, thread.ClientTool, error) {
	r, err := tx.answerable(id, kind)
	if err != nil {
		return nil, thread.ClientTool{}, err
	}
	turn := tx.liveTurn(r.TurnID)
	call := tx.openItem(turn, r.Call)
	tools := lists.Filter(tx.settings(turn).ClientTools, func(tool thread.ClientTool) bool {
		return call != nil && tool.ModelName() == call.Metadata.ToolName
	})
	return r, append(tools, thread.ClientTool{})[0], nil
}
