package crash_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestASentCallKeepsItsKeyThroughAKill(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var killed atomic.Bool
		sent := make(chan string, 10)
		backEnd := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			answers := killed.Load()
			if sent <- r.Header.Get("Idempotency-Key") + string(body); !answers {
				<-r.Context().Done()
			}
			fmt.Fprint(w, "refunded")
		}))
		t.Cleanup(backEnd.Close)
		site := harness.NewSite(t, func(request *scripted.Request) scripted.Reply {
			if last := request.Messages[len(request.Messages)-1]; last.Role != "user" {
				return scripted.Say(last.Content)
			}
			return scripted.Use("refund", "{}")
		}, "[webhooks.shop]", fmt.Sprintf("url = %q", backEnd.URL), `events = ["run_tool"]`,
			`secret = "whsec_c2VjcmV0LW9mLWEtd2ViaG9vay1pbi1hLXRlc3Q="`)
		first := site.Spawn()
		id := first.NewThread(`{"dynamic_tools":[{"name":"refund","webhook":"shop"}]}`)
		first.Start(id, "refund it")
		before := harness.Await(t, sent, "the call")
		first.Kill()
		killed.Store(true)

		if site.Database != "" {
			site = site.Another()
		}
		// By this clock the first attempt's lease has run out.
		next := site.Serve(func(o *daemon.Options) { o.Now = func() time.Time { return time.Now().Add(time.Minute) } })
		if after := harness.Await(t, sent, "the call again"); after != before || !strings.HasPrefix(after, "msg_") {
			t.Errorf("it was sent as %s, and then as %s", before, after)
		}
		next.Open(harness.ThreadPath(id) + "/events").Until(thread.TurnCompleted)
		if items := next.Snapshot(id).Items; items[len(items)-1].Detail != "refunded" {
			t.Errorf("the turn ended with %s", harness.JSON(items))
		}
	})
}
