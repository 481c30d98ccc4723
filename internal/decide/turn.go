package decide

import (
	"cmp"
	"errors"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Every command on a tree loads its queued prompts and unread steers, so they
// are bounded.
const (
	maxQueuedTurns  = 64
	maxQueuedBytes  = 2 * thread.MaxPromptBytes
	maxUnreadSteers = 256
	topicLimit      = 80
	// maxTurnMetadataBytes is small, since a turn's record is written again at each of its steps.
	maxTurnMetadataBytes = 16 << 10

	steeredMessage = "This wait ended early, because the user has sent a message."
)

// ErrNotLive says that a command named a turn or request that is settled or
// does not exist. Live state cannot tell which.
var ErrNotLive = errors.New("not live")

// StartTurn accepts a prompt on a root thread. The turn starts at once, or
// waits behind the active one if the prompt allows that.
func (tx *Tx) StartTurn(id thread.ID, prompt thread.Prompt, route thread.Route, files ...Upload,
) (thread.Started, error) {
	return tx.startTurn(id, prompt, route, "", files...)
}

func (tx *Tx) startTurn(id thread.ID, prompt thread.Prompt, route thread.Route, schedule thread.ScheduleID,
	files ...Upload,
) (thread.Started, error) {
	th := tx.tree.Threads[id]
	own, err := setting.Clean(thread.Patch{Overrides: prompt.Overrides})
	limits, badBudget := tx.limitsFor(prompt.Budget, route)
	schema, badSchema := OutputSchema(prompt)
	metadata, badMetadata := setting.Object("metadata", prompt.Metadata, maxTurnMetadataBytes)
	if err := cmp.Or(err, badSchema, badMetadata, checkFiles(prompt, files), badBudget, tx.checkRoom(th, prompt),
		tx.checkMessage(th, prompt),
		checkAgentPrompt(th.Thread, prompt, schema),
		checkUntil(setting.Merge(thread.Patch{}, th.Thread, own.Overrides))); err != nil {
		return thread.Started{}, err
	}
	// A thread that was made before any route existed is tied to its first, so no later default takes it over.
	if th.ModelProvider == "" && th.Agent == "" {
		pin := thread.Patch{ModelProvider: &route.Provider, ModelProviderID: &route.ProviderID}
		if prompt.Model == nil {
			pin.Model = &route.Model
		}
		tx.changeSettings(th, pin, "")
	}
	busy := tx.activeTurn(id) != nil
	turn := tx.addTurn(th, prompt.Prompt, route)
	turn.InputSummary, turn.ScheduleID = summarize(cmp.Or(prompt.InputSummary, prompt.Prompt)), schedule
	// The route has the model, under a name that is fit to store.
	own.Model = nil
	turn.Overrides, turn.Images, turn.OutputSchema, turn.Limits = own.Overrides, prompt.Images, schema, limits
	turn.Own.Budget, turn.Metadata = prompt.Budget, metadata
	turn.MessageID, turn.Replaces, turn.Background = prompt.MessageID, prompt.Replaces, prompt.Background
	tx.attach(turn, files)
	tx.goBack(turn)
	if tx.auditTurn(turn); busy {
		turn.Posture = tx.settings(turn).Posture
		tx.emitTurn(turn, thread.TurnQueued, false)
	} else {
		tx.activate(turn)
	}
	return thread.Started{Thread: th.Thread, Turn: turn.public()}, nil
}

// CheckPrompt refuses a prompt that is blank or too long.
func CheckPrompt(prompt string) error {
	if blank(prompt) {
		return invalid("prompt must not be empty")
	}
	return setting.CheckSize("prompt", len(prompt), thread.MaxPromptBytes)
}

func (tx *Tx) checkRoom(th *Thread, prompt thread.Prompt) error {
	if th.ID != tx.tree.Root {
		return thread.Errorf(thread.CodeConflict,
			"thread %s is a child agent, which only its parent can prompt: steer its turn instead", th.ID)
	}
	active := tx.activeTurn(th.ID)
	if active == nil {
		return tx.checkLine()
	}
	if !prompt.Queue {
		return thread.Errorf(thread.CodeActiveTurn,
			`thread %s already has an active turn (%s): wait for it, steer it, or send "queue": true`, th.ID, active.ID)
	}
	queue, size := tx.queue(th.ID), queuedBytes(prompt.Prompt, prompt.Images, prompt.OutputSchema, prompt.ClientTools)
	for _, turn := range queue {
		size += len(turn.Background)
		size += queuedBytes(turn.Prompt, turn.Images, turn.OutputSchema, turn.Overrides.ClientTools)
	}
	if len(queue) >= maxQueuedTurns || size > maxQueuedBytes {
		return thread.Errorf(thread.CodeConflict, "the queue of thread %s is full: the limit is %d turns and %d MiB",
			th.ID, maxQueuedTurns, maxQueuedBytes>>20)
	}
	return tx.checkLine()
}

func queuedBytes(prompt string, images []string, schema []byte, tools []thread.ClientTool) int {
	return len(prompt) + textBytes(images) + len(schema) + toolBytes(tools)
}

func (tx *Tx) queue(id thread.ID) []*Turn {
	return lists.Filter(tx.tree.Turns, func(t *Turn) bool {
		return t.ThreadID == id && t.Status == thread.Queued && t.Stop == ""
	})
}

// addTurn makes a queued turn. The caller logs its first event next.
func (tx *Tx) addTurn(th *Thread, prompt string, route thread.Route) *Turn {
	turn := &Turn{
		Turn: thread.Turn{
			ID: thread.TurnID("turn_" + tx.random()), ThreadID: th.ID, Status: thread.Queued, Phase: thread.PhaseQueued,
			InputSummary: summarize(prompt), CreatedAt: tx.now, Route: route, ItemIDs: []thread.ItemID{},
		},
		Seq: tx.nextSeq(th.ID), Prompt: prompt,
	}
	turn.OnRestart = turn.restartPolicy(tx.root().OnRestart)
	tx.tree.Turns = append(tx.tree.Turns, turn)
	tx.saveTurn(turn)
	return turn
}

// activate makes a queued turn the thread's active one.
func (tx *Tx) activate(turn *Turn) {
	turn.Status, turn.Phase, turn.StartedAt = thread.InProgress, thread.PhaseRunning, tx.now
	turn.Posture, turn.Context = tx.settings(turn).Posture, tx.tree.Threads[turn.ThreadID].ContextTokens
	if turn.Provider != "" {
		turn.DispatchedAt = tx.now
	}
	before := tx.tree.Threads[turn.ThreadID].LatestStatus
	tx.saveTurn(turn)
	tx.noteTurn(turn)
	tx.emitTurn(turn, thread.TurnStarted, false)
	if turn.Prompt != "" || len(turn.Files) > 0 {
		tx.record(turn, transcript.Message{
			Role: transcript.User, AfterStop: before != "" && before != thread.Completed,
			Blocks: append(tx.withDemands(turn, tx.addPrompt(turn)), tx.jobNews(turn)...),
		})
		tx.finishPrompt(turn)
	}
}

// noteTurn keeps the thread's record in step with its latest turn.
func (tx *Tx) noteTurn(turn *Turn) {
	th := tx.tree.Threads[turn.ThreadID]
	th.UpdatedAt, th.LatestTurnID, th.LatestStatus = tx.now, turn.ID, turn.Status
	if turn.Compact == nil {
		th.Topic = cmp.Or(th.Topic, text.Summary(turn.InputSummary, topicLimit))
		th.Preview = summarize(cmp.Or(turn.LastWord, turn.InputSummary))
	}
	tx.saveThread(th)
}

func (tx *Tx) addUserMessage(turn *Turn, message string) transcript.Block {
	return tx.addMessageWith(turn, message, thread.ItemMetadata{})
}

func (tx *Tx) addMessageWith(turn *Turn, message string, about thread.ItemMetadata) transcript.Block {
	item := tx.addItem(turn, thread.Item{Kind: thread.KindUserMessage, Detail: message, Metadata: about})
	tx.closeItem(turn, item, thread.Completed)
	turn.Unread += int64(len(message))
	if turn.Asked = append(turn.Asked, item.Seq); len(turn.Asked) > 1+maxUnreadSteers {
		turn.Asked = slices.Delete(turn.Asked, 1, 2)
	}
	return transcript.Block{Type: transcript.Text, Item: item.Seq}
}

// Steer adds a message to an active turn. The model gets it at its next call,
// and makes one more call if it had finished.
func (tx *Tx) Steer(id thread.TurnID, message string) (thread.Turn, error) {
	turn := tx.liveTurn(id)
	switch err := CheckPrompt(message); {
	case err != nil:
		return thread.Turn{}, err
	case turn == nil:
		return thread.Turn{}, ErrNotLive
	case turn.Status == thread.Queued:
		return thread.Turn{}, thread.Errorf(thread.CodeTurnNotActive, "turn %s is still queued", id)
	case turn.Stop != "":
		return thread.Turn{}, thread.Errorf(thread.CodeTurnNotActive, "turn %s is stopping", id)
	case turn.Compact != nil:
		return thread.Turn{}, thread.Errorf(thread.CodeConflict,
			`turn %s only compacts: start a turn with "queue": true instead`, id)
	case len(turn.Steers) >= maxUnreadSteers:
		return thread.Turn{}, thread.Errorf(thread.CodeConflict,
			"turn %s has %d steers that its model has yet to read, which is the limit", id, maxUnreadSteers)
	case turn.SteerBytes+len(message) > maxQueuedBytes:
		return thread.Turn{}, thread.Errorf(thread.CodeConflict,
			"turn %s has %d bytes of steers that its model has yet to read; the limit is %d MiB", id, turn.SteerBytes,
			maxQueuedBytes>>20)
	}
	turn.SteerCount++
	turn.SteerBytes += len(message)
	turn.ModelDone = false
	tx.emit(turn.ThreadID, turn, nil, thread.TurnSteered,
		&thread.ControlPayload{ThreadID: turn.ThreadID, TurnID: id, Input: message})
	turn.Steers = append(turn.Steers, tx.addUserMessage(turn, message))
	tx.cutWaitsShort(turn, steeredMessage)
	tx.forgetRepeats(turn)
	return turn.public(), nil
}

// readNews moves unread steers and reports into the transcript. It must not be
// called while a model call is under way. It waits for open tool calls, since their
// results must follow them directly, and for a message that is to be continued.
func (tx *Tx) readNews(turn *Turn) {
	tx.tellOfJobs(turn)
	// A move is no reason to call a model that has finished, whose answer the next would replace.
	if !turn.hasNews() && (!turn.Moved || turn.ModelDone) || len(tx.openCalls(turn)) > 0 ||
		tx.streaming(turn, thread.KindAgentMessage) != nil {
		return
	}
	if tx.tellOfMove(turn); !turn.hasNews() {
		return
	}
	var blocks []transcript.Block
	for _, report := range turn.Reports {
		blocks = append(blocks, plain(report))
	}
	tx.tell(turn, transcript.User, append(blocks, turn.Steers...)...)
	turn.Steers, turn.SteerBytes, turn.Reports, turn.ModelDone = nil, 0, nil, false
	tx.saveTurn(turn)
}

func (t *Turn) hasNews() bool { return len(t.Steers)+len(t.Reports) > 0 }

// blocked reports whether an active turn can do nothing until someone else acts.
func (tx *Tx) blocked(turn *Turn) bool {
	if turn.attached() {
		return len(tx.pending(turn)) > 0
	}
	if tx.onHold(turn) {
		return true
	}
	if calls := tx.openCalls(turn); len(calls) > 0 {
		return calls[0].Stage == StageWaiting
	}
	return turn.ModelDone && len(tx.children(turn)) > 0
}

// phase follows from the rest of a turn's state, so no command can leave a
// turn parked that has work to do.
func (tx *Tx) phase(turn *Turn) thread.Phase {
	switch {
	case turn.Stop != "":
		return thread.PhaseStopping
	case turn.attached() && tx.blocked(turn):
		return thread.PhaseWaiting
	case turn.Owner != "":
		return thread.PhaseRunning
	case turn.Status == thread.InProgress && tx.blocked(turn):
		return thread.PhaseWaiting
	}
	return thread.PhaseQueued
}

func (tx *Tx) publishPhase(turn *Turn) {
	phase := tx.phase(turn)
	waits := tx.waitingFor(turn, phase)
	if phase == turn.Phase && slices.EqualFunc(waits, turn.WaitingFor, sameWait) {
		return
	}
	turn.Phase, turn.WaitingFor = phase, waits
	for _, e := range slices.Backward(tx.changes.Events) {
		if e.TurnID == turn.ID && (e.Name == thread.TurnLifecycle || e.Name == thread.TurnResumed) {
			break
		}
		if e.TurnID == turn.ID && e.Name == thread.TurnStarted && phase == thread.PhaseQueued {
			// It has started in this transaction and no node has claimed it, so it never was running.
			e.Payload.(*thread.TurnPayload).Turn.Phase = phase
			return
		}
	}
	tx.emitLifecycle(turn)
}

func (tx *Tx) emitLifecycle(turn *Turn) {
	tx.saveTurn(turn)
	tx.emit(turn.ThreadID, turn, nil, thread.TurnLifecycle, turn.Lifecycle())
}

// Lifecycle is the payload of the turn's latest turn.lifecycle.
func (t *Turn) Lifecycle() *thread.LifecyclePayload {
	return &thread.LifecyclePayload{Status: t.Status, Phase: t.Phase, Posture: t.Posture, WaitingFor: t.WaitingFor}
}
