package config

import (
	"cmp"
	"net/url"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
)

// Push says how browsers are notified.
type Push struct {
	// Delay is how long a notice is held back, so that what is dealt with at once notifies nobody.
	Delay time.Duration
	// Contact tells a push service whom to ask about this daemon's messages.
	Contact string
	// Hosts are those that an endpoint may be at. Nil allows any that is public.
	Hosts []string
}

// projectContact is real, since Apple's service refuses one that is made up, such as any at localhost.
const projectContact = "https://github.com/holdfast-runtime/holdfast"

func readPush(t *value) Push {
	const example = "mailto:ops@example.com"
	contact := t.get("contact")
	push := Push{Delay: 10 * time.Second, Contact: cmp.Or(contact.text(example), projectContact)}
	u, err := url.Parse(push.Contact)
	if err != nil || strings.Contains(push.Contact, " ") ||
		(u.Scheme != "https" || u.Host == "") && (u.Scheme != "mailto" || !strings.Contains(u.Opaque, "@")) {
		contact.fail("is no mailto: or https: URL", contact.like(`"`+example+`"`))
	}
	if delay := t.get("delay"); delay.given() {
		if push.Delay = delay.duration(0); push.Delay > time.Hour {
			delay.fail("is over an hour", delay.like(`"30s"`))
		}
	}
	if allowed := t.get("hosts"); allowed.given() {
		push.Hosts = append([]string{}, list(allowed, "*.push.apple.com", readPushHost)...)
	}
	return push
}

func readPushHost(v *value, example string) string {
	entry := v.text(example)
	if _, err := hosts.Parse(entry); err != nil {
		v.fail("is no host", v.like(`"`+example+`"`))
	}
	return entry
}
