package decide

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A check is the command of a turn's until setting. It is a call that the runtime makes when the model has
// finished, so it streams, is confined and survives a restart as any command does. The model did not make
// it, so its transcript has only a failure, as a message.

const (
	checkTool           = "bash"
	defaultCheckSeconds = 3600

	checkLead   = "When you finish, this command is run, and the task is done only if it passes:\n"
	checkFailed = "The work is not done: the user's check has failed. Find the cause and fix it. " +
		"Do not weaken the check. It runs again when you finish.\n\n"
)

// checkUntil refuses a turn whose check could never run.
func checkUntil(settings thread.Thread) error {
	var why string
	switch {
	case settings.Until.Command == "":
		return nil
	case settings.Agent != "":
		why = "an external agent runs this thread"
	case !Permits(settings, policy.Execute):
		why = "plan mode or allow_shell forbids commands"
	case settings.Tools != nil && !slices.Contains(settings.Tools, checkTool):
		why = "the thread's tools lack " + checkTool
	default:
		return nil
	}
	return invalid(`the command of until cannot run, because %s: change that, or send "until": {}`, why)
}

// until is zero for a child, and for a turn that no prompt gave to the built-in agent.
func (tx *Tx) until(turn *Turn) thread.Until {
	if turn.Parent != "" || turn.Provider == "" || turn.Compact != nil || turn.attached() {
		return thread.Until{}
	}
	return tx.settings(turn).Until
}

// checked reports whether a turn whose model has finished needs no check. If it does, that has been opened,
// or the turn has failed because a rule, a person or its settings do not let it run.
func (tx *Tx) checked(turn *Turn) bool {
	until := tx.until(turn)
	if turn.Checked || until.Command == "" {
		return true
	}
	if turn.CheckRefusal != "" {
		tx.fail(turn, thread.CodeCheckDenied, "the command of until cannot run. "+turn.CheckRefusal)
		return false
	}
	if err := checkUntil(tx.settings(turn)); err != nil {
		tx.fail(turn, thread.CodeCheckDenied, err.Error())
		return false
	}
	until.TimeoutSeconds = cmp.Or(until.TimeoutSeconds, defaultCheckSeconds)
	input, _ := rawjson.Encode(until) // A text and a checked number always encode.
	item := tx.addItem(turn, thread.Item{
		Kind: thread.KindCommand, Summary: summarize("Check: " + until.Command),
		Metadata: thread.ItemMetadata{
			ToolUseID: thread.CallID("check_" + tx.random()), ToolName: checkTool, Input: input,
			Check: true,
		},
	})
	item.Stage, item.QuietUntil, turn.ModelDone = StageReady, MaxSeq, false
	return false
}

// closeCheck tells the model of a failure. After a pass, or a check that was refused, cut off or whose command
// the user has since replaced, the model is as finished as it was, and [Tx.finishIfDone] takes it from there.
func (tx *Tx) closeCheck(turn *Turn, call *Item, result CallResult, output transcript.Block) {
	var ran thread.Until
	_ = json.Unmarshal(call.Metadata.Input, &ran) // [Tx.checked] has encoded it.
	counts := result.Status == "" && ran.Command == tx.until(turn).Command
	if result.Outcome.IsError && counts && call.Stage != StageRunning {
		turn.CheckRefusal, counts = summarize(result.Output), false
	} else if result.Outcome.IsError && counts {
		output.Type, output.CallID, output.IsError = transcript.Text, "", false
		tx.tell(turn, transcript.User, plain(checkFailed+"$ "+ran.Command), output)
		return
	}
	turn.Checked, turn.ModelDone = counts, !turn.hasNews()
	tx.saveTurn(turn)
}
