package store

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An entry's record has only ids and fixed words, and never changes. All its text is in the column private,
// which a deletion empties.
const auditSQL = `
	CREATE TABLE IF NOT EXISTS audit (
		at BIGINT NOT NULL, id TEXT NOT NULL, action TEXT NOT NULL, owner_id TEXT, thread_id TEXT, schedule_id TEXT,
		record {bytes} NOT NULL, private {bytes}, PRIMARY KEY (at, id));
	CREATE INDEX IF NOT EXISTS audit_by_action ON audit (action, at, id);
	CREATE INDEX IF NOT EXISTS audit_by_owner ON audit (owner_id, at, id) WHERE owner_id IS NOT NULL;
	CREATE INDEX IF NOT EXISTS audit_by_thread ON audit (thread_id, at, id) WHERE thread_id IS NOT NULL;
	CREATE INDEX IF NOT EXISTS audit_by_schedule ON audit (schedule_id) WHERE schedule_id IS NOT NULL;`

// auditText is the part of an entry that can be erased. A customer's name is in it, and one of the staff's is not.
type auditText struct {
	Detail *thread.AuditDetail `json:"detail,omitempty"`
	Name   string              `json:"name,omitempty"`
}

// auditCount orders the entries that one process makes within a millisecond.
var auditCount atomic.Uint32

// Audit records an act of authority, in the transaction that does it. The entry needs no id or time.
func Audit(tx *db.Tx, entry thread.AuditEntry) {
	if entry.At.IsZero() {
		entry.At = tx.Now().UTC().Truncate(time.Millisecond)
	}
	entry.ID = thread.AuditID(fmt.Sprintf("aud_%08x%.8s", auditCount.Add(1), NewID()))
	entry.Actor.Role = cmp.Or(entry.Actor.Role, thread.ActorRuntime)
	private := auditText{Detail: entry.Detail}
	if entry.Actor.Role == thread.ActorUser {
		private.Name, entry.Actor.Name = entry.Actor.Name, ""
	}
	// As it is stored, the record is what will be left.
	entry.Erased, entry.Detail = entry.Detail != nil, nil
	tx.Exec(`INSERT INTO audit (at, id, action, owner_id, thread_id, schedule_id, record, private)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		entry.At.UnixMilli(), entry.ID, entry.Action, ownerOrNull(entry.Owner),
		nullUnless(entry.ThreadID != "", entry.ThreadID), nullUnless(entry.ScheduleID != "", entry.ScheduleID),
		tx.Encode(entry), nullUnless(private != auditText{}, tx.Encode(private)))
}

// saveAudit comes before a transaction's deletions, which reach its own entries too.
func (tx Tx) saveAudit(changes *decide.Changes, caller thread.Actor) {
	for _, entry := range changes.Audit {
		if entry.Actor.Role == "" {
			entry.Actor = caller
		}
		if entry.ScheduleID != "" && entry.ThreadID != "" {
			entry.Owner = tx.ownerOf(entry.ThreadID)
		}
		Audit(tx.Tx, entry)
	}
}

const forgetAudit = `UPDATE audit SET private = NULL WHERE private IS NOT NULL AND `

// ForgetAudit takes the text out of all entries that are about an owner.
func ForgetAudit(tx *db.Tx, owner thread.OwnerID) {
	tx.Exec(forgetAudit+`owner_id = $1`, owner)
	tx.Exec(forgetAudit+`schedule_id IN (SELECT schedule_id FROM audit WHERE owner_id = $1)`, owner)
}

// DropAudit drops some of the entries that are older than age.
func (s *Store) DropAudit(ctx context.Context, age time.Duration) error {
	return s.forget(ctx, "audit", "at", `at < $1`, age)
}

// AuditLog lists entries in the order of their times.
func (s *Store) AuditLog(ctx context.Context, query thread.AuditQuery, page Page) (Listed[thread.AuditEntry], error) {
	var private []byte
	l, beyond, order := Listing{More: []any{&private}}, ">", "at, id"
	if query.Newest {
		l.Start, beyond, order = math.MaxInt64, "<", "at DESC, id DESC"
	}
	l.SQL = `SELECT at, id, record, private FROM audit WHERE (at, id) ` + beyond + ` ($1, $2)`
	where := func(given bool, condition string, value any) {
		if given {
			l.Args = append(l.Args, value)
			l.SQL += ` AND ` + fmt.Sprintf(condition, len(l.Args)+2)
		}
	}
	where(query.Owner != "", `owner_id = $%d`, query.Owner)
	where(query.Thread != "", `thread_id = $%d`, query.Thread)
	exact := strings.Contains(string(query.Action), ".")
	where(query.Action != "" && !exact, `action LIKE $%d`, query.Action+".%")
	where(exact, `action = $%d`, query.Action)
	where(!query.Since.IsZero(), `at >= $%d`, query.Since.UnixMilli())
	where(!query.Until.IsZero(), `at <= $%d`, query.Until.UnixMilli())
	l.SQL += ` ORDER BY ` + order
	return Read(ctx, s, func(tx Tx) Listed[thread.AuditEntry] {
		return List(tx, l, page, func(id string, record []byte) (entry thread.AuditEntry) {
			if tx.Decode(record, &entry, "audit entry %s", id); len(private) > 0 {
				var text auditText
				tx.Decode(private, &text, "the text of audit entry %s", id)
				entry.Detail, entry.Erased, entry.Actor.Name = text.Detail, false, cmp.Or(text.Name, entry.Actor.Name)
			}
			return entry
		})
	})
}
