package store

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A schedule's `next_at` is NULL while it is paused, and its `thread_id` if each turn gets a new thread.
const schedulesSQL = `
	CREATE TABLE IF NOT EXISTS schedules (
		id TEXT NOT NULL PRIMARY KEY, created_at BIGINT NOT NULL, next_at BIGINT, thread_id TEXT,
		record {bytes} NOT NULL);
	CREATE INDEX IF NOT EXISTS schedules_by_age ON schedules (created_at, id);
	CREATE INDEX IF NOT EXISTS schedules_due ON schedules (next_at) WHERE next_at IS NOT NULL;
	CREATE INDEX IF NOT EXISTS schedules_by_thread ON schedules (thread_id) WHERE thread_id IS NOT NULL;`

// Schedule reads a schedule.
func (s *Store) Schedule(ctx context.Context, id thread.ScheduleID) (*decide.Schedule, error) {
	return Read(ctx, s, func(tx Tx) *decide.Schedule { return tx.schedule(id, "") })
}

// Schedules lists them all, oldest first.
func (s *Store) Schedules(ctx context.Context, page Page) (Listed[thread.Schedule], error) {
	all := Listing{SQL: `SELECT created_at, id, record FROM schedules
		WHERE (created_at, id) > ($1, $2) ORDER BY created_at, id`}
	return Read(ctx, s, func(tx Tx) Listed[thread.Schedule] {
		return List(tx, all, page, func(id string, record []byte) (schedule thread.Schedule) {
			tx.Decode(record, &schedule, "schedule %s", id)
			return schedule
		})
	})
}

func (tx Tx) schedule(id thread.ScheduleID, locking string) *decide.Schedule {
	s := new(decide.Schedule)
	if !tx.Query(`SELECT record FROM schedules WHERE id = $1`+locking, id).Decode(s, "schedule %s", id) {
		tx.Fail(decide.NotFound("schedule", id))
	}
	return s
}

// lockSchedule comes before the lock of a tree, in every write that takes both.
func (tx Tx) lockSchedule(target Target) (s *decide.Schedule) {
	locking := tx.Pick("", ` FOR UPDATE`)
	switch {
	case target.Schedule == "" || target.New && target.Thread == "":
		return nil
	case target.Unread:
		if !tx.Exists(`SELECT 1 FROM schedules WHERE id = $1`+locking, target.Schedule) {
			tx.Fail(decide.NotFound("schedule", target.Schedule))
		}
		return nil
	}
	s = tx.schedule(target.Schedule, locking)
	s.Busy = tx.Exists(`SELECT 1 FROM turns WHERE id = $1 AND thread_id = $2 AND coalesce(live_root, '') <> ''`,
		s.LatestTurnID, s.LatestThreadID)
	return s
}

func (s *Store) saveSchedule(tx Tx, schedule *decide.Schedule) {
	remove := func() {
		tx.Exec(`DELETE FROM schedules WHERE id = $1`, schedule.ID)
		tx.forgetAnswers(thread.ID(schedule.ID))
		tx.Exec(forgetAudit+`schedule_id = $1`, schedule.ID)
	}
	switch {
	case schedule == nil:
	case schedule.Deleted && s.local != nil:
		s.local.Erasing(tx.Tx, remove)
	case schedule.Deleted:
		remove()
	default:
		tx.Exec(`INSERT INTO schedules (record, id, created_at, next_at, thread_id) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (id) DO UPDATE SET record = $1, next_at = $4, thread_id = $5`,
			tx.Encode(schedule), schedule.ID, schedule.CreatedAt.UnixMilli(),
			nullUnless(!schedule.Paused, schedule.NextAt.UnixMilli()),
			nullUnless(schedule.ThreadID != "", schedule.ThreadID))
	}
}

// pauseSchedules is for a copy. The original goes on with its ticks, which the copy would repeat.
func (s *Store) pauseSchedules(ctx context.Context) error {
	return db.Do(ctx, s.db, func(raw *db.Tx) {
		tx := Tx{raw}
		for _, id := range db.Column[thread.ScheduleID](raw, `SELECT id FROM schedules WHERE next_at IS NOT NULL`) {
			// One that cannot be read cannot fire either.
			tx.Tolerate(func() {
				schedule := tx.schedule(id, "")
				schedule.Pause()
				s.saveSchedule(tx, schedule)
			})
		}
	})
}
