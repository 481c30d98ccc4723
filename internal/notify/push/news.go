package push

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/logins"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// Each byte may take six in JSON, and a message must stay under [maxPlain].
	maxTitleBytes, maxBodyBytes = 150, 350
	// together is how soon after another a request of the same thread and kind needs no notice of its own.
	together  = time.Minute
	inboxPage = 1000
)

// Subject is what a login's rights are judged by: a root thread, and the kind of request if there is one.
type Subject struct {
	Owner  thread.OwnerID     `json:"owner,omitempty"`
	Thread thread.ID          `json:"thread_id,omitempty"`
	Asks   thread.RequestKind `json:"asks,omitempty"`
}

// news is what the outbox holds of a notice. With no thread it is a digest, which stands for many.
type news struct {
	Subject
	ID      string           `json:"id"`
	Event   thread.PushEvent `json:"event"`
	At      time.Time        `json:"at"`
	Turn    thread.TurnID    `json:"turn_id,omitempty"`
	Request thread.RequestID `json:"request_id,omitempty"`
	Title   string           `json:"title,omitempty"`
	Summary string           `json:"summary,omitempty"`
	// To is set once it has been addressed.
	To thread.LoginID `json:"to,omitempty"`
}

// eventOf gives none for a turn that somebody has stopped.
func eventOf(n thread.Notice) thread.PushEvent {
	switch {
	case n.Type == thread.NoticeNeedsYou:
		return thread.PushNeedsYou
	case n.Data.Status == thread.Completed:
		return thread.PushCompleted
	case n.Data.Status == thread.Failed, n.Data.ErrorCode == thread.CodeRestart:
		return thread.PushFailed
	}
	return ""
}

func newsOf(n thread.Notice) news {
	d := n.Data
	return news{
		Subject: Subject{d.Owner, d.ThreadID, d.RequestKind}, ID: n.ID, Event: eventOf(n), At: n.Timestamp,
		Turn: d.TurnID, Request: d.RequestID,
		Title: text.Cut(d.Title, maxTitleBytes), Summary: text.Cut(d.Summary, maxBodyBytes),
	}
}

// life is what is left of the time in which it is worth showing. A request that a push service still holds
// cannot be taken back, so it gets less.
func (n news) life(now time.Time) time.Duration {
	if n.Event == thread.PushNeedsYou {
		return n.At.Add(4 * time.Hour).Sub(now)
	}
	return n.At.Add(12 * time.Hour).Sub(now)
}

func (n news) letterTo(id thread.LoginID) logins.Letter {
	n.To = id
	digest := news{ID: n.ID, Event: n.Event, At: n.At, To: id}
	return logins.Letter{To: id, Record: n, Digest: digest, About: n.Thread, Kind: n.Event}
}

// current reports whether nobody has dealt with it yet. A digest needs the login that it is for.
func (s *Sender) current(ctx context.Context, n news, to thread.Login) (bool, error) {
	switch {
	case n.Event == thread.PushNeedsYou && n.Thread == "":
		pending, err := s.pending(ctx, store.Selection{Owner: to.Token.Owner, Root: to.Token.ThreadID})
		return slices.ContainsFunc(pending, func(r thread.InboxEntry) bool {
			return s.Listener(to).Hears(Subject{r.Owner, r.RootThreadID, r.Kind})
		}), err
	case n.Event == thread.PushNeedsYou:
		pending, err := s.pending(ctx, store.Selection{Root: n.Thread})
		i := slices.IndexFunc(pending, func(r thread.InboxEntry) bool { return r.ID == n.Request })
		return i >= 0 && !slices.ContainsFunc(pending[:i], func(r thread.InboxEntry) bool {
			return r.Kind == n.Asks && !r.FromOwner && pending[i].CreatedAt.Sub(r.CreatedAt) < together
		}), err
	case n.Event == thread.PushCompleted && n.Thread != "":
		th, err := s.Store.Thread(ctx, n.Thread)
		if thread.CodeOf(err) == thread.CodeNotFound {
			return false, nil
		}
		return err == nil && th.LatestTurnID == n.Turn, err
	}
	return true, nil
}

func (s *Sender) pending(ctx context.Context, of store.Selection) ([]thread.InboxEntry, error) {
	listed, err := s.Store.Inbox(ctx, of, store.Page{Limit: inboxPage},
		thread.RequestApproval, thread.RequestUserInput, thread.RequestLimit)
	return listed.Values, err
}

// message is what the service worker gets.
type message struct {
	// ID is the same if a kill has it sent twice, and one with the same Tag takes the place of an earlier one.
	ID    string `json:"id"`
	Tag   string `json:"tag"`
	Title string `json:"title"`
	Body  string `json:"body"`
	// Open is the address in the console that it leads to.
	Open string `json:"open"`
	At   int64  `json:"at"`
}

// wording has the title of one notice, and that of a digest.
func wording(event thread.PushEvent) (one, many string) {
	switch event {
	case thread.PushNeedsYou:
		return "An agent needs you", "More agents need you"
	case thread.PushFailed:
		return "A turn has failed", "More turns have failed"
	default:
		return "An agent has finished", "More agents have finished"
	}
}

func (n news) gist() string {
	switch {
	case n.Asks == thread.RequestApproval:
		return "It is waiting for your approval."
	case n.Asks == thread.RequestUserInput:
		return "It has a question."
	case n.Asks != "":
		return "It has reached a limit."
	case n.Event == thread.PushFailed:
		return "Open it to see why."
	}
	return "Open it to see the result."
}

// message has only fixed words and ids, unless the browser has asked for details.
func (n news) message(details bool) message {
	one, many := wording(n.Event)
	m := message{
		ID: n.ID, Tag: string(n.Thread), Title: one, Body: n.gist(), Open: "#/threads/" + string(n.Thread),
		At: n.At.UnixMilli(),
	}
	if n.Thread == "" {
		m.Tag, m.Title, m.Body, m.Open = "more "+string(n.Event), many, "Open holdfast to see them all.", "#/"
	} else if details {
		m.Title, m.Body = one+": "+cmp.Or(n.Title, "Untitled"), cmp.Or(n.Summary, m.Body)
	}
	if n.Request != "" {
		m.Open = "#/requests/" + string(n.Request)
	}
	return m
}
