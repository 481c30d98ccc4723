package editor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	acp "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/thread"
)

const maxReplayTurns = 500

// session shows one thread in the editor, whoever starts its turns.
type session struct {
	srv   *server
	api   *client.Client
	id    thread.ID
	tools *editorTools
	life  context.Context
	end   context.CancelFunc

	// mu is held for each event, and over each call whose answer says how to
	// take the events that it causes.
	mu   sync.Mutex
	view *view
	live follow.Live
	// unwatch is nil while nothing follows the thread's events.
	unwatch context.CancelFunc
	// own holds the unsettled turns that this editor started.
	own map[thread.TurnID]bool
	// waiting holds the prompts that have no response yet.
	waiting  map[thread.TurnID]chan outcome
	requests []*request
	// commands are those that the editor has been offered.
	commands []thread.SetupPart
}

// outcome is the response to a prompt.
type outcome struct {
	reason acp.StopReason
	err    error
}

func (srv *server) newSession(id acp.SessionId, api *client.Client) *session {
	s := &session{
		srv: srv, api: api, id: thread.ID(id),
		own: map[thread.TurnID]bool{}, waiting: map[thread.TurnID]chan outcome{},
		tools: &editorTools{cfg: &srv.cfg, secrets: text.NewRedactor(), known: map[string]tool.Tool{}},
	}
	s.life, s.end = context.WithCancel(srv.life)
	s.view = newView(thread.Thread{}, s.send)
	return s
}

func (s *session) close() {
	s.end()
	s.tools.close()
}

func (s *session) send(update acp.SessionUpdate) {
	// It fails only once the editor has left.
	_ = s.srv.editor.SessionUpdate(s.life, acp.SessionNotification{SessionId: acp.SessionId(s.id), Update: update})
}

// load takes in the thread as it stands, and follows it from there.
func (s *session) load(ctx context.Context, replay bool) (*acp.SessionModeState, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !replay && s.unwatch != nil {
		return modeState(s.live.Thread), nil
	}
	snapshot, err := s.api.Snapshot(ctx, s.id, client.Window{Turns: maxReplayTurns})
	if err != nil {
		return nil, err
	}
	s.stopWatching()
	s.view, s.live = newView(snapshot.Thread, s.send), follow.NewLive(snapshot)
	s.view.catchUp(snapshot, replay)
	for _, turn := range snapshot.Turns {
		if turn.Status.Settled() {
			s.ended(turn)
		}
	}
	// All are asked anew, but a tool that is running here runs on.
	for _, r := range slices.Clone(s.requests) {
		if !slices.ContainsFunc(snapshot.PendingToolCalls, func(c thread.ClientCall) bool { return c.ID == r.ID }) {
			s.drop(r.ID)
		}
	}
	s.raisePending("")
	s.showWaits()
	s.watch()
	return modeState(snapshot.Thread), nil
}

// watch makes sure that the events after the cursor are being followed. The
// client reconnects by cursor, so each comes once across a daemon's restart.
func (s *session) watch() {
	if s.unwatch != nil {
		return
	}
	ctx, cancel := context.WithCancel(s.life)
	s.unwatch = cancel
	events := s.api.Events(ctx, s.id, s.live.LatestSeq)
	go func() {
		for event, err := range events {
			s.mu.Lock()
			if ctx.Err() == nil { // Or else another watch has taken over, or none is wanted.
				s.handle(event, err)
			}
			s.mu.Unlock()
		}
	}()
}

func (s *session) stopWatching() {
	if s.unwatch != nil {
		s.unwatch()
		s.unwatch = nil
	}
}

// handle takes the next event. After an error it gives up on the daemon until the next prompt.
func (s *session) handle(event thread.Event, err error) {
	if err == nil {
		err = s.live.Apply(event)
	}
	if err != nil {
		s.stopWatching()
		s.respondAll(outcome{err: fmt.Errorf("%w. The turn is not lost: the next prompt shows the rest of it", err)})
		return
	}
	switch p := event.Payload.(type) {
	case *thread.TurnPayload:
		switch event.Name {
		case thread.TurnStarted:
			// The editor has shown its own prompt already.
			s.view.beginTurn(s.own[p.Turn.ID])
		case thread.TurnCompleted:
			// An error in a prompt's response tells the cause by itself.
			if s.waiting[p.Turn.ID] == nil || stopReason(p.Turn) != "" {
				s.view.showFailure(p.Turn)
			}
			s.view.showUsage(p.Turn.ContextTokens, p.Turn.ContextWindow)
			s.ended(p.Turn)
		}
		s.showWaits()
	case *thread.LifecyclePayload:
		s.showWaits()
	case *thread.ApprovalPayload, *thread.UserInputPayload, *thread.ClientCallPayload:
		s.raisePending(event.ItemID)
	case *thread.DecisionPayload:
		s.settled(p.ApprovalID, p.Decision == thread.Allow)
	case *thread.UserInputEndPayload:
		s.settled(p.ID, !p.Terminal)
	case *thread.ClientCallEndPayload:
		s.settled(p.ID, p.Success != nil && *p.Success)
	default:
		s.view.show(event)
	}
}

func (s *session) ended(turn thread.Turn) {
	delete(s.own, turn.ID)
	with := outcome{reason: stopReason(turn)}
	if with.reason == "" {
		with.err = thread.Errorf(cmp.Or(turn.ErrorCode, thread.CodeInternal), "%s", turn.Error)
	}
	s.respond(turn.ID, with)
}

// stopReason is empty for a failure that the protocol has no name for.
func stopReason(turn thread.Turn) acp.StopReason {
	switch code := turn.ErrorCode; {
	case turn.Status == thread.Completed:
		return acp.StopReasonEndTurn
	case code == thread.CodeRefused:
		return acp.StopReasonRefusal
	case turn.ErrorLimit == thread.LimitOutput:
		return acp.StopReasonMaxTokens
	case turn.ErrorLimit == thread.LimitModelCalls:
		return acp.StopReasonMaxTurnRequests
	case turn.Status == thread.Failed || code != "":
		return ""
	}
	return acp.StopReasonCancelled
}

func (s *session) respond(turn thread.TurnID, with outcome) {
	if response := s.waiting[turn]; response != nil {
		delete(s.waiting, turn)
		response <- with
	}
}

func (s *session) respondAll(with outcome) {
	for turn := range s.waiting {
		s.respond(turn, with)
	}
}

// prompt returns when the turn ends, or needs the person to type an answer.
func (s *session) prompt(ctx context.Context, prompt thread.Prompt) (acp.StopReason, error) {
	turn, response, err := s.begin(ctx, prompt)
	if err != nil {
		return "", err
	}
	for canceled := ctx.Done(); ; canceled = nil {
		select {
		case o := <-response:
			return o.reason, o.err
		case <-s.life.Done():
			return "", s.life.Err()
		case <-canceled:
		}
		select {
		case <-s.srv.editor.Done():
			// The editor has only left, and the turn goes on.
			return "", ctx.Err()
		default:
		}
		if err := s.cancel(s.life, turn); err != nil {
			return "", err
		}
	}
}

// begin starts a turn, behind the active one if there is one. If a question
// waits for a typed answer, the prompt is that answer instead.
func (s *session) begin(ctx context.Context, prompt thread.Prompt) (thread.TurnID, <-chan outcome, error) {
	// A load may have moved the thread, of which no event has told yet.
	th, err := s.api.Thread(ctx, s.id)
	if err != nil {
		return "", nil, err
	}
	tools, problems := s.tools.list(ctx, th)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return "", nil, err
	}
	s.watch()
	s.view.fresh = true
	response := make(chan outcome, 1)
	if question := s.typedQuestion(); question != nil {
		active := s.live.Active().ID
		s.respond(active, outcome{reason: acp.StopReasonCancelled})
		s.waiting[active] = response
		s.answerTyped(question, prompt.Prompt)
		return active, response, nil
	}
	if len(tools) > 0 {
		prompt.ClientTools = slices.Concat(tools, s.live.Thread.ClientTools)
	}
	// A cancel lets this call end, or a turn could start that nobody stops.
	started, err := s.api.StartTurn(s.life, s.id, prompt)
	if err != nil {
		return "", nil, err
	}
	s.own[started.Turn.ID], s.waiting[started.Turn.ID] = true, response
	for _, problem := range problems {
		s.view.notice("Note: " + problem.Error())
	}
	for _, r := range s.requests {
		s.ask(r)
	}
	return started.Turn.ID, response, nil
}

// cancelAll stops the queued turns first, so that none of them starts.
func (s *session) cancelAll(ctx context.Context) error {
	s.mu.Lock()
	active := s.live.Active().ID
	turns := slices.DeleteFunc(slices.Collect(maps.Keys(s.own)), func(turn thread.TurnID) bool {
		return turn == active
	})
	s.mu.Unlock()
	if active != "" {
		turns = append(turns, active)
	}
	for _, turn := range turns {
		if err := s.cancel(ctx, turn); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) cancel(ctx context.Context, turn thread.TurnID) error {
	if _, err := s.api.Cancel(ctx, s.id, turn); thread.CodeOf(err) != thread.CodeTurnNotActive {
		return err
	}
	return nil // Its end is on the way.
}
