package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	defaultFirstRetry = 500 * time.Millisecond
	// typoAttempts are for a first call to an address that has never answered, and takes no connection.
	typoAttempts = 3
	// maxBackOff is the longest that a turn waits without parking.
	maxBackOff    = 2 * time.Minute
	maxBriefChars = 200
)

// errAnew ends a step whose turn has parked, moved or given up. The loop then looks at what is committed.
var errAnew = errors.New("the model call was put off")

// call makes one attempt, unless the route is known to be down, and shares what it learns of the route.
func (r *run) call(ctx context.Context, c model.Conversation, request model.Request, emit func(model.Delta),
) (model.Reply, error) {
	routes, try := r.turn.Routes(), r.try()
	if try.Review {
		return model.Reply{}, r.stall(ctx, decide.Stall{})
	}
	if r.turn.key != (decide.OwnKey{}) {
		routes = apart{routes}
	}
	if hearsay, admitted := routes.Admit(ctx, try); !admitted {
		hearsay.Cause = r.discreet(hearsay.Cause)
		return model.Reply{}, r.stall(ctx, hearsay)
	}
	reply, err := r.turn.stream(ctx, c, request, emit)
	failure, failed := errors.AsType[*model.Error](err)
	if failed {
		defer r.keepFromOwner(failure)
	}
	if err == nil || failed && !failure.Unanswered {
		routes.NoteAnswered(try.Route)
	}
	switch {
	case err == nil:
		r.first = false
		routes.Succeed(ctx, try.Route)
	case failed && failure.Passing():
		// Others will read this, and the provider's own words may quote the request.
		fault := faultOf(failure)
		brief, _, _ := strings.Cut(fault.Cause, ": ")
		fault.Cause = text.Summary(r.turn.Redactor().Redact(brief), maxBriefChars)
		r.health = routes.Fail(ctx, try, fault)
	case failed && !failure.Unanswered:
		routes.Succeed(ctx, try.Route)
	}
	return reply, err
}

var answeredWith = text.Lazy(`^the model service answered \d+`)

// keepFromOwner leaves to the log what a service says of the operator's key, account or address. An owner
// is still told what it says of their own request, or of their own key.
func (r *run) keepFromOwner(failure *model.Error) {
	status := answeredWith().FindString(failure.Message)
	ofRequest := failure.Code == thread.CodeRefused || unexplained(failure) && !strings.HasSuffix(status, "403")
	if ofKey := r.turn.key != (decide.OwnKey{}) && status != ""; !ofRequest && !ofKey {
		failure.Message = r.discreet(failure.Message)
	}
}

// discreet returns a route's trouble as the thread may show it. It may name an address or the config's file.
func (r *run) discreet(trouble string) string {
	view := r.turn.View()
	if view.Settings.Owner == "" || trouble == "" {
		return trouble
	}
	r.cfg.Log.Warn("an owner's model call failed", "turn", view.Claim.Turn, "error", r.turn.Redactor().Redact(trouble))
	return cmp.Or(answeredWith().FindString(trouble), "the model call failed") + ": the daemon's log says why"
}

// apart is for calls with an owner's own key. Its quota is not the route's, so they neither heed nor change
// what is known of that.
type apart struct{ agent.Routes }

func (apart) Admit(context.Context, decide.Try) (decide.Stall, bool)       { return decide.Stall{}, true }
func (apart) Succeed(context.Context, thread.Route)                        {}
func (apart) Fail(context.Context, decide.Try, decide.Fault) decide.Health { return decide.Health{} }

func (r *run) try() decide.Try {
	view := r.turn.View()
	return decide.Try{Route: r.address, Turn: view.Claim.Turn, First: r.first, Standing: view.Standing}
}

func faultOf(failure *model.Error) decide.Fault {
	return decide.Fault{Cause: failure.Message, Quota: failure.Code == thread.CodeQuota, Wait: failure.RetryAfter}
}

// stranger reports whether the turn's first call has failed on an address that has never answered.
func (r *run) stranger(ctx context.Context, failure *model.Error) bool {
	return r.first && failure.Unanswered && !r.turn.Routes().Answered(ctx, r.address)
}

// quick reports whether a failed attempt is followed by another without parking.
func (r *run) quick(ctx context.Context, attempt int, failure *model.Error) bool {
	if attempt == 1 {
		r.failing = time.Now()
	}
	switch {
	case !failure.Retryable, attempt >= decide.QuickAttempts, r.turn.View().Standing.Parked:
		return false
	case failure.Unbilled && attempt >= typoAttempts && r.stranger(ctx, failure):
		return false
	case r.settings.Patience == 0:
		return failure.RetryAfter <= maxBackOff
	}
	// Attempts that each wait out a silence are not quick.
	return !r.health.Down && faultOf(failure).Brief() && time.Since(r.failing) < maxBackOff
}

// backOff announces the delay that follows an attempt, and waits it out. The delay doubles each
// time, and its jitter keeps turns that failed together from coming back together.
func (r *run) backOff(ctx context.Context, attempt int, failure *model.Error,
	announce func(notice string) agent.Command) error {
	delay := r.cfg.FirstRetry << (attempt - 1)
	delay = min(max(delay-rand.N(delay/4+1), failure.RetryAfter), maxBackOff)
	notice := fmt.Sprintf("Trying again in %s (attempt %d of %d): %s",
		delay.Round(100*time.Millisecond), attempt+1, decide.QuickAttempts, failure.Message)
	if err := r.turn.Commit(announce(notice)); err != nil {
		return err
	}
	named := time.Now().Add(failure.RetryAfter)
	select {
	case <-time.After(delay):
		return nil
	case <-r.turn.Draining():
		if faultOf(failure).Brief() {
			pause.For(ctx, time.Until(named)) // The next daemon would not know of it.
		}
		return decide.ErrStopping
	case <-ctx.Done():
		return ctx.Err()
	}
}

// putOff stalls the turn after the last of its quick attempts.
func (r *run) putOff(ctx context.Context, attempt int, failure *model.Error) error {
	const doublings = 3 // The turn's delays go on from about where those of its attempts have ended.
	stall := decide.Stall{
		Fault: faultOf(failure), Delay: r.cfg.FirstRetry << min(attempt-1, doublings), Paid: !failure.Unbilled,
		Behind: failure.Passing() && r.health.Shared(), Apart: r.turn.key != decide.OwnKey{},
	}
	if attempt > 1 {
		stall.Cause += fmt.Sprintf(" (after %d attempts)", attempt)
	}
	stall.Hopeless = !failure.Passing() || stall.Quota && stall.Wait == 0 || r.stranger(ctx, failure)
	return r.stall(ctx, stall)
}

func (r *run) stall(ctx context.Context, stall decide.Stall) error {
	fallback, notices := r.fallback(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}
	stall.Route, stall.First, stall.Fallback, stall.Patience = r.turn.route, r.first, fallback, r.settings.Patience
	return cmp.Or(r.turn.Commit(func(step *decide.Step) {
		step.NotifyOnce(notices...)
		step.Stall(stall)
	}), errAnew)
}

// fallback finds the routes of the turn's list, and says why it has left any out.
func (r *run) fallback(ctx context.Context) (routes []thread.Route, notices []string) {
	view := r.turn.View()
	for _, entry := range view.Settings.Fallback {
		selection := route.Instead(view.Home, entry)
		r.settings.Newest.Discover(ctx, selection)
		if found, err := r.settings.Newest.Select(selection); err != nil {
			notices = append(notices, "A fallback is passed over: "+r.discreet(err.Error()))
		} else {
			routes = append(routes, found)
		}
	}
	return routes, notices
}

// takeRoute encodes the history for the turn's route, which leaves out what only another model could read.
func (r *run) takeRoute(view *decide.View) error {
	key, err := r.turn.OpenKey(view.Key)
	if err != nil {
		return err
	}
	if r.model, err = r.settings.Routes.ModelWith(view.Route, key); err != nil && view.Settings.Owner != "" {
		return thread.Errorf(thread.CodeNoRoute, "%s", r.discreet(err.Error()))
	} else if err != nil {
		return err
	}
	r.turn.route, r.turn.key, r.address = view.Route, view.Key, r.settings.Routes.Current(view.Route)
	r.history = r.histories.take(view.Claim.Thread+thread.ID(view.Life), r.model)
	r.history.files = r.readsFiles(view.Settings.Tools)
	return nil
}

// followMove gives up whatever the former model had begun to say.
func (r *run) followMove() error {
	err := r.turn.Commit(func(step *decide.Step) { step.Unsay("The turn moved to another model", "") })
	if view := r.turn.View(); err == nil && view.Held {
		r.begun, r.settings.Routes = model.Reply{}, r.cfg.Settings(view).Routes
		return r.takeRoute(view)
	}
	return err
}
