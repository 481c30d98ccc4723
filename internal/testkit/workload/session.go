package workload

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/replay"
	"github.com/holdfast-runtime/holdfast/thread"
)

// session is one client's work on one thread, in a workspace of its own. It acts
// only on what its stream shows.
type session struct {
	*Run
	model *modelRecord
	// api is the owner's if there is one. The run's own is the operator's.
	api   *client.Client
	owner *owner
	// claimed is the number of its latest turn, among all of a night.
	claimed int64
	// inherited says that it began before the upgrade.
	inherited bool

	name, workspace string
	id              thread.ID
	random          *rand.Rand
	// tree is what the first check found, root first.
	tree []threadLog

	// The rest is what the client was told.

	title string
	// turns are those of the root, in the order that they were accepted.
	turns []thread.TurnID
	// steers has the accepted ones by turn, and stopped the turns whose stop was accepted.
	steers  map[thread.TurnID][]string
	stopped map[thread.TurnID]bool
	answers map[thread.RequestID]answer
	// signals counts those that were accepted, and checked has the turns with an until.
	signals int
	checked map[thread.TurnID]bool
	// allowed has the effects whose approval was accepted.
	allowed map[string]bool
	// seen is the root's stream, and view what it adds up to.
	seen []thread.Event
	view thread.Snapshot
	// glimpses are snapshots that were taken while turns ran.
	glimpses []thread.Snapshot
}

type answer struct {
	turn     thread.TurnID
	accepted bool
	decision thread.Decision
	// news is what the model should be sent.
	news string
}

func (r *Run) newSession(number int64) *session {
	name := fmt.Sprint("s", number)
	s := &session{
		Run: r, name: name, workspace: filepath.Join(r.Site.Workspace, name), random: r.randomFor(name),
		inherited: r.early(),
		model:     newModelRecord(), steers: map[thread.TurnID][]string{}, stopped: map[thread.TurnID]bool{},
		answers: map[thread.RequestID]answer{}, allowed: map[string]bool{}, checked: map[thread.TurnID]bool{},
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.live[name] = s
	return s
}

func (s *session) String() string { return fmt.Sprintf("thread %s (%s)", s.name, s.id) }

// oneIn is a choice that a run with a fixed plan never makes.
func (s *session) oneIn(n int) bool { return s.random.IntN(n) == 0 && s.opts.Plan == nil }

func (s *session) run() {
	s.create()
	for more := true; more; more = s.goesOn() && s.claim() {
		s.begin()
		s.followTurns()
	}
	s.audit()
}

// goesOn keeps a night's threads short, since its turns are long. One of the first release lasts until the upgrade.
func (s *session) goesOn() bool {
	if s.opts.Night != nil {
		return s.early() || !s.inherited && len(s.turns) < 3 && s.oneIn(3)
	}
	return s.opts.Plan == nil && len(s.turns) < 6 && !s.oneIn(3)
}

// unscripted is a choice that ends a turn before its script does.
func (s *session) unscripted(oneIn int) bool { return s.oneIn(oneIn) && s.opts.Night == nil }

func (s *session) followTurns() {
	err := must.Catch(func() { s.follow(s.id, s.view.LatestSeq, s.see) })
	must.Hold(err == nil, "%w\nThe last events were %v", err, harness.Names(s.seen[max(0, len(s.seen)-8):]))
}

func (s *session) anyProvider() *string { return new("test-" + wires[s.random.IntN(len(wires))]) }

func (s *session) create() {
	must.OK(os.Mkdir(s.workspace, 0o755))
	settings := thread.Patch{Workspace: &s.name, ModelProvider: s.anyProvider(), OnRestart: new(thread.RestartResume)}
	settings.Posture = new(thread.Ask)
	settings.ClientTools = []thread.ClientTool{{Name: "lookup", InputSchema: []byte(`{"type":"object"}`)}}
	if s.assign(); s.owner != nil {
		settings.Owner, settings.Profile, settings.ClientTools[0].InBrowser = &s.owner.id, new("night"), true
	}
	// Even the shortest night has both postures.
	if full := s.oneIn(2); s.opts.Night == nil && full || s.opts.Night != nil && s.claimed%3 == 0 {
		settings.Posture = new(thread.FullAccess)
	}
	if s.unscripted(8) && !s.opts.Gentle {
		settings.OnRestart = new(thread.RestartInterrupt)
	}
	if s.randomFor(s.name+" fallback").IntN(2) == 0 && !s.early() {
		for _, wire := range wires {
			settings.Fallback = append(settings.Fallback, thread.Fallback{ModelProvider: "test-" + wire})
		}
	}
	s.id = must.Get(s.Run.api.CreateThread(s.ctx, thread.Draft{Patch: settings})).ID
}

// begin gives an idle thread work: a compaction or a turn, and at times a queued turn.
func (s *session) begin() {
	if s.oneIn(4) {
		s.title = fmt.Sprintf("%s after %d turns", s.mark(), len(s.turns))
		must.Get(s.Run.api.UpdateThread(s.ctx, s.id, thread.Patch{Title: &s.title, ModelProvider: s.anyProvider()}))
	}
	if len(s.turns) > 0 && s.oneIn(6) {
		started := must.Get(s.api.Compact(s.ctx, s.id, thread.Compact{Reason: s.mark()}))
		s.turns = append(s.turns, started.Turn.ID)
		if s.opts.Night == nil {
			return
		}
		s.followTurns() // The turn that was claimed is still to come.
	}
	for queue := false; !queue || s.oneIn(5) && !s.early() && s.claim(); queue = true {
		asked := s.constrain(thread.Prompt{Prompt: s.nextPrompt(), Queue: queue})
		started := must.Get(s.api.StartTurn(s.ctx, s.id, asked))
		s.turns, s.checked[started.Turn.ID] = append(s.turns, started.Turn.ID), asked.Until != nil
		if s.opts.Night != nil {
			s.opts.Night.accepted.Add(1)
		}
	}
}

func (s *session) nextPrompt() string {
	job := fmt.Sprintf("%s.%d", s.name, len(s.turns))
	switch {
	case s.opts.Night != nil:
		return s.nightPrompt(job)
	case s.opts.Plan != nil:
		return prompt(job, s.opts.Plan)
	}
	return prompt(job, s.plan(job))
}

// see takes the stream's next event, and reports whether a turn has yet to end.
func (s *session) see(e thread.Event) (more bool) {
	s.seen = append(s.seen, e)
	if p, ok := e.Payload.(*thread.LifecyclePayload); ok {
		s.countWaits(p.WaitingFor)
	}
	s.events.Add(1)
	pause.Wake(s.progress)
	apply(&s.view, e)
	if more = s.hasLiveTurn(); more {
		s.react(e)
	}
	return more
}

func (s *session) hasLiveTurn() bool {
	isLive := func(t thread.Turn) bool { return !t.Status.Settled() }
	return len(s.view.Turns) < len(s.turns) || slices.ContainsFunc(s.view.Turns, isLive)
}

func apply(view *thread.Snapshot, e thread.Event) {
	err := replay.Apply(view, e)
	must.Hold(err == nil, "order: %w", err)
}

// react answers a request, and may meddle after any other event.
func (s *session) react(e thread.Event) {
	switch p := e.Payload.(type) {
	case *thread.ApprovalPayload:
		s.noteAsked(p.Request)
		decision := thread.Allow
		if s.ponder(); s.oneIn(5) {
			decision = thread.Deny
		}
		_, err := s.api.Decide(s.ctx, p.ID, thread.ApprovalAnswer{Decision: decision})
		if s.answered(p.Request, answer{decision: decision}, err); err == nil && decision == thread.Allow {
			s.allowed[string(effectMark.Find(p.Input))] = true
		}
	case *thread.UserInputPayload:
		s.pry()
		s.ponder()
		news := "news-" + string(p.ID)
		form := thread.FormAnswer{Answers: []thread.Answer{{ID: "q", Label: news}}}
		_, err := s.api.Answer(s.ctx, p.ThreadID, p.ID, form)
		s.answered(p.Request, answer{news: news}, err)
	case *thread.ClientCallPayload:
		s.ponder()
		news := "news-" + string(p.ID)
		result := thread.ClientResult{Success: true, Content: []thread.Content{{Type: "input_text", Text: news}}}
		_, err := s.api.ResolveCall(s.ctx, p.ThreadID, p.TurnID, p.CallID, result)
		s.answered(p.Request, answer{news: news}, err)
	default:
		s.endWaits(e)
		s.meddle(e)
	}
}

// ponder leaves time for a fault to find a turn waiting.
func (s *session) ponder() {
	if pause.For(s.ctx, time.Duration(s.random.IntN(30))*time.Millisecond); s.oneIn(5) {
		s.glimpse()
	}
}

// glimpse is rarer in a long thread, since each is replayed to its end.
func (s *session) glimpse() {
	if !s.early() && (s.opts.Night == nil || s.oneIn(1+len(s.seen)/10)) {
		s.glimpses = append(s.glimpses, s.snapshot(s.id))
	}
}

func (s *session) answered(request thread.Request, a answer, err error) {
	a.turn, a.accepted = request.TurnID, err == nil
	s.answers[request.ID] = a
	must.Hold(a.accepted || thread.CodeOf(err) == thread.CodeAlreadySettled, "answerable: %w", err)
}

// meddle stops a command that hangs, and now and then does something to a turn that did not ask for it.
func (s *session) meddle(e thread.Event) {
	child, _ := e.Payload.(*thread.AgentPayload)
	switch delta, _ := e.Payload.(*thread.DeltaPayload); {
	case delta != nil && strings.Contains(delta.Delta, hanging):
		s.ponder()
		s.stopTurn(s.id, e.TurnID)
	case delta != nil && strings.Contains(delta.Delta, holding):
		s.letGo()
	case e.TurnID == "":
	case s.oneIn(40) && !s.compacts(e.TurnID):
		news := fmt.Sprint("news-", len(s.seen))
		if inTime(s.api.Steer(s.ctx, s.id, e.TurnID, thread.Steer{Prompt: news + " " + s.mark()})) {
			s.steers[e.TurnID] = append(s.steers[e.TurnID], news)
		}
	case s.unscripted(120):
		s.stopTurn(s.id, e.TurnID)
	case child != nil && s.unscripted(12):
		s.stopTurn(child.AgentID, s.snapshot(child.AgentID).Thread.LatestTurnID)
	case delta != nil && s.oneIn(8):
		s.glimpse()
	}
}

func (s *session) compacts(id thread.TurnID) bool {
	return slices.ContainsFunc(s.view.Turns, func(t thread.Turn) bool {
		return t.ID == id && !strings.Contains(t.InputSummary, "[job ")
	})
}

func (s *session) stopTurn(id thread.ID, turn thread.TurnID) {
	stop := s.api.Interrupt
	if s.oneIn(2) {
		stop = s.api.Cancel
	}
	if inTime(stop(s.ctx, id, turn)) {
		s.stopped[turn] = true
	}
}

// inTime reports whether a call was accepted. Its only excuse is that the turn had ended.
func inTime(_ thread.Turn, err error) bool {
	must.Hold(err == nil || thread.CodeOf(err) == thread.CodeTurnNotActive, "%w", err)
	return err == nil
}

// remove checks a finished thread once more, and deletes it, at times from under a fork.
func (s *session) remove() {
	s.recheck()
	defer os.RemoveAll(s.workspace)
	last := s.id
	if s.oneIn(2) {
		last = must.Get(s.Run.api.Fork(s.ctx, s.id)).ID
		must.OK(s.api.DeleteThread(s.ctx, s.id))
		same("fork: it differs from its source (-source +fork)",
			thread.Snapshot{Items: s.tree[0].Items}, thread.Snapshot{Items: s.snapshot(last).Items})
	}
	must.OK(s.api.DeleteThread(s.ctx, last))
}
