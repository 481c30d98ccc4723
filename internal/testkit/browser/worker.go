package browser

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/serviceworker"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

func call[P, R any](tab *Tab, command cdp.Command[P, R], params P) R {
	tab.t.Helper()
	result, err := chromedp.Call(tab.Context(), command, params)
	harness.Check(tab.t, err)
	return result
}

// Prepare runs a script at the start of each later page.
func (tab *Tab) Prepare(script string) {
	tab.t.Helper()
	call(tab, page.AddScriptToEvaluateOnNewDocument,
		page.AddScriptToEvaluateOnNewDocumentParams{Source: "{" + script + "}"})
}

// Reloads waits for the page to load itself anew after a cause.
func (tab *Tab) Reloads(cause func()) {
	tab.t.Helper()
	Eval[bool](tab, "window.isOld = true")
	cause()
	ctx, cancel := context.WithTimeout(tab.t.Context(), harness.Patience)
	defer cancel()
	harness.Check(tab.t, pause.Until(ctx, 20*time.Millisecond, func() bool {
		state, _ := tab.engine.evaluate(`window.isOld ? '' : document.readyState`) // It fails between two pages.
		return state == "complete"
	}))
}

// InstallFaults lists why Chromium would not install the page, were its profile not a private one.
func (tab *Tab) InstallFaults() (faults []string) {
	tab.t.Helper()
	for _, fault := range call(tab, page.GetInstallabilityErrors, cdp.Empty{}).InstallabilityErrors {
		if fault.ErrorID != "in-incognito" {
			faults = append(faults, fault.ErrorID)
		}
	}
	return faults
}

// Worker is the service worker that a page has, or will have.
type Worker struct {
	tab           *Tab
	scope, origin string
	registered    chan serviceworker.RegistrationID
	id            serviceworker.RegistrationID
	inside        *chromium
}

// AllowNotices grants a page that permission.
func (tab *Tab) AllowNotices(scope string) *Worker {
	tab.t.Helper()
	w := &Worker{
		tab: tab, scope: scope, origin: "http://" + must.Get(url.Parse(scope)).Host,
		registered: make(chan serviceworker.RegistrationID, 1),
	}
	_, err := chromedp.CallBrowser(tab.Context(), browser.SetPermission, browser.SetPermissionParams{
		Permission: &browser.PermissionDescriptor{Name: "notifications"}, Setting: "granted", Origin: w.origin,
		BrowserContextID: chromedp.FromContext(tab.Context()).BrowserContextID,
	})
	harness.Check(tab.t, err)
	harness.Check(tab.t, chromedp.Listen(tab.Context(), func(event any) {
		switch e := event.(type) {
		case *serviceworker.EventWorkerErrorReported:
			tab.note(harness.JSON(e))
		case *serviceworker.EventWorkerRegistrationUpdated:
			if len(e.Registrations) > 0 && e.Registrations[0].ScopeURL == scope && len(w.registered) == 0 {
				w.registered <- e.Registrations[0].RegistrationID
			}
		}
	}))
	call(tab, serviceworker.Enable, cdp.Empty{})
	return w
}

// Push hands the worker a message as a push service would, and returns the title and body of the notice that it shows.
func (w *Worker) Push(plain string) []string {
	w.tab.t.Helper()
	if w.id == "" {
		w.id = harness.Await(w.tab.t, w.registered, "a service worker")
	}
	// Chromium may forget a notice if it is asked for its list while that one is on its way to the screen.
	w.Eval(`self.shown = new Promise((resolve) => registration.showNotification = (...given) =>
		resolve(ServiceWorkerRegistration.prototype.showNotification.apply(registration, given))), ''`)
	call(w.tab, serviceworker.DeliverPushMessage,
		serviceworker.DeliverPushMessageParams{Origin: w.origin, RegistrationID: w.id, Data: plain})
	return strings.Split(w.Eval(`shown.then(() => registration.getNotifications())
		.then((all) => all.flatMap(({ title, body }) => [title, body]).join('\n'))`), "\n")
}

// Eval awaits a script inside the worker, whose value is a string.
func (w *Worker) Eval(script string) string {
	t := w.tab.t
	t.Helper()
	if w.inside == nil {
		call(w.tab, serviceworker.StartWorker, serviceworker.StartWorkerParams{ScopeURL: w.scope})
		targets := must.Get(chromedp.Targets(w.tab.Context()))
		i := slices.IndexFunc(targets, func(info *target.Info) bool {
			return info.Type == "service_worker" && strings.HasPrefix(info.URL, w.scope)
		})
		must.Hold(i >= 0, "a service worker runs at %s", w.scope)
		ctx, detach := chromedp.NewContext(w.tab.Context(), chromedp.WithTargetID(targets[i].TargetID))
		t.Cleanup(detach)
		harness.Check(t, chromedp.Do(ctx))
		w.inside = &chromium{ctx: ctx}
	}
	value, err := w.inside.evaluate(script)
	harness.Check(t, err)
	return value
}
