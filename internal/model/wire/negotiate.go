package wire

import (
	"context"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// maxRefusals bounds the requests of one call.
	maxRefusals = 32
	maxLessons  = 1024
	// lessonLife lets a service that has been mended be asked in full again.
	lessonLife = time.Hour
)

// concession is one way to make a request narrower.
type concession struct {
	// how follows "sent again" in a notice. It is empty if the loss has a notice of its own.
	how   string
	apply func(*Request)
	scope scope
	// trial says that it is taken back if it does not help.
	trial bool
}

// scope says which later requests make a concession unasked.
type scope int

const (
	thisRequest scope = iota
	thisThread
	thisModel
)

// negotiation is the requests of one call, by which the next concession is chosen.
type negotiation struct {
	model *Model
	// Request is the latest one, and Error the latest failure.
	Request
	*model.Error
	// made lists the concessions in the request, and before is what it was without the last.
	made   []concession
	before Request
	// refused holds a hash of each body that was.
	refused map[uint32]bool
	// sent names the tools of the last of those, in its order.
	sent []string
}

// Stream implements [model.Conversation].
func (c *Conversation) Stream(ctx context.Context, asked model.Request, emit func(model.Delta)) (model.Reply, error) {
	reply, failure := c.withinWindow(ctx, asked, emit)
	switch {
	case ctx.Err() != nil:
		return model.Reply{}, ctx.Err()
	case failure != nil:
		failure.Message = c.model.clean(failure.Message)
		return model.Reply{}, failure
	}
	reply.Explanation = c.model.clean(reply.Explanation)
	return reply, nil
}

// clean returns a service's words as one short, printable line without secrets.
func (m *Model) clean(message string) string {
	const maxMessageChars = 2000
	words := strings.FieldsFunc(m.redactor.Redact(message), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	})
	return text.Summary(text.Valid(strings.Join(words, " ")), maxMessageChars)
}

// negotiate asks again with less, for as long as the service refuses something that
// the request can do without.
func (c *Conversation) negotiate(ctx context.Context, a Request, emit func(model.Delta)) (model.Reply, *model.Error) {
	n := negotiation{model: c.model, Request: a, refused: map[uint32]bool{}}
	for {
		reply, failure := c.send(ctx, n.Request, emit)
		if failure == nil {
			c.model.lessons.learn(a.CacheKey, n.made)
			reply.ReasoningOpaque, reply.Notices = n.omitted.addTo(reply.ReasoningOpaque), n.notices()
			return reply, nil
		}
		if !failure.Unbilled || len(n.refused) == maxRefusals || !n.concede(failure) {
			return model.Reply{}, failure
		}
	}
}

// concede makes the first concession that leads to a request not yet refused. So one
// that the wire or the request has no use for is passed over, and none can loop.
func (n *negotiation) concede(failure *model.Error) bool {
	if !failure.Rejected && (failure.Retryable || failure.Code == thread.CodeModel) {
		return false
	}
	n.refused[n.hash(n.Request)] = true
	n.sent = n.model.toolset(n.Tools).names
	if last := len(n.made) - 1; last >= 0 && failure.Message == n.Message {
		// The last concession changed nothing, so it is not known to be needed.
		if n.made[last].scope = thisRequest; n.made[last].trial {
			n.Request, n.made = n.before, n.made[:last]
		}
	}
	n.Error = failure
	for _, remedy := range remedies {
		if !failure.Rejected && !remedy.anyFailure || !remedy.words().MatchString(failure.Message) {
			continue
		}
		for _, c := range remedy.offers(*n) {
			next := n.Request
			if c.apply(&next); !n.refused[n.hash(next)] {
				n.before, n.Request, n.made = n.Request, next, append(n.made, c)
				return true
			}
		}
	}
	return false
}

func (n *negotiation) hash(a Request) uint32 {
	sum, body := crc32.NewIEEE(), n.model.body(a)
	_, _ = body.WriteTo(sum) // a hash takes anything
	return sum.Sum32()
}

// notices tell of this call's refusals, and of every loss that lasts, however it came about.
func (n *negotiation) notices() (notices []string) {
	const maxQuotedChars = 300
	var ways []string
	for _, c := range n.made {
		if c.how != "" && !slices.Contains(ways, c.how) {
			ways = append(ways, c.how)
		}
	}
	if len(ways) > 0 {
		notice := "The request was sent again " + strings.Join(ways, ", and ")
		// What is left of a credit differs at each step, and would make each a new notice.
		if n.Code != thread.CodeQuota {
			notice += ", after " + text.Summary(n.model.clean(n.Message), maxQuotedChars)
		}
		notices = append(notices, strings.TrimSuffix(notice, ".")+".")
	}
	if n.omitted.Unread {
		notices = append(notices, "The model cannot read a PDF that was attached, so it got a note in its place.")
	}
	if n.omitted.Blind != seesAll {
		notices = append(notices, "The model service refused an image, so the model got a note in its place.")
	}
	if lost := n.lostEffort(); lost != "" {
		notices = append(notices, lost)
	}
	if names := n.lostTools(); len(names) > 0 {
		notices = append(notices, "The model is not offered these tools, since its service does not take them: "+
			strings.Join(names, ", ")+".")
	}
	return notices
}

// lessons are the concessions that helped, so that a quirk costs one refused request
// and not one for every call.
type lessons struct {
	mu  sync.RWMutex
	all []lesson
}

type lesson struct {
	concession
	thread string
	until  time.Time
}

func (l *lessons) learn(thread string, made []concession) {
	for _, c := range made {
		if c.scope != thisRequest {
			l.mu.Lock()
			l.all = append(l.all[max(len(l.all)-maxLessons+1, 0):], lesson{c, thread, time.Now().Add(lessonLife)})
			l.mu.Unlock()
		}
	}
}

func (l *lessons) apply(a *Request) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	now := time.Now()
	for _, known := range l.all {
		if (known.scope == thisModel || known.thread == a.CacheKey) && now.Before(known.until) {
			known.apply(a)
		}
	}
}
