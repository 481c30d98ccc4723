package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Role says what a principal may do.
type Role string

// The roles. An operator holds the runtime's token, or is a browser that the token let in.
const (
	Operator Role = "operator"
	User          = Role(thread.TokenUser)
	Approver      = Role(thread.TokenApprover)
	Viewer        = Role(thread.TokenViewer)
)

// Principal is who asks. The zero Principal may do nothing.
type Principal struct {
	Role Role
	// Login is set if it is a browser.
	Login thread.LoginID
	// Owner and Thread, where set, are all that it sees.
	Owner  thread.OwnerID
	Thread thread.ID
	// Profile is a user's.
	Profile string
	// Token is the one that it came by, unless that was the operator's, and Name says who holds it.
	Token thread.TokenID
	Name  string
	// mark ends the ids that its owner has chosen.
	mark    string
	expires time.Time
}

func principalOf(token thread.Token) Principal {
	p := Principal{
		Role: Role(token.Role), Owner: token.Owner, Thread: token.ThreadID, Token: token.ID, Name: token.Name,
		mark: markOf(token.Owner), expires: token.ExpiresAt,
	}
	if p.bounded() {
		p.Profile = token.Profile
	}
	return p
}

func (p Principal) seesAll() bool { return p.Role == Operator }

// isStaff says that it sees each thread that has an owner. The others are the operator's, and have no walls.
func (p Principal) isStaff() bool {
	return (p.Role == Approver || p.Role == Viewer) && p.Owner == "" && p.Thread == ""
}

func (p Principal) reaches(held store.Holding) bool {
	return (p.Owner == "" || p.Owner == held.Owner) && (p.Thread == "" || p.Thread == held.Root) &&
		(!p.isStaff() || held.Owner != "")
}

// bounded says that what it asks for is held to a profile.
func (p Principal) bounded() bool { return p.Role == User }

// narrowed returns what it sees of a selection.
func (p Principal) narrowed(of store.Selection) (store.Selection, error) {
	if p.Owner != "" && of.Owner != "" && of.Owner != p.Owner {
		return of, forbidden("this token sees only its own owner's threads: leave owner out")
	}
	of.Owner, of.Root, of.Owned = cmp.Or(p.Owner, of.Owner), cmp.Or(p.Thread, of.Root), p.isStaff()
	return of, nil
}

// Caller is a principal who makes one call.
type Caller struct {
	Principal
	// Key makes a write idempotent: its answer is committed with its effect, and a repeat returns that answer.
	Key Key
	// Trace is what a turn that the call starts becomes part of.
	Trace decide.Trace
	// found is the thread that [Service.Find] has shown it to see.
	found thread.ID
}

// Key is a caller's name for one write.
type Key = store.Key

// right is what a use case needs of its caller.
type right string

const (
	// A token has these rights only over a thread that it sees.
	toRead   right = "read"
	toPrompt right = "prompt"
	toFork   right = "fork"
	toAnswer right = "answer for"
	// A use case that needs one of these keeps to what its caller sees.
	toList     right = "list"
	toCreate   right = "make threads in"
	toApprove  right = "answer approvals in"
	toKeepKeys right = "manage owners' keys in"
	toLogIn    right = "log a browser in to"
	// These are the operator's alone.
	toChange     right = "change"
	toAdminister right = "administer"
)

var rights = map[Role][]right{
	Operator: {
		toRead, toPrompt, toFork, toAnswer, toList, toCreate, toApprove, toKeepKeys, toLogIn, toChange, toAdminister,
	},
	User:     {toRead, toPrompt, toFork, toAnswer, toList, toCreate, toApprove, toKeepKeys},
	Approver: {toRead, toList, toApprove, toLogIn},
	Viewer:   {toRead, toList, toLogIn},
}

func forbidden(format string, args ...any) error {
	return thread.Errorf(thread.CodeForbidden, format, args...)
}

// may says whether it has a right over what it sees. A JWT cannot be revoked, so no login may rest on one.
func (p Principal) may(needed right) bool {
	return slices.Contains(rights[p.Role], needed) && (needed != toFork || p.Thread == "") &&
		(needed != toLogIn || p.Role == Operator || p.Token != "")
}

// judge is the one place where rights are judged. With no id, the use is not of one thread.
func (p Principal) judge(needed right, id thread.ID) error {
	narrows := slices.Contains([]right{toList, toCreate, toApprove, toKeepKeys, toLogIn}, needed)
	if unscoped := id == "" && p.Role != Operator && !narrows; unscoped || !p.may(needed) {
		return forbidden("this caller may not %s %s", needed, cmp.Or(id, "the runtime"))
	}
	return nil
}

// sees refuses a thread that is not the caller's to see, as one that does not exist.
func (s *Service) sees(ctx context.Context, who Caller, id thread.ID) error {
	if who.seesAll() || id == "" || id == who.found {
		return nil
	}
	held, err := s.find(ctx, who.Principal, id)
	if err == nil && held.ID != id {
		return decide.NotFound("thread", id)
	}
	return err
}

// serve is the way into every use case.
func serve[T any](ctx context.Context, s *Service, who Caller, needed right, id thread.ID, use func() (T, error),
) (none T, _ error) {
	if err := who.judge(needed, id); err != nil {
		return none, err
	}
	answer, err := none, s.sees(ctx, who, id)
	if err == nil {
		answer, err = use()
	}
	if err == nil {
		return answer, nil
	}
	// A repeat may be refused for what its own first attempt did.
	first, found, recallErr := store.Recall[T](ctx, s.store, who.Key)
	switch {
	case recallErr != nil && !store.Transient(err):
		return none, recallErr
	case !found:
		return none, s.shown(ctx, who, err)
	}
	return first, nil
}

// survey is [serve] for a use case that reads many threads. It gives that the part of a selection that the caller sees.
func survey[T any](ctx context.Context, s *Service, who Caller, of store.Selection,
	use func(store.Selection) (T, error),
) (T, error) {
	return serve(ctx, s, who, toList, "", func() (none T, _ error) {
		of, err := who.narrowed(of)
		if err != nil {
			return none, err
		}
		return use(of)
	})
}

// serveOwner is [serve] for a use case of one owner, whom that owner's token may also call "me".
func serveOwner[T any](ctx context.Context, s *Service, who Caller, needed right, owner thread.OwnerID,
	use func(thread.OwnerID) (T, error),
) (T, error) {
	return serve(ctx, s, who, needed, "", func() (none T, _ error) {
		switch err := setting.CheckName("owner", string(owner)); {
		case err != nil:
			return none, err
		case who.Owner != "" && owner != who.Owner && owner != "me":
			return none, decide.NotFound("owner", owner)
		case who.Thread != "":
			return none, forbidden("this token sees only one thread")
		}
		return use(cmp.Or(who.Owner, owner))
	})
}

// perform is [serve] for a use case that has no answer.
func (s *Service) perform(ctx context.Context, who Caller, needed right, id thread.ID, use func() error) error {
	_, err := serve(ctx, s, who, needed, id, func() (struct{}, error) { return struct{}{}, use() })
	return err
}

func (who Caller) on(id thread.ID) store.Target {
	return store.Target{Thread: id, Key: who.Key, Actor: who.Actor()}
}

func (who Caller) onNewThread() store.Target {
	return store.Target{Thread: thread.ID("thr_" + store.NewID()), New: true, Key: who.Key, Actor: who.Actor()}
}
