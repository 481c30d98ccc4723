package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/pushtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

// pushManager takes the place of the browser's, which would ask a real push service. It hands out one subscription.
const pushManager = `
	const own = { toJSON: () => (%s), unsubscribe: async () => delete localStorage.subscribed };
	PushManager.prototype.getSubscription = async () => (localStorage.subscribed ? own : null);
	PushManager.prototype.subscribe = async ({ userVisibleOnly, applicationServerKey }) => {
		localStorage.subscribed = userVisibleOnly + ' ' + btoa(String.fromCharCode(...applicationServerKey));
		return own;
	};`

// tapNotice taps the one notice, from inside the worker. No driver can, and only a person's tap may open or focus a
// window, so this returns the address that the worker asked to open.
const tapNotice = `new Promise(async (resolve) => {
	let opened = '';
	clients.openWindow = async (url) => (opened = url);
	WindowClient.prototype.focus = async () => (opened = 'a window that was open');
	const [notification] = await registration.getNotifications();
	const tap = new NotificationEvent('notificationclick', { notification });
	dispatchEvent(Object.assign(tap, { waitUntil: (work) => work.then(() => resolve(opened)) }));
})`

func TestAnInstalledConsoleIsNotifiedWithItsPageClosed(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, obey, `push = { hosts = ["127.0.0.1"], delay = "0s" }`)
	d, tab := site.Spawn("SSL_CERT_FILE="+pushtest.Certificate(site.Root)), browser.OpenWhole(t)
	g, key := newGateway(t, d.URL), harness.As[thread.PushKey](d.Get("/v1/push/key"), http.StatusOK).Key
	phone := pushtest.New(t).Subscribe(key)
	subscriptions := func() []thread.PushSubscription {
		return harness.As[[]thread.PushSubscription](d.Get("/v1/push/subscriptions"), http.StatusOK)
	}
	tab.AsPhone()
	tab.Prepare(fmt.Sprintf(pushManager, harness.JSON(thread.PushDraft{Endpoint: phone.Endpoint, Keys: phone.Keys})))
	worker := tab.AllowNotices(g.URL + "/")

	// No link opens in an installed app.
	tab.Load(g.URL + "/#/settings")
	tab.Type(".gate input", "half a link\n")
	tab.Sees(".gate", "not a whole login link")
	tab.Type(".gate input", " https://elsewhere.example/#/login/"+d.NewCode()+" \n")
	tab.Press("Turn on")
	tab.Sees(".settings", "On, even with this page closed")
	equal(t, strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(
		browser.Eval[string](tab, "localStorage.subscribed")), "true "+key)
	equal(t, tab.InstallFaults(), nil)
	tab.Click("label", "When a turn has finished")
	phone.Answers <- func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "BadJwtToken", http.StatusForbidden) }
	tab.Press("Send a test notice")
	tab.Sees(".settings", "Sending to 127.0.0.1", "403: BadJwtToken")
	<-phone.Got
	tab.Inspect("notices")
	equal(t, subscriptions()[0].Events, []thread.PushEvent{thread.PushNeedsYou, thread.PushFailed})

	tab.Load("about:blank")
	card := "#/requests/" + string(d.Approval(d.Start(d.NewThread(""), `bash {"command":"touch SECRET"}`)).ID)
	message := harness.Await(t, phone.Got, "a notice").Plain
	equal(t, worker.Push(message), []string{"An agent needs you", "It is waiting for your approval."})
	equal(t, worker.Eval(tapNotice), g.URL+"/"+card)

	// The daemon is away when the window opens, and the push service has dropped the subscription meanwhile.
	phone.Answers <- func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) }
	away := g.Fail(`^GET /$`)
	tab.Load(g.URL + "/#/settings")
	tab.Sees("h1", "cannot be reached")
	tab.Inspect("unreachable")
	tab.Reloads(away.End)
	tab.Press("Send a test notice")
	tab.Sees(".settings", "410")
	equal(t, len(subscriptions()[0].Events), 2)
	// A browser may also lose it by itself.
	browser.Eval[bool](tab, "delete localStorage.subscribed")
	tab.Load(g.URL + "/#/settings")
	tab.Until("localStorage.subscribed")

	worker.Push(message)
	equal(t, worker.Eval(tapNotice), "a window that was open")
	tab.Sees("main", "touch SECRET")
	equal(t, browser.Eval[[]any](tab, "[location.hash, (await caches.keys()).length]"), []any{card, 0.0})
	tab.Go("#/settings")
	tab.Press("Turn off")
	tab.Sees("button", "Turn on")
	equal(t, len(subscriptions()), 0)
}

func TestAViewersSettingsOfferOnlyWhatItMayDo(t *testing.T) {
	t.Parallel()
	d := newDesk(t, harness.NewSite(t, obey))
	d.Go("#/settings")
	d.Sees(".settings", "audit log")
	viewer := d.With(mint(d.Client, `{"role":"viewer","owner":"acme","name":"Ana"}`).Secret)
	d.Reloads(func() { d.Go("#/login/" + viewer.NewCode()) })
	d.Sees(".shell h1", "")
	d.Go("#/settings")
	d.Sees(".settings", "Ana, viewer of acme, until", "This browser")
	d.Lacks("main", "audit log")
	// The operator's login was this browser's, and has gone.
	equal(t, len(harness.As[[]thread.Login](d.Get("/v1/logins"), http.StatusOK)), 1)
}
