package push_test

import (
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

var usual thread.PushChoice

func TestEachLoginIsToldWhatItMaySeeAndHasChosen(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		r := newRig(t, "30m")
		r.serve(r.site)
		r.begin("", "nobody has subscribed")
		r.settle()
		operator, revoked := r.phone("", usual), r.phone("", usual)
		approver := r.phone(`{"role":"approver","owner":"acme"}`, thread.PushChoice{Details: true})
		viewer := r.phone(`{"role":"viewer","all_owners":true}`, usual)
		choosy := r.phone("", thread.PushChoice{Events: []thread.PushEvent{thread.PushFailed}})

		// Its owner knows this thread by another id than the others do.
		customer := r.With(harness.As[thread.MintedToken](r.Post("/v1/tokens", acme), http.StatusCreated).Secret)
		chosen := customer.Wait(customer.Start(customer.NewThread(`{"id":"order-1"}`), "SECRET prompt"))
		named := thread.Turn{ThreadID: harness.As[[]thread.Thread](r.Get("/v1/threads"), http.StatusOK)[0].ID}
		// Two child agents that ask at once share a notice.
		r.begin(acme, both)
		r.awaitOutbox(3, "1 = 1")
		asked := "#/requests/" + string(harness.As[[]thread.InboxEntry](r.Get("/v1/inbox"), http.StatusOK)[0].ID)
		asking := "#/requests/" + string(r.Snapshot(r.begin(acme, question).ThreadID).PendingUserInputs[0].ID)
		failed, own := r.begin(other, "fail"), r.begin("", "SECRET prompt")
		// What is dealt with during the delay tells nobody.
		r.Ends(r.Start(own.ThreadID, "SECRET again"), thread.Completed)
		stopped := r.begin(acme, approve)
		r.Post(harness.TurnPath(stopped)+"/interrupt", "")
		r.Ends(stopped, thread.Interrupted)
		r.Do(http.MethodDelete, "/v1/logins/"+string(revoked.Login.Login.ID), "")
		equal(t, len(operator.Got), 0)
		r.pass(30 * time.Minute)
		r.settle()

		for name, c := range map[string]struct {
			*phone
			want []string
		}{
			"operator": {operator, []string{asked, asking, page(named), page(failed), page(own)}},
			"approver": {approver, []string{asked, page(chosen)}},
			"viewer":   {viewer, []string{page(named), page(failed)}},
			"choosy":   {choosy, []string{page(failed)}},
			"revoked":  {revoked, nil},
		} {
			got := c.got()
			slices.Sort(c.want)
			equal(t, append(slices.Sorted(maps.Keys(got)), name), append(c.want, name))
			for open, m := range got {
				equal(t, strings.Contains(m.Plain+harness.JSON(m.Header), "SECRET"), c.phone == approver)
				equal(t, m.Header.Get("Urgency") == "high", strings.HasPrefix(open, "#/requests/"))
			}
		}
	})
}

func TestAFloodBecomesADigest(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		r := newRig(t, "0s")
		r.serve(r.site)
		p := r.phone("", usual)
		first := r.begin("", "one")
		topic := p.next().Header.Get("Topic")
		r.Ends(r.Start(first.ThreadID, "two"), thread.Completed)
		equal(t, p.next().Header.Get("Topic"), topic)
		for range 3 {
			r.begin("", "more")
			equal(t, p.next().Header.Get("Topic") == topic, false)
		}
		r.begin("", "too many")
		r.begin("", "far too many")
		r.begin(acme, approve)
		r.awaitOutbox(0, "thread_id IS NOT NULL")
		equal(t, len(p.Got), 0)
		r.pass(time.Minute)
		r.settle()
		titles := []string{p.next().Title, p.next().Title}
		slices.Sort(titles)
		equal(t, []any{titles, len(p.Got)}, []any{[]string{"More agents have finished", "More agents need you"}, 0})
	})
}

func TestAServicesAnswersAreHeeded(t *testing.T) {
	t.Parallel()
	r := newRig(t, "0s")
	r.serve(r.site)
	dead, gone, busy, moved, well := r.phone("", usual), r.phone("", usual), r.phone("", usual), r.phone("", usual),
		r.phone("", usual)
	dead.hang()
	gone.refuse(http.StatusGone, "", "")
	busy.refuse(http.StatusTooManyRequests, "600", "")
	moved.refuse(http.StatusTemporaryRedirect, "", "")
	first := r.begin("", "one")
	for _, p := range []*phone{dead, gone, busy, moved, well} {
		equal(t, p.next().Open, page(first))
	}
	r.awaitOutbox(1, "due_at > "+
		harness.JSON(time.Now().Add(5*time.Minute).UnixMilli()))
	r.awaitOutbox(2, "1 = 1")
	equal(t, []int{r.subscribed(), len(moved.Got)}, []int{4, 0})

	second := r.begin("", "two")
	equal(t, []string{well.next().Open, dead.next().Open}, []string{page(second), page(second)})
	r.awaitOutbox(2, "workspace LIKE '"+string(busy.Login.Login.ID)+"%'")
	equal(t, len(busy.Got)+len(gone.Got), 0)
	r.pass(11 * time.Minute)
	r.settle()
	equal(t, slices.Sorted(maps.Keys(busy.got())), []string{"#/", page(first)})

	try := func(p *phone) harness.Response { return r.Post(subscriptions+"/test", "", p.Headers()...) }
	well.refuse(http.StatusForbidden, "", `{"reason":"BadJwtToken"}`)
	equal(t, strings.HasSuffix(harness.As[thread.PushTrial](try(well), http.StatusOK).Problem,
		`it answered 403: {"reason":"BadJwtToken"}`), true)
	equal(t, harness.As[thread.PushTrial](try(well), http.StatusOK), thread.PushTrial{Accepted: true})
	equal(t, well.next().Header.Get("Authorization"), well.next().Header.Get("Authorization"))
	try(gone).Refused(http.StatusNotFound, "no subscription")
	r.Post(subscriptions, `{}`).Refused(http.StatusForbidden, "browser's login")
	r.Post(subscriptions, `{"endpoint":"`+well.Endpoint+`"}`, well.Headers()...).
		Refused(http.StatusBadRequest, "p256dh")
}

func TestTestNoticesArePacedAndAViewerReadsNoRefusal(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		r := newRig(t, "0s")
		r.serve(r.site)
		viewer, operator := r.phone(`{"role":"viewer","all_owners":true}`, usual), r.phone("", usual)
		try := func(p *phone) harness.Response { return r.Post(subscriptions+"/test", "", p.Headers()...) }
		for range 5 {
			viewer.refuse(http.StatusForbidden, "", "SECRET")
			equal(t, strings.HasSuffix(harness.As[thread.PushTrial](try(viewer), http.StatusOK).Problem, " 403"), true)
		}
		try(viewer).Refused(http.StatusTooManyRequests, "too many notices")
		equal(t, len(viewer.Got), 5)
		equal(t, harness.As[thread.PushTrial](try(operator), http.StatusOK).Accepted, true)
		r.pass(30 * time.Second)
		equal(t, harness.As[thread.PushTrial](try(viewer), http.StatusOK).Accepted, true)
	})
}

func TestANoticeOutlastsAKill(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		r := newRig(t, "0s")
		process := r.site.Spawn("SSL_CERT_FILE=" + os.Getenv("SSL_CERT_FILE"))
		r.Client = process.Client
		served, cut := r.phone("", usual), r.phone("", usual)
		cut.hang()
		r.begin(acme, approve)
		first := cut.next()
		served.next()
		r.awaitOutbox(1, "1 = 1")
		process.Kill()
		r.pass(time.Minute)
		r.serve(r.site)
		equal(t, cut.next().Plain, first.Plain)
		r.settle()
		equal(t, len(served.Got)+len(cut.Got), 0)
	})
}

func TestNodesShareOneKeyAndTellOnce(t *testing.T) {
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, "0s")
		one, two := r.serve(r.site), r.serve(r.site.Another())
		p, key := r.phone("", usual), r.key()
		// This node has yet to learn that anyone has subscribed.
		r.Client = one.Client
		equal(t, r.key(), key)
		equal(t, page(r.begin("", "one")), p.next().Open)
		r.phone("", usual)
		for _, node := range []*harness.Daemon{one, two, one, two} {
			node.Ends(node.Start(node.NewThread(""), "more"), thread.Completed)
		}
		r.settle()
		equal(t, len(p.got()), 4)
	})
}

func TestTheKeyOutlastsARotationButNotTheOperatorsToken(t *testing.T) {
	t.Parallel()
	const old, current = "an-old-encryption-key-0123456789abcdef", "a-new-encryption-key-0123456789abcdef"
	r := newRig(t, "0s")
	d, environ := r.serve(r.site), slices.Clone(r.site.Environ)
	p, key := r.phone("", usual), r.key()
	restart := func(variables ...string) {
		d.Stop()
		r.site.Environ = slices.Concat(environ, variables)
		d = r.serve(r.site)
	}
	for _, variables := range [][]string{
		{"HOLDFAST_ENCRYPTION_KEY=" + old},
		{"HOLDFAST_ENCRYPTION_KEY=" + current, "HOLDFAST_ENCRYPTION_KEY_PREVIOUS=" + old},
		{"HOLDFAST_ENCRYPTION_KEY=" + current},
	} {
		restart(variables...)
		equal(t, []string{page(r.begin("", "one")), r.key()}, []string{p.next().Open, key})
		r.settle()
	}
	restart("HOLDFAST_ENCRYPTION_KEY="+current, "HOLDFAST_TOKEN=another-"+harness.Token)
	r.Client = r.With("another-" + harness.Token)
	equal(t, []any{r.key() == key, r.subscribed()}, []any{false, 0})
	r.begin("", "unheard")
	r.settle()
	equal(t, len(p.Got), 0)
}
