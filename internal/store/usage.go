package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	hourMillis = int64(time.Hour / time.Millisecond)
	// endOfTime is later than any dispatch, and far from overflow.
	endOfTime = hourMillis << 32

	// countColumns are those of [decide.Totals.Counts].
	countColumns = "input, output, cached, cache_write, reasoning, replayed, server_tools, cost, " +
		"calls, unknown_calls, turns, priced, unpriced, nonmetered, dropped"
	totalsColumns = countColumns + ", reasons"
)

// The arguments of these statements are their keys and then totals.
var (
	insertCall    = insertInto("usage_calls", "at, turn_id, n, root_id, owner_id, route_id, "+totalsColumns)
	addHour       = addTotals("usage_hours", "hour, part")
	addThreadHour = addTotals("usage_thread_hours", "hour, part, owner_id") + ", owner_id = excluded.owner_id"
)

// addTotals adds to a table of sums, which saturate.
func addTotals(table, keys string) string {
	sql := insertInto(table, keys+", route_id, "+totalsColumns) +
		" ON CONFLICT (hour, part, route_id) DO UPDATE SET reasons = " + table + ".reasons | excluded.reasons"
	for name := range strings.SplitSeq(countColumns, ", ") {
		sql += fmt.Sprintf(", %[1]s = CASE WHEN %[2]s.%[1]s > %[3]d - excluded.%[1]s THEN %[3]d "+
			"ELSE %[2]s.%[1]s + excluded.%[1]s END", name, table, int64(decide.MaxCount))
	}
	return sql
}

// saveCharges appends to the usage ledger, under the lock of the root's tree. It keeps the id of the last route
// that it has stored in known.
func (tx Tx) saveCharges(root thread.ID, owner thread.OwnerID, charges []decide.Charge, known *int64) {
	for _, charge := range charges {
		at := max(charge.Route.DispatchedAt.UnixMilli(), 0)
		if !charge.ImportedUntil.IsZero() && tx.Exists(
			`SELECT 1 FROM usage_calls WHERE at BETWEEN $1 AND $2 AND turn_id = $3 AND n = $4 LIMIT 1`,
			at, charge.ImportedUntil.UnixMilli(), charge.Turn, charge.N) {
			continue
		}
		*known = tx.saveRoute(charge.Route, *known)
		totals := []any{*known}
		for _, count := range charge.Counts() {
			totals = append(totals, *count)
		}
		totals = append(totals, charge.Reasons)
		tx.Exec(insertCall, append([]any{at, charge.Turn, charge.N, root, ownerOrNull(owner)}, totals...)...)
		tx.Exec(addHour, append([]any{at / hourMillis, tx.Writer}, totals...)...)
		tx.Exec(addThreadHour, append([]any{at / hourMillis, root, ownerOrNull(owner)}, totals...)...)
	}
}

// saveRoute stores a route once, and returns its id.
func (tx Tx) saveRoute(route thread.Route, known int64) int64 {
	route.DispatchedAt = time.Time{}
	record := tx.Encode(thread.CallRoute(route))
	hash := sha256.Sum256(record)
	id := int64(binary.BigEndian.Uint64(hash[:]))
	if id != known {
		tx.Exec(`INSERT INTO usage_routes (id, record) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING`, id, record)
	}
	return id
}

// Usage sums the ledger. Whole hours come from its sums, and only what is left at the two ends from its rows.
func (s *Store) Usage(ctx context.Context, seen Selection, query thread.UsageQuery) (thread.UsageReport, error) {
	query.Owner = cmp.Or(seen.Owner, query.Owner)
	if err := decide.CheckUsageQuery(&query); err != nil {
		return thread.UsageReport{}, err
	}
	// The range is from start up to, but not including, end.
	start, end := int64(0), endOfTime
	if !query.Since.IsZero() {
		start = max(query.Since.Add(time.Millisecond-1).UnixMilli(), 0)
	}
	if !query.Until.IsZero() {
		end = max(query.Until.UnixMilli()+1, 0)
	}
	const (
		totals = `route_id, ` + totalsColumns
		calls  = `SELECT at / 3600000, root_id, coalesce(owner_id, ''), ` + totals + ` FROM usage_calls
			WHERE at >= $1 AND at < $2 AND $3 IN ('', root_id)`
	)
	of := Selection{Owner: query.Owner, TaskID: query.TaskID, Metadata: query.Metadata, Owned: seen.Owned}
	hours := `SELECT hour, '', '', ` + totals + ` FROM usage_hours WHERE hour >= $1 AND hour < $2 AND $3 = ''`
	if query.GroupBy == thread.ByThread || query.GroupBy == thread.ByOwner || query.Thread != "" || of.Owner != "" ||
		of.Owned || of.Labelled() {
		hours = `SELECT hour, part, coalesce(owner_id, ''), ` + totals + ` FROM usage_thread_hours
			WHERE hour >= $1 AND hour < $2 AND $3 IN ('', part)`
	}
	return Read(ctx, s, func(tx Tx) thread.UsageReport {
		tx.checkUsageThread(query.Thread)
		sum, of := decide.NewUsageSum(query), of.Plan(tx)
		if first, last := (start+hourMillis-1)/hourMillis, end/hourMillis; first > last {
			tx.addUsage(sum, of, calls, "usage_calls.root_id", start, end)
		} else {
			tx.addUsage(sum, of, calls, "usage_calls.root_id", start, first*hourMillis)
			tx.addUsage(sum, of, hours, "part", first, last)
			tx.addUsage(sum, of, calls, "usage_calls.root_id", last*hourMillis, end)
		}
		return sum.Report(tx.route)
	})
}

// checkUsageThread keeps a child or a mistyped id from passing for a thread that has cost nothing. A deleted thread
// is still known by its last event.
func (tx Tx) checkUsageThread(id thread.ID) {
	var root thread.ID
	if id != "" && !tx.Query(`SELECT coalesce((SELECT root_id FROM threads WHERE id = $1), '')
		FROM events WHERE thread_id = $1 LIMIT 1`, id).Scan(&root) {
		tx.Fail(decide.NotFound("thread", id))
	} else if root != "" {
		tx.Refuse(thread.CodeInvalid, "thread %s is a child agent, whose usage counts under thread %s: ask for that",
			id, root)
	}
}

// addUsage adds rows up in memory, where sums can saturate. The column root names their thread.
func (tx Tx) addUsage(sum *decide.UsageSum, of Selection, sql, root string, from, to int64) {
	if from >= to {
		return
	}
	var row decide.UsageRow
	columns := []any{&row.Hour, (*string)(&row.Root), (*string)(&row.Owner), &row.Route}
	for _, count := range row.Counts() {
		columns = append(columns, count)
	}
	args := []any{from, to, sum.Query.Thread}
	sql += of.Where(root, 1, &args)
	for range tx.Query(sql, args...).Each(append(columns, (*int64)(&row.Reasons))...) {
		sum.Add(&row)
	}
}

func (tx Tx) route(id int64) (route thread.Route) {
	const what = "a route of the usage ledger"
	if !tx.Query(`SELECT record FROM usage_routes WHERE id = $1`, id).Decode((*thread.CallRoute)(&route), what) {
		tx.Fail(db.Unreadable(db.ErrMissing, what))
	}
	return route
}
