package support_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestTheExampleHasUnder200Lines(t *testing.T) {
	count := 0
	for name, text := range sources() {
		for line := range strings.Lines(text) {
			if len(strings.TrimRight(line, "\n")) > 120 {
				t.Errorf("%s has a line of over 120 bytes: %s", name, line)
			}
			if strings.TrimSpace(line) != "" {
				count++
			}
		}
	}
	if count == 0 || count >= 200 {
		t.Errorf("the example has %d lines that are not blank", count)
	}
}

func attach(tab *browser.Tab, content string) {
	tab.Until(fmt.Sprintf(`((input, chosen) => input && (
		chosen.items.add(new File([%q], 'receipt.pdf', { type: 'application/pdf' })),
		input.files = chosen.files))(find('[type=file]'), new DataTransfer())`, content))
}

// loseAnAnswer lets the page's next request arrive, and then fails it as a broken connection does.
const loseAnAnswer = `((real) => !!(window.fetch = async (...request) => {
	window.fetch = real;
	await real(...request);
	throw new TypeError('Failed to fetch');
}))(fetch)`

// shows waits until the chat is connected, and has exactly these paragraphs.
func shows(tab *browser.Tab, paragraphs ...string) {
	tab.Until(fmt.Sprintf(`texts('[role=status]')[0] === '' && texts('article p').join('|') === %s`,
		harness.JSON(strings.Join(paragraphs, "|"))))
}

func say(tab *browser.Tab, text string) {
	tab.Type("[name=text]", text)
	tab.Press("Send")
}

func TestARefundIsPaidOnceThroughTwoKills(t *testing.T) {
	s := start(t)
	alice := s.open("alice")
	attach(alice, "%PDF-1.4\n%%EOF\n")
	say(alice, "Order 1042 arrived broken.")
	asked := []string{"Attached: receipt.pdf", "Order 1042 arrived broken."}
	shows(alice, append(asked, "Thank you for")...)
	alice.Load(s.page + "/alice")
	shows(alice, append(asked, "Thank you for")...)

	s.kill()
	asked = append(asked, "Thank you for receipt.pdf. I will ask our staff to refund order 1042.")
	shows(alice, append(asked, "Refund of order 1042: waiting for our staff")...)
	sam := s.open("sam")
	sam.Sees("article", "alice asks for a refund of order 1042.")
	customersAreHeldBack(t, s)

	s.kill()
	if paid := s.payments(); paid != "" {
		t.Fatalf("before any approval: %s", paid)
	}
	sam.Press("Approve")
	done := slices.Concat(asked,
		[]string{"Refund of order 1042: Refunded $25.", "Here is what the shop says: Refunded $25."})
	shows(alice, done...)
	sam.Lacks("article", "alice")

	bobGetsNothing(s.open("bob"), sam)
	alice.Load(s.page + "/alice")
	shows(alice, done...)
	say(alice, "And 1042 again")
	sam.Press("Approve")
	alice.Sees("article", "That order was already refunded.")

	say(alice, "1042, please")
	alice.Sees("article", "waiting for our staff")
	s.interrupt()
	alice.Sees("[role=status]", "Reconnecting")
	if paid := s.payments(); paid != "Paid $25 to alice" {
		t.Fatalf("the payments are %q", paid)
	}
}

// bobGetsNothing has him ask for Alice's order, which the staff allow, and for his own, which they deny.
func bobGetsNothing(bob, sam *browser.Tab) {
	shows(bob)
	attach(bob, "no PDF")
	say(bob, "Look")
	bob.Sees("[role=status]", `"receipt.pdf" claims to be`)

	browser.Eval[bool](bob, loseAnAnswer)
	say(bob, "Refund 1042")
	sam.Sees("article", "bob asks for a refund of order 1042.")
	sam.Press("Approve")
	bob.Sees("article", "You have no such order.")
	sam.Lacks("article", "bob")

	say(bob, "Then 2077")
	sam.Sees("article", "bob asks for a refund of order 2077.")
	sam.Press("Deny")
	bob.Sees("article", "Refund of order 2077: not confirmed", "Our staff declined the refund.")
	bob.Until(`texts('article').filter((text) => text.includes('refund order 1042')).length === 1`)
	sam.Lacks("article", "bob")
}

// customersAreHeldBack tries, while Alice's refund waits, what a customer could do outside the page.
func customersAreHeldBack(t *testing.T, s *shop) {
	alice, bob := s.as("alice"), s.as("bob")
	waiting := harness.As[[]thread.Request](s.as("sam").Get("/v1/inbox"), http.StatusOK)[0]
	approval, allow := "/v1/approvals/"+string(waiting.ID), `{"decision":"allow"}`
	alice.Post(approval, allow).Refused(http.StatusForbidden, "")
	bob.Post(approval, allow).Refused(http.StatusNotFound, "")
	bob.Get(harness.ThreadPath(waiting.ThreadID)).Refused(http.StatusNotFound, "")
	for _, path := range []string{"/v1/inbox", "/v1/threads", "/v1/chat/support/messages"} {
		if seen := harness.As[[]any](bob.Get(path), http.StatusOK); len(seen) > 0 {
			t.Errorf("at %s Bob sees %v", path, seen)
		}
	}
	unsigned := `{"id":"1","data":{"owner":"bob","call":{"arguments":{"order":2077}}}}`
	if answer := harness.NewClient(t, s.page).Post("/refund", unsigned); answer.Status == http.StatusOK {
		t.Error("the shop took a refund with no signature")
	}
}
