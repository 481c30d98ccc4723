package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A turn whose provider fails moves along its fallback list. When no route is left it parks, with one hold
// for each, and tries whichever is due first. However long that lasts, it adds no more items.

const (
	// maxPaidDelay replaces maxDelay after a failure that may have cost money.
	maxPaidDelay = 5 * time.Minute
	// namedMargin covers the rounding of times, so that no call comes before one that was named.
	namedMargin   = 2 * time.Millisecond
	maxCauseChars = 400

	brokeOff = "The model's stream broke off"
)

// Outage is what a turn knows of its providers' failures since its last reply. Its list is replaced whole.
type Outage struct {
	// Since is when the turn first parked, if it has.
	Since    time.Time `json:"since,omitzero"`
	Troubles []Trouble `json:"troubles,omitempty"`
	// Trying is the route of the next call, if that is not the turn's. It becomes the turn's once it answers.
	Trying thread.Route `json:"trying,omitzero"`
	// Quiet says that a reply has broken off, and Review is as in [Standing].
	Quiet  bool `json:"quiet,omitempty"`
	Review bool `json:"review,omitempty"`
	// Asked says that a person has been told of a spent quota.
	Asked bool `json:"asked,omitempty"`
}

// Trouble is the state of one route in an [Outage].
type Trouble struct {
	Route thread.Route `json:"route"`
	Fault
	Hopeless bool `json:"hopeless,omitempty"`
	Urged    bool `json:"urged,omitempty"`
	// Delay grows with each of the turn's own failures.
	Delay time.Duration `json:"delay,omitempty"`
	// The turn may try the route from Ready on, which Named says that the provider chose. If it is Queued,
	// it waits after that to be called, as the route's [Health] allows.
	Ready  time.Time `json:"ready"`
	Named  bool      `json:"named,omitempty"`
	Queued bool      `json:"queued,omitempty"`
	// Apart says that the owner's own key has failed, which tells others nothing of the route.
	Apart bool `json:"apart,omitempty"`
}

// Standing is what an engine needs to know of its turn's [Outage].
type Standing struct {
	// Parked says that the quick attempts are over, and Urged that a person wants this one made.
	Parked, Urged bool
	// Quiet asks that a reply be said only once it is whole, or each try might leave an item.
	Quiet bool
	// Review asks for an empty [Stall] in place of a call: the time is up, or the fallback list has changed.
	Review bool
	// StandIn says that the turn is on this route only because another has failed.
	StandIn bool
}

func (t *Turn) standing() Standing {
	o := t.Outage
	if len(o.Troubles) == 0 {
		return Standing{}
	}
	i := o.indexOf(RouteName(t.serving()))
	return Standing{
		Parked: !o.Since.IsZero(), Urged: i >= 0 && o.Troubles[i].Urged, Quiet: o.Quiet, Review: o.Review,
		StandIn: i != 0,
	}
}

func (o Outage) indexOf(route string) int {
	return slices.IndexFunc(o.Troubles, func(t Trouble) bool { return RouteName(t.Route) == route })
}

// serving is the route of the turn's next call.
func (t *Turn) serving() thread.Route { return cmp.Or(t.Outage.Trying, t.Route) }

// Stall says why an engine cannot get its next reply.
type Stall struct {
	// Route is the one that has failed. Fault is empty for a review.
	Route thread.Route `redact:"-"`
	Fault
	// Delay is the least before the next try. It is zero if no call was sent. Paid says that it may have cost money.
	Delay time.Duration
	Paid  bool
	// Hopeless says that the route is not worth waiting for, if this is the turn's First call.
	Hopeless, First bool
	// Behind says that other turns wait for the route, and Unproven that it may well be back.
	Behind, Unproven bool
	// Apart is as in [Trouble].
	Apart bool

	// Fallback and Patience are the turn's settings.
	Fallback []thread.Route `redact:"-"`
	Patience time.Duration
}

// Stall gives up the call that was to be next. It moves the turn, parks it or fails it.
func (s *Step) Stall(stall Stall) {
	if !s.proceed() {
		return
	}
	tx, turn, stall := s.tx, s.turn, redacted(s, stall)
	if len(tx.openCalls(turn)) > 0 || tx.onHold(turn) {
		s.Abort(fmt.Errorf("turn %s needs no model while it has an open call or a hold", turn.ID))
		return
	}
	if !SameRoute(stall.Route, turn.serving()) {
		return // Somebody has moved it meanwhile.
	}
	tx.saveTurn(turn)
	o, routes := &turn.Outage, s.routesOf(stall.Fallback)
	o.Review = false
	if stall.Cause != "" {
		o.note(stall, tx.now, string(turn.ID))
	}
	o.Troubles = slices.DeleteFunc(slices.Clone(o.Troubles), func(t Trouble) bool {
		return !slices.ContainsFunc(routes, named(t.Route))
	})
	if i := slices.IndexFunc(routes, func(r thread.Route) bool { return o.indexOf(RouteName(r)) < 0 }); i >= 0 {
		s.fallBack(routes[i], stall.Cause)
		return
	}
	hope := slices.ContainsFunc(o.Troubles, func(t Trouble) bool { return !t.Hopeless })
	switch end := cmp.Or(o.Since, tx.now).Add(stall.Patience); {
	case o.Since.IsZero() && (stall.Patience == 0 || stall.First && !hope):
		s.giveUp("")
	case tx.now.Before(end):
		s.park(end)
	case stall.Unproven:
		s.park(tx.now.Add(maxDelay)) // Nothing ran for long, and the turn is owed one try.
	default:
		s.giveUp(fmt.Sprintf(" (and the turn has waited for the %s of model_patience)", stall.Patience))
	}
}

func named(route thread.Route) func(thread.Route) bool {
	return func(other thread.Route) bool { return RouteName(other) == RouteName(route) }
}

// note works out when the route may be tried again. Of the turns that wait for it, only one
// that is alone keeps its own time. The others queue, which costs them nothing until they are called.
func (o *Outage) note(stall Stall, now time.Time, seed string) {
	o.Troubles = slices.Clone(o.Troubles)
	i := o.indexOf(RouteName(stall.Route))
	known, sent := i >= 0, stall.Delay > 0
	if !known {
		// A turn that has yet to try goes ahead of those that have failed, whose requests may be the cause.
		i, o.Troubles = len(o.Troubles), append(o.Troubles, Trouble{Route: stall.Route, Ready: now.AddDate(-1, 0, 0)})
	}
	t := &o.Troubles[i]
	t.Fault, t.Hopeless, t.Urged, t.Apart = stall.Fault, stall.Hopeless, false, stall.Apart
	if sent {
		longest := maxDelay
		if stall.Paid {
			longest = maxPaidDelay
		}
		t.Delay = min(max(2*t.Delay, stall.Delay), longest)
		t.Ready = now.Add(jittered(t.Delay, seed+now.String()))
	}
	named := now.Add(stall.Wait + namedMargin)
	if t.Named = stall.Wait > 0; t.Named {
		t.Ready = later(t.Ready, named)
	}
	t.Ready, t.Wait = t.Ready.Add(time.Millisecond-1).Truncate(time.Millisecond), 0
	t.Queued = stall.Behind && (!t.Named || known && !sent)
}

// park holds the turn until a route is due, but not past end.
func (s *Step) park(end time.Time) {
	tx, turn, o := s.tx, s.turn, &s.turn.Outage
	o.Quiet = o.Quiet || slices.ContainsFunc(tx.openItems(turn), streams)
	tx.forgetReply(turn, brokeOff)
	if o.Since.IsZero() {
		tx.notifyOfOutage(turn, end)
		o.Since = tx.now
		s.Notify(fmt.Sprintf("Waiting for the model service, for up to %s: %s", end.Sub(tx.now), o.causes()))
	}
	for i := range o.Troubles {
		t := &o.Troubles[i]
		if !t.Named && t.Ready.After(end) {
			t.Ready = end
		}
		r := tx.newRequest(turn, 0, Wait{Kind: thread.RequestProvider, Key: RouteName(t.Route), Detail: t.detail(end)})
		// It is the same wait after each try, so it keeps its row and its place in the inbox.
		r.ID = thread.RequestID("req_" + digest(string(turn.ID), r.Key, o.Since.String()))
		if r.CreatedAt, r.Ready, r.Deadline = o.Since, t.Ready, t.Ready; t.Queued || t.Ready.After(end) {
			r.Deadline = end
		}
		if t.Apart {
			r.Ready = time.Time{} // It stays out of the route's queue.
		}
		if t.Quota {
			r.LimitAsk = &thread.LimitAsk{Cause: r.Kind, Detail: r.Reason}
		}
		if t.Quota && !o.Asked {
			o.Asked = true
			tx.notifyOfRequest(r, r.Reason)
		}
		tx.addRequest(r)
	}
}

func (t Trouble) detail(end time.Time) string {
	what, when := "is failing", ""
	if t.Quota {
		what = "is out of quota"
	}
	switch {
	case t.Ready.After(end):
		when = " until " + t.Ready.UTC().Format("2006-01-02 15:04 MST") + ", which is longer than the turn will wait"
	case t.Queued:
		when = ", and the turn goes on when it is back"
	}
	return fmt.Sprintf("%s %s%s: %s", describeRoute(t.Route), what, when, text.Summary(t.Cause, maxCauseChars))
}

func (o Outage) causes() string {
	if len(o.Troubles) == 1 {
		return o.Troubles[0].Cause
	}
	var causes []string
	for _, t := range o.Troubles {
		causes = append(causes, describeRoute(t.Route)+": "+text.Summary(t.Cause, maxCauseChars))
	}
	return strings.Join(causes, "; ")
}

// giveUp fails the turn or, if that has not waited, only its compaction.
func (s *Step) giveUp(note string) {
	o, code := s.turn.Outage, thread.CodeModel
	if o.Troubles[0].Quota {
		code = thread.CodeQuota
	}
	if s.tx.compacting(s.turn) && o.Since.IsZero() {
		s.FailCompaction(code, o.causes())
	} else {
		s.Fail(code, o.causes()+note)
	}
}

// TryAgain calls a turn that waits for a provider, if its time has come.
func (tx *Tx) TryAgain(id thread.RequestID) {
	if r := tx.liveRequest(id); r != nil && r.Kind == thread.RequestProvider && !tx.now.Before(r.Ready) {
		tx.wake(r)
	}
}

// leaveOutageHolds ends all of a turn's holds for providers, since it can make one call at a time.
func (tx *Tx) leaveOutageHolds(turn *Turn) {
	for _, r := range tx.pending(turn) {
		if r.Kind == thread.RequestProvider {
			tx.settleRequest(r)
		}
	}
	tx.saveTurn(turn)
}

// tryRoute lets a parked turn try the route of a hold that has ended, or another if the time is up before its own.
func (tx *Tx) tryRoute(turn *Turn, route string) {
	o := &turn.Outage
	ready := func(t Trouble) bool { return !tx.now.Before(t.Ready) }
	i := o.indexOf(route)
	if i < 0 || !ready(o.Troubles[i]) {
		i = slices.IndexFunc(o.Troubles, ready)
	}
	if o.Review = i < 0; i >= 0 {
		o.Trying = o.Troubles[i].Route
	}
	tx.leaveOutageHolds(turn)
}

// urge has a parked turn try each of its routes now, whatever is known of them.
func (tx *Tx) urge(turn *Turn) {
	o := &turn.Outage
	o.Troubles = slices.Clone(o.Troubles)
	for i := range o.Troubles {
		t := &o.Troubles[i]
		t.Urged, t.Ready, t.Named, t.Queued = true, tx.now, false, false
	}
	tx.tryRoute(turn, "")
}

// reviewOutages has the parked turns look at a new fallback list.
func (tx *Tx) reviewOutages() {
	for _, turn := range tx.tree.Turns {
		if !turn.Outage.Since.IsZero() && turn.Stop == "" {
			turn.Outage.Review = true
			tx.leaveOutageHolds(turn)
		}
	}
}

// endOutage is for a turn whose model has answered.
func (tx *Tx) endOutage(turn *Turn) {
	if route := turn.serving(); !SameRoute(route, turn.Route) {
		turn.Home = cmp.Or(turn.Home, turn.Route)
		tx.move(turn, route, "which was the first to come back.")
	}
	turn.Outage = Outage{}
}
