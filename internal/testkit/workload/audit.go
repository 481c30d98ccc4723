package workload

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/replay"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Each failed check's message begins with its name, as docs/reliability.md lists it.

// threadLog is a finished thread as a new client finds it.
type threadLog struct {
	thread.Snapshot
	events []thread.Event
}

// audit checks a tree whose turns have all ended.
func (s *session) audit() {
	for ids := []thread.ID{s.id}; len(ids) > 0; ids = ids[1:] {
		snapshot := s.snapshot(ids[0])
		log := threadLog{snapshot, s.catchUp(thread.Snapshot{}, snapshot)}
		s.checkFeed(log)
		s.tree = append(s.tree, log)
		for _, child := range log.Children {
			ids = append(ids, child.ThreadID)
		}
	}
	s.countTree()
	s.model.mu.Lock()
	defer s.model.mu.Unlock()
	s.checkSeen()
	s.checkGlimpses()
	s.checkEffects()
	s.checkCommands()
	s.checkJobs()
	s.checkAccepted()
	s.checkAnswers()
	s.checkSignals()
	s.eachTurn(s.checkWaits, s.checkOrders, s.checkEnding, s.checkReplies, s.checkScript, s.checkCutOffs, s.countNight)
	s.checkUsage()
	s.checkRefusals()
	must.OK(s.AwaitNoProcess(s.workspace))
}

// checkRefusals excuses a signature that a liar may have forged, which nobody can tell until it is sent back. It also
// excuses one while a thread of the first release is live, since the upgrade changed the prompt that it signs.
func (r *Run) checkRefusals() {
	r.mu.Lock()
	defer r.mu.Unlock()
	const stale = "signature:refused after the upgrade"
	refusals := r.Site.Model.Refusals()
	for _, s := range r.live {
		if s.inherited {
			r.counts[stale] = len(refusals)
		}
	}
	for i, refusal := range refusals {
		excused := r.opts.Liar != nil || i < r.counts[stale]
		must.Hold(excused && strings.Contains(refusal, scripted.ErrUnverified.Error()),
			"valid: the model refused a request: %s", refusal)
	}
}

func same(complaint string, want, got thread.Snapshot) {
	diff := replay.Diff(want, got)
	must.Hold(diff == "", "%s:\n%s", complaint, diff)
}

// recheck is for a tree that has been audited, and has sat through more faults.
func (s *session) recheck() {
	for _, log := range s.tree {
		same("seen: a finished thread has changed (-then +now)", log.Snapshot, s.snapshot(log.Thread.ID))
	}
	s.model.mu.Lock()
	defer s.model.mu.Unlock()
	s.checkEffects()
	s.checkUsage()
	// The index works behind the turns.
	s.await(func() error {
		for th, err := range s.api.Threads(s.ctx, client.ThreadFilter{Search: "job " + s.name}) {
			if err != nil || th.ID == s.id {
				return err
			}
		}
		return fmt.Errorf("search: %w to the words of its prompts", errNotYet)
	})
}

// catchUp requires that the events after one snapshot lead to another, and returns them.
func (s *session) catchUp(from, to thread.Snapshot) (events []thread.Event) {
	if from.LatestSeq < to.LatestSeq {
		s.follow(to.Thread.ID, from.LatestSeq, func(e thread.Event) bool {
			apply(&from, e)
			events = append(events, e)
			return e.Seq < to.LatestSeq
		})
	}
	same("replay: it differs from the snapshot (-snapshot +replay)", to, from)
	return events
}

// checkGlimpses requires that each snapshot is what the stream had added up to by
// then, unless that joined deltas across it, and that a client could go on from it.
func (s *session) checkGlimpses() {
	var view thread.Snapshot
	rest := s.seen
	for _, glimpse := range s.glimpses {
		for ; len(rest) > 0 && rest[0].Seq <= glimpse.LatestSeq; rest = rest[1:] {
			apply(&view, rest[0])
		}
		if view.LatestSeq == glimpse.LatestSeq {
			same("replay: a snapshot differs from the stream up to it (-snapshot +stream)", glimpse, view)
		}
		s.catchUp(glimpse, s.tree[0].Snapshot)
	}
}

// checkSeen compares the live stream with a replay, which may join its deltas.
func (s *session) checkSeen() {
	stored, text := map[thread.Seq]thread.Event{}, map[thread.ItemID]string{}
	for _, e := range s.tree[0].events {
		stored[e.Seq] = e
	}
	for _, e := range s.seen {
		// A turn that was parked at an upgrade gains what it waits for.
		if now, ok := stored[e.Seq].Payload.(*thread.LifecyclePayload); ok && s.beforeUpgrade(e.Timestamp) {
			if then, ok := e.Payload.(*thread.LifecyclePayload); ok && then.WaitingFor == nil {
				then.WaitingFor = now.WaitingFor
			}
		}
		if delta, ok := e.Payload.(*thread.DeltaPayload); ok {
			text[e.ItemID] += delta.Delta
		} else if !reflect.DeepEqual(e, stored[e.Seq]) {
			must.OK(fmt.Errorf("seen: the client got\n%.2000s\nand the log has\n%.2000s",
				harness.JSON(e), harness.JSON(stored[e.Seq])))
		}
	}
	for _, item := range s.tree[0].Items {
		must.Hold(strings.HasPrefix(item.Detail, text[item.ID]),
			"seen: the client got %.200q, and item %s has %.200q", text[item.ID], item.ID, item.Detail)
	}
	same("seen: the live stream differs from the snapshot (-stream +snapshot)", s.view, s.tree[0].Snapshot)
}

func (s *session) countTree() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, log := range s.tree {
		for _, e := range log.events {
			if !strings.HasPrefix(string(e.Name), "item.") {
				s.counts[string(e.Name)]++
			}
		}
		for _, turn := range log.Turns {
			s.counts[strings.TrimSuffix(fmt.Sprintf("turn:%s:%s", turn.Status, turn.ErrorCode), ":")]++
		}
		for _, item := range log.Items {
			s.counts[fmt.Sprintf("%s:%s", item.Kind, item.Status)]++
		}
	}
}

// checkRemains requires that the store holds the kept threads and nothing else.
func (r *Run) checkRemains() {
	listed := 0
	for th, err := range r.api.Threads(r.ctx, client.ThreadFilter{}) {
		must.OK(err)
		must.Hold(slices.ContainsFunc(r.kept, func(s *session) bool { return s.id == th.ID }),
			"acknowledged: thread %s in %s was deleted, or made twice", th.ID, th.Workspace)
		listed++
	}
	open := len(must.Get(r.api.Inbox(r.ctx)))
	must.Hold(listed == len(r.kept) && open == 0,
		"remains: %d of %d threads are listed, and %d requests are open", listed, len(r.kept), open)
	r.await(func() error {
		for _, status := range []thread.OperationStatus{
			thread.OperationPrepared, thread.OperationLeased, thread.OperationFailed,
		} {
			for operation, err := range r.api.Operations(r.ctx, client.OperationFilter{Status: status}) {
				return cmp.Or(err, fmt.Errorf("remains: %w to %s", errNotYet, harness.JSON(operation)))
			}
		}
		return nil
	})
}

func (r *Run) readFeed() {
	for e, err := range r.api.AllEvents(r.ctx, 0) {
		must.OK(err)
		if r.opts.Night != nil {
			r.opts.Night.watch(e.Event)
		}
		r.mu.Lock()
		if id := e.Event.ThreadID; e.Event.Name == thread.ThreadDeleted {
			delete(r.feed, id)
		} else {
			r.feed[id] = append(r.feed[id], e.Event.Seq)
		}
		r.mu.Unlock()
	}
}

// checkFeed requires that the feed had each event but the deltas, once and in order.
func (s *session) checkFeed(log threadLog) {
	var want []thread.Seq
	for _, e := range log.events {
		if e.Name != thread.ItemDelta {
			want = append(want, e.Seq)
		}
	}
	s.await(func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch got := s.feed[log.Thread.ID]; {
		case slices.Equal(got, want):
			return nil
		case len(got) < len(want) && slices.Equal(got, want[:len(got)]):
			return fmt.Errorf("feed: %w after %d of the %d events of %s", errNotYet, len(got), len(want), log.Thread.ID)
		default:
			return fmt.Errorf("feed: it had %v of %s, and the log has %v", got, log.Thread.ID, want)
		}
	})
}

// checkEffects holds the workspace against the log: each call ran at most once, and
// once if it completed. Nothing ran that the log lacks, or that was not allowed.
func (s *session) checkEffects() {
	least, most := map[string]int{}, map[string]int{}
	for _, log := range s.tree {
		for _, item := range log.Items {
			effect := string(effectMark.Find(item.Metadata.Input))
			if most[effect]++; effect != "" && item.Status == thread.Completed && s.opts.Liar == nil {
				least[effect] = 1
			}
		}
	}
	for _, path := range must.Get(filepath.Glob(filepath.Join(s.workspace, effectPrefix+"*"))) {
		effect := filepath.Base(path)
		runs := s.runs(effect)
		must.Hold(runs <= most[effect], "once: %s ran %d times, and the log has %d such calls",
			effect, runs, most[effect])
		must.Hold(s.allowed[effect] || s.tree[0].Thread.Posture != thread.Ask,
			"allowed: %s ran without an approval", effect)
		least[effect] -= runs
	}
	for effect, missing := range least {
		must.Hold(missing <= 0, "once: %s completed, and never ran", effect)
	}
}

// runs counts the marks that a call has left in a file of the workspace.
func (s *session) runs(name string) int {
	marks, err := os.ReadFile(filepath.Join(s.workspace, name))
	must.Hold(err == nil || os.IsNotExist(err) || s.opts.Liar != nil, "%w", err)
	return strings.Count(string(marks), "ran\n")
}

// checkCommands requires each command's output once, however many daemons passed it on.
func (s *session) checkCommands() {
	for _, log := range s.tree {
		for _, item := range log.Items {
			if item.Kind != thread.KindCommand || s.opts.Liar != nil || startedMark.MatchString(item.Detail) {
				continue
			}
			whole := slices.Contains([]string{"begun\nfinished\n", holding + "finished\n", "left\n"}, item.Detail)
			must.Hold(whole || item.Status != thread.Completed, "output: a command gave %q", item.Detail)
		}
	}
}

// Processes lists the live processes whose directory is dir or below it. In the
// site's workspace, those are the commands and what they started.
func Processes(dir string) (pids []string) {
	links, _ := filepath.Glob("/proc/[0-9]*")
	for _, link := range links {
		if cwd, err := os.Readlink(link + "/cwd"); err == nil && strings.HasPrefix(cwd+"/", dir+"/") {
			pids = append(pids, filepath.Base(link))
		}
	}
	return pids
}

// AwaitNoProcess waits until no process is left in a directory.
func (r *Run) AwaitNoProcess(dir string) error {
	return retry(r.ctx, func() error {
		if pids := Processes(dir); len(pids) > 0 {
			return fmt.Errorf("processes: %v live on in %s, with %w", pids, dir, errNotYet)
		}
		return nil
	})
}
