package decide

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Task is work for a child agent.
type Task struct {
	Prompt string
	// Wait makes the spawning call wait for the child's result.
	Wait  bool
	Route thread.Route
	Role  Role
}

// awaitChild starts the child that a call waits for, if it has a task for one. A spawn past the
// limits fails the call, not the turn. The wait's key is the child's thread or, to wait until no
// child is at work, the parent's turn.
func (s *Step) awaitChild(call *Item, r *Request, task *Task) *CallResult {
	tx := s.tx
	if task == nil {
		if r.Key = string(s.turn.ID); len(tx.children(s.turn)) == 0 {
			return new(tx.takeReports(s.turn))
		}
		return nil
	}
	if err := cmp.Or(CheckPrompt(task.Prompt), s.checkTask(*task)); err != nil {
		return new(Failure("No agent was started: " + err.Error()))
	}
	child := tx.addChildThread(s.turn, call, *task)
	turn := tx.addTurn(child, task.Prompt, task.Route)
	turn.Parent = s.turn.ID
	tx.activate(turn)

	watch := tx.addItem(s.turn, thread.Item{
		Kind: thread.KindStatus, Summary: summarize(strings.TrimSpace("Agent "+task.Role.Name) + ": " + task.Prompt),
		Metadata: thread.ItemMetadata{AgentID: child.ID},
	})
	tx.emitAgent(s.turn, watch, thread.AgentSpawned, "")
	if r.Key = string(child.ID); task.Wait {
		return nil
	}
	return &CallResult{Output: fmt.Sprintf(
		"Agent %s is working in the background. You will get its result when it ends, or from wait_agents.", child.ID)}
}

// checkTask keeps a child within the limits, and within its parent's authority. An external
// agent may act without asking, so no limit on what its parent can do would hold.
func (s *Step) checkTask(task Task) error {
	live, settings := len(lists.Filter(s.tx.tree.Turns, func(t *Turn) bool {
		return t.Parent != ""
	})), s.tx.settings(s.turn)
	parent := s.tx.tree.Threads[s.turn.ThreadID]
	limited := !Permits(settings, policy.Execute) || settings.Tools != nil || parent.Role.limitsTools()
	switch {
	case parent.Depth >= thread.MaxChildDepth:
		return fmt.Errorf("agents may be nested only %d deep, so do this work yourself", thread.MaxChildDepth)
	case live >= thread.MaxLiveChildren:
		return fmt.Errorf("%d agents are running, which is the limit: wait for some to end", live)
	case settings.Owner != "" && !sameModel(task.Route, s.turn.Route):
		return invalid("this thread's agents all use its own model, so leave model out")
	case task.Route.Agent() != "" && limited:
		return invalid("an external agent cannot be held to this thread's limits on tools, so leave agent out")
	}
	return nil
}

func sameModel(a, b thread.Route) bool {
	return a.Provider == b.Provider && a.ProviderID == b.ProviderID && a.Model == b.Model
}

// addChildThread copies the settings that a client would want to see. What the
// child runs under is always read from the root.
func (tx *Tx) addChildThread(parent *Turn, call *Item, task Task) *Thread {
	s := tx.settings(parent)
	child := &Thread{Depth: tx.tree.Threads[parent.ThreadID].Depth + 1, Rank: int64(call.Seq), Thread: thread.Thread{
		ID: thread.ID("thr_" + tx.random()), Owner: s.Owner, Workspace: s.Workspace, Tools: s.Tools,
		Model: task.Route.Model, ModelProvider: task.Route.Provider, ModelProviderID: task.Route.ProviderID,
		Lineage: thread.Lineage{
			RootThreadID: tx.tree.Root, RootTurnID: tx.rootTurn(parent).ID,
			ParentThreadID: parent.ThreadID, ParentTurnID: parent.ID, ParentToolCallID: call.Metadata.ToolUseID,
		},
	}}
	child.Role = task.Role.under(tx.tree.Threads[parent.ThreadID].Role)
	if child.Role.Plan {
		s.Mode = thread.ModePlan
	}
	if child.Agent = task.Route.Agent(); child.Agent != "" {
		child.ModelProvider, child.ModelProviderID = "", ""
	}
	setting.Apply(&child.Thread, authorityPatch(s))
	tx.addThread(child)
	return child
}

// takeReports turns the unread reports into one result, giving each its share.
func (tx *Tx) takeReports(turn *Turn) CallResult {
	reports := make([]string, len(turn.Reports))
	for i, report := range turn.Reports {
		reports[i] = text.Clip(report, maxReportBytes/len(reports))
	}
	turn.Reports = nil
	tx.saveTurn(turn)
	all := cmp.Or(strings.Join(reports, "\n\n"), "No agent is running, and no result is unread.")
	return CallResult{Output: all, Lasting: true}
}

// watchItem is the parent's status item for a child.
func (tx *Tx) watchItem(child *Turn) *Item {
	return lists.Find(tx.tree.Items, func(it *Item) bool { return it.Metadata.AgentID == child.ThreadID })
}

func (tx *Tx) emitAgent(parent *Turn, watch *Item, name thread.EventName, note string) {
	payload := &thread.AgentPayload{AgentID: watch.Metadata.AgentID, Item: watch.Public(), Note: summarize(note)}
	tx.emit(parent.ThreadID, parent, watch, name, payload)
}

func (tx *Tx) reportProgress(turn *Turn, note string) {
	if turn.Parent != "" {
		tx.emitAgent(tx.liveTurn(turn.Parent), tx.watchItem(turn), thread.AgentProgress, note)
	}
}

// reportToParent passes a child's end up, in the transaction that ended it.
func (tx *Tx) reportToParent(parent, child *Turn, lastWord string) {
	watch := tx.watchItem(child)
	watch.Metadata.Error = child.Error
	tx.closeItem(parent, watch, child.Status)
	tx.emitAgent(parent, watch, thread.AgentCompleted, "")

	tx.restoreChildWaits(parent)
	result := CallResult{
		Output: childReport(child, lastWord), Status: child.Status, Lasting: true,
		Outcome: thread.Outcome{IsError: child.Status != thread.Completed, Error: child.Error},
	}
	if !tx.Wake(thread.RequestChild, string(child.ThreadID), result) && child.Status != thread.Canceled {
		parent.Reports = append(parent.Reports, result.Output)
	}
	tx.saveTurn(parent)
	if parent.Stop != "" || len(tx.children(parent)) > 0 {
		return
	}
	for tx.awaited(thread.RequestChild, string(parent.ID)) != nil {
		tx.Wake(thread.RequestChild, string(parent.ID), tx.takeReports(parent))
	}
	tx.finishIfDone(parent)
}

func childReport(child *Turn, lastWord string) string {
	if child.Status == thread.Completed {
		return fmt.Sprintf("[Agent %s completed.]\n%s", child.ThreadID, lastWord)
	}
	report := fmt.Sprintf("[Agent %s ended as %s, and may have left changes behind.]", child.ThreadID, child.Status)
	return strings.TrimSpace(report + "\n" + child.Error)
}
