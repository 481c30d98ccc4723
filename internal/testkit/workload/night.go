package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Night spreads a set number of turns over a set number of acts, each of which is a fault or a few. A turn's
// script is every step, in a seeded order, round and round until its share of the acts is over. So each act meets
// turns that are at work, on a machine of any speed. The clients stop only a turn whose script ends by hanging, and
// no fault excuses any other ending.
//
// A night begins with the work that the first release can do. Owners, schedules, jobs and waits join at [Run.Upgraded].
type Night struct {
	Turns, Acts int

	// claimed counts the turns that clients have taken on, accepted those that a daemon has, and over the acts.
	claimed, accepted, over atomic.Int64

	mu       sync.Mutex
	upgraded time.Time
	// kills has the times by which daemons were dead.
	kills []time.Time
	// turns has those of all threads that the feed shows as started and not ended, and fed is its latest time.
	turns map[thread.TurnID]*liveTurn
	fed   time.Time
	// cutting has the kills after which a turn was resumed, by their index.
	cutting map[int]bool
}

type liveTurn struct {
	// gained is when it last got a reply or a result, from which the daemon counts its crashes anew.
	gained   time.Time
	children int
	waiting  bool
	// heldIn is its thread, while it is held back for its crashes.
	heldIn thread.ID
}

// early reports whether the daemon may still be the first release.
func (r *Run) early() bool { return r.opts.Night != nil && r.opts.Night.upgrade().IsZero() }

func (n *Night) upgrade() time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.upgraded
}

func (r *Run) beforeUpgrade(t time.Time) bool {
	return r.opts.Night != nil && t.Before(r.opts.Night.upgrade())
}

// Upgraded says that the first release has gone for good, and that a daemon of this one serves.
func (r *Run) Upgraded() {
	r.check("the owners", r.admitOwners)
	n := r.opts.Night
	n.mu.Lock()
	defer n.mu.Unlock()
	n.upgraded = time.Now()
	r.late.Go(r.workBySchedule)
}

// Killed says that a daemon has been killed, and that its successor has yet to start.
func (r *Run) Killed() {
	n := r.opts.Night
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kills = append(n.kills, time.Now())
}

// Act runs the night's next act, once a turn that must outlast it has begun, and every turn has gained a step since
// the last kill. So a turn meets no more crashes in a row than one act has.
func (r *Run) Act(act func()) {
	r.t.Helper()
	n := r.opts.Night
	if !r.check("between faults", func() { r.await(func() error { r.wakeHeld(); return n.ready() }) }) {
		r.t.FailNow()
	}
	act()
	n.over.Add(1)
}

// wakeHeld spares the night the delays of turns that an act has made suspect.
func (r *Run) wakeHeld() {
	n, held := r.opts.Night, map[thread.TurnID]thread.ID{}
	n.mu.Lock()
	for id, turn := range n.turns {
		if turn.heldIn != "" {
			held[id], turn.heldIn, turn.waiting = turn.heldIn, "", false
		}
	}
	n.mu.Unlock()
	for id, in := range held {
		// If the delay has ended first, there is nothing to wake.
		_, _ = r.api.Wake(r.ctx, in, id, thread.Wake{})
		r.Note("turn:held back")
	}
}

func (n *Night) ready() error {
	if n.accepted.Load() <= n.over.Load()*int64(n.Turns)/int64(n.Acts) {
		return fmt.Errorf("stuck: %w to the next turn", errNotYet)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.kills) == 0 {
		return nil
	}
	last := n.kills[len(n.kills)-1]
	if !n.fed.After(last) {
		return fmt.Errorf("stuck: %w from the feed", errNotYet)
	}
	for id, turn := range n.turns {
		if !turn.gained.After(last) && (!turn.waiting || turn.children == 0 || turn.heldIn != "") {
			return fmt.Errorf("stuck: %w from turn %s since the last kill", errNotYet, id)
		}
	}
	return nil
}

// watch takes the feed's next event.
func (n *Night) watch(e thread.Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.fed = e.Timestamp; e.Name == thread.TurnStarted {
		n.turns[e.TurnID] = &liveTurn{gained: e.Timestamp}
	}
	turn := n.turns[e.TurnID]
	if turn == nil {
		return
	}
	switch p := e.Payload.(type) {
	case *thread.LifecyclePayload:
		turn.waiting, turn.heldIn = p.Phase == thread.PhaseWaiting, ""
		isHold := func(w thread.Waiting) bool { return strings.Contains(w.Detail, "held back") }
		if slices.ContainsFunc(p.WaitingFor, isHold) {
			turn.heldIn = e.ThreadID
		}
	case *thread.ItemPayload:
		isStep := p.Item.Kind == thread.KindAgentMessage || p.Item.Metadata.ToolName != ""
		if isStep && e.Name == thread.ItemCompleted {
			turn.gained = e.Timestamp
		}
	case *thread.TurnPayload:
		if e.Name == thread.TurnCompleted {
			delete(n.turns, e.TurnID)
		} else if p.Recovered {
			n.cutting[n.killsBy(e.Timestamp)] = true
		}
	case *thread.AgentPayload:
		turn.children += map[thread.EventName]int{thread.AgentSpawned: 1, thread.AgentCompleted: -1}[e.Name]
	}
}

// killsBy counts the kills up to a time. It needs mu.
func (n *Night) killsBy(t time.Time) int {
	count, _ := slices.BinarySearchFunc(n.kills, t, time.Time.Compare)
	return count
}

// killedBetween allows for the log's times, which are cut to the millisecond.
func (n *Night) killedBetween(from, to time.Time) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.killsBy(to.Add(time.Millisecond)) > n.killsBy(from)
}

// claim takes on one more turn, if the run has one left.
func (s *session) claim() bool {
	n := s.opts.Night
	if n == nil {
		return true
	}
	s.claimed = n.claimed.Add(1)
	return s.claimed <= int64(n.Turns)
}

// nightPrompt is for the turn that was claimed last.
func (s *session) nightPrompt(job string) string {
	n, plan := s.opts.Night, s.possible(slices.Clone(mix[:len(mix)-1]))
	s.randomFor(job).Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	if s.claimed%hangEvery == hangEvery-1 && !s.early() {
		plan = append(plan, Hang)
	}
	return promptUntil(job, plan, (s.claimed*int64(n.Acts)+int64(n.Turns)-1)/int64(n.Turns))
}

const hangEvery = 8

// possible drops the steps that the daemon may not know.
func (r *Run) possible(plan []Step) []Step {
	if !r.early() {
		return plan
	}
	return lists.Filter(plan, func(step Step) bool { return step != Detach && step != Nap && step != Listen })
}

// stepAt repeats a plan until so many acts are over, and then answers, or hangs if the plan ends with that.
func (r *Run) stepAt(plan []Step, index int, until int64) Step {
	end := Answer
	if last := len(plan) - 1; until > 0 && plan[last] == Hang {
		plan, end = plan[:last], Hang
	}
	if index < len(plan) || until > 0 && r.opts.Night.over.Load() < until {
		return plan[index%len(plan)]
	}
	return end
}

// restarted is the error of an item that a daemon's end has cut off.
const restarted = "Interrupted by process restart"

// checkCutOffs requires that only kills cut work off, and that a command's outcome is unknown only after a kill in
// the instant of its start. That instant lasts from the commit of the start until a supervisor has the command. Each
// command first leaves a mark, so one whose outcome is unknown must have left none.
func (s *session) checkCutOffs(log threadLog, turn thread.Turn) {
	n := s.opts.Night
	if n == nil {
		return
	}
	for _, item := range log.Items {
		if item.TurnID != turn.ID || s.beforeUpgrade(item.StartedAt) {
			continue // The first release's commands ended with it.
		}
		cutOff := item.Metadata.Error == restarted
		must.Hold(!cutOff || n.killedBetween(item.StartedAt, item.EndedAt),
			"gentle: with no kill, a restart cut off %s %q", item.Kind, item.Summary)
		effect := string(effectMark.Find(item.Metadata.Input))
		unknown := cutOff || item.Status == thread.Failed && item.Metadata.ExitCode == nil
		if item.Kind == thread.KindCommand && effect != "" && unknown {
			must.Hold(s.runs(effect) == 0, "known: %s began, and its outcome is unknown: %q", effect, item.Detail)
			if cutOff {
				s.Note("command:cut off at its start")
			}
		}
	}
}

// countNight counts what only a night has.
func (s *session) countNight(log threadLog, turn thread.Turn) {
	if s.opts.Night == nil {
		return
	}
	if turn.ThreadID == s.id && turn.ScheduleID == "" && !s.compacts(turn.ID) {
		s.Note("turn:scripted")
		if s.owner != nil {
			s.Note("turn:of an owner")
		}
	}
	if s.beforeUpgrade(turn.StartedAt) && !s.beforeUpgrade(turn.EndedAt) {
		s.Note("turn:across the upgrade")
	}
	var speaking thread.ItemID
	for _, e := range log.events {
		switch delta, _ := e.Payload.(*thread.DeltaPayload); {
		case e.TurnID != turn.ID:
		case delta != nil && delta.Kind == thread.KindCommand:
			speaking = e.ItemID
		case e.ItemID == speaking:
			speaking = ""
		case e.Name == thread.TurnResumed && speaking != "" && !s.beforeUpgrade(e.Timestamp):
			s.Note("command:adopted")
		}
	}
}

// Report logs all that a finished night went through, and fails it for any of these that never happened.
func (r *Run) Report(wanted ...string) {
	r.t.Helper()
	n := r.opts.Night
	r.counts["kill"], r.counts["kill:that cut a running turn"] = len(n.kills), len(n.cutting)
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(r.counts)) {
		lines = append(lines, fmt.Sprintf("%7d  %s", r.counts[name], name))
	}
	r.t.Logf("the night went through:\n%s", strings.Join(lines, "\n"))
	for _, name := range wanted {
		if r.counts[name] == 0 {
			r.t.Errorf("happened: the night had no %q", name)
		}
	}
	if scripted := r.counts["turn:scripted"]; scripted != n.Turns {
		r.t.Errorf("happened: %d of %d turns were checked", scripted, n.Turns)
	}
}
