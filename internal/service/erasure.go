package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/tokens"
	"github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An erasure is one row, which bars all new work of its owner. Any node that sees the row takes the next step, and
// each step can be repeated, so no kill and no second node can spoil it.

const (
	// erasureWait is how long a caller waits for an erasure, and erasurePoll how often that looks.
	erasureWait, erasurePoll = 20 * time.Second, 25 * time.Millisecond
	// erasureRetry is how soon a node tries again after a failure, or finds what another has left.
	erasureRetry = 3 * time.Second
	// leastErasure outlasts each request that came with a token before its revocation was seen.
	leastErasure = 2*tokens.Staleness + 200*time.Millisecond
	// A step takes erasureBatch threads, erasureWidth at a time, of each of up to erasureBatch owners.
	erasureBatch, erasureWidth = 256, 4
)

// Owners lists those who have a thread.
func (s *Service) Owners(ctx context.Context, who Caller, page store.Page) (store.Listed[thread.OwnerSummary], error) {
	return serve(ctx, s, who, toAdminister, "", func() (store.Listed[thread.OwnerSummary], error) {
		return s.store.Owners(ctx, page)
	})
}

// EraseOwner stops and erases all that is an owner's, and returns once that is gone. From its first commit
// on it belongs to the runtime, whatever becomes of the caller.
func (s *Service) EraseOwner(ctx context.Context, who Caller, owner thread.OwnerID) error {
	return s.perform(ctx, who, toAdminister, "", func() error {
		if err := setting.CheckName("owner", string(owner)); err != nil {
			return err
		}
		if err := db.Do(ctx, s.store.DB(), func(tx *db.Tx) {
			if store.BeginErasure(tx, owner) {
				tokens.RevokeAll(tx, owner)
				store.Audit(tx, thread.AuditEntry{Actor: who.Actor(), Action: thread.AuditOwnerErased, Owner: owner})
			}
		}); err != nil {
			return err
		}
		s.tokens.Forget()
		pause.Wake(s.erasing)
		return s.awaitErasure(ctx, owner)
	})
}

func (s *Service) awaitErasure(ctx context.Context, owner thread.OwnerID) error {
	ctx, cancel := context.WithTimeout(ctx, erasureWait)
	defer cancel()
	for !s.Stopping() && pause.For(ctx, erasurePoll) {
		if erasing, err := s.store.Erasing(ctx, owner); !erasing && err == nil {
			_ = s.store.Erase(ctx) // It stays due.
			return nil
		}
	}
	return thread.Errorf(thread.CodeUnavailable, "the erasure has begun, and goes on by itself. "+
		"Repeat this request to wait for its end. If that does not come, the daemon's log says why")
}

// erasure is what one node remembers of one.
type erasure struct {
	owner       thread.OwnerID
	seen, retry time.Time
	unscheduled bool
}

// eraseOwners takes steps until no erasure is left. One that fails or waits holds up no other.
func (s *Service) eraseOwners(ctx context.Context) error {
	for known := map[thread.OwnerID]*erasure{}; ; {
		owners, err := s.store.Erasures(ctx, erasureBatch)
		if err == nil && !s.worker.Alone() {
			s.worker.Report("remove erased workspaces", s.store.SweepWorkspaces(ctx, workspace.Remove))
		}
		if err != nil || len(owners) == 0 {
			return err
		}
		before := known
		known = map[thread.OwnerID]*erasure{}
		for _, owner := range owners {
			e := cmp.Or(before[owner], &erasure{owner: owner, seen: time.Now()})
			if known[owner] = e; time.Now().Before(e.retry) {
				continue
			}
			if err := s.stepErasure(ctx, e); err != nil {
				s.worker.Report("erase an owner", err)
				e.retry = time.Now().Add(erasureRetry)
			}
		}
		pause.For(ctx, erasurePoll)
	}
}

// stepErasure goes from what could start work, to the work, to what that has left.
func (s *Service) stepErasure(ctx context.Context, e *erasure) error {
	if !e.unscheduled {
		if err := s.eraseSchedules(ctx, e.owner); err != nil {
			return err
		}
		e.unscheduled = true
	}
	roots, err := s.store.RootsOf(ctx, e.owner, erasureBatch)
	if err != nil || len(roots) > 0 || time.Since(e.seen) < leastErasure {
		return cmp.Or(err, s.eraseThreads(ctx, e.owner, roots))
	}
	crashpoint.Reach(crashpoint.ThreadsErased)
	if err := cmp.Or(s.eraseSchedules(ctx, e.owner), s.eraseFiles(ctx, e.owner)); err != nil {
		return err
	}
	defer s.tokens.Forget()
	return s.store.EndErasure(ctx, e.owner, func(tx *db.Tx) {
		tokens.RevokeAll(tx, e.owner)
		store.ForgetKeys(tx, markOf(e.owner))
	})
}

// eraseOne takes what is missing for erased, as by another node.
func (s *Service) eraseOne(ctx context.Context, target store.Target, command func(*worker.Tx) error) error {
	if err := s.worker.Do(ctx, target, command); thread.CodeOf(err) != thread.CodeNotFound {
		return err
	}
	return nil
}

func (s *Service) eraseSchedules(ctx context.Context, owner thread.OwnerID) error {
	ids, err := s.store.SchedulesOf(ctx, owner)
	for _, id := range ids {
		target := store.Target{Schedule: id, Unread: true, Erasing: owner}
		err = cmp.Or(err, s.eraseOne(ctx, target, func(tx *worker.Tx) error { tx.DeleteSchedule(id); return nil }))
	}
	return err
}

func (s *Service) eraseThreads(ctx context.Context, owner thread.OwnerID, roots []thread.ID) error {
	var group errgroup.Group
	group.SetLimit(erasureWidth)
	for _, id := range roots {
		group.Go(func() error {
			target := store.Target{Thread: id, Erasing: owner}
			err := s.eraseOne(ctx, target, (*worker.Tx).Erase)
			if target.Unread = thread.CodeOf(err) == thread.CodeDamaged; target.Unread {
				// No step of its turns can commit, and a node ends a job that has lost its record.
				return s.eraseOne(ctx, target, (*worker.Tx).Erase)
			}
			return err
		})
	}
	return group.Wait()
}

// eraseFiles leaves the workspaces that the operator has lent to the owner's threads.
func (s *Service) eraseFiles(ctx context.Context, owner thread.OwnerID) error {
	dirs, err := s.store.WorkspacesOf(ctx, owner)
	for _, profile := range s.cfg.Routes().Config().Profiles {
		dirs = append(dirs, profile.WorkspaceOf(owner)) // The operator may have made it.
	}
	for _, dir := range slices.DeleteFunc(lists.Union(dirs), func(dir string) bool { return dir == "" }) {
		err = cmp.Or(err, workspace.Remove(dir))
	}
	return cmp.Or(err, s.worker.Machine.SweepCheckpoints(ctx),
		db.Repeat(ctx, s.store.DB(), func(tx *db.Tx) bool { return store.EraseUploads(tx, owner) }))
}
