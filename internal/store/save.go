package store

import (
	"cmp"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// save writes a transaction's changes, and has an image follow them.
func (s *Store) save(tx Tx, changes *decide.Changes, im *image) {
	var workspace string
	if root := changes.Tree.Threads[changes.Root]; root != nil && s.opts.Place != nil {
		workspace = s.opts.Place(root.Thread)
	}
	if home := changes.Tree.JobHome(); home != "" {
		workspace = AtHome + home
	}
	s.saveSchedule(tx, changes.Schedule)
	events := tx.saveLog(changes, im)
	tx.saveRecords(changes, workspace, im)
	for _, e := range events {
		im.putEvent(e)
	}
	im.dropIdleThreads()
	tx.saveLabels(changes)
	if changes.Given {
		tx.giveTree(changes.Tree.Threads[changes.Root])
	}
	if changes.Deleted && s.local != nil {
		s.local.Erasing(tx.Tx, func() { tx.deleteTree(changes.Root) })
	} else if changes.Deleted {
		tx.deleteTree(changes.Root)
	}
	tx.saveNotices(changes.Notices, s.opts.Subscribers)
}

// saveRecords writes all but the events and the notices. workspace is the one that a node needs to run the turns.
func (tx Tx) saveRecords(changes *decide.Changes, workspace string, im *image) {
	root, owner := changes.Root, changes.Owner()
	for _, th := range changes.Threads {
		im.putThread(tx.saveThread(root, th))
	}
	for _, turn := range changes.Turns {
		tx.saveTurn(root, turn, workspace, im)
	}
	for _, item := range changes.Items {
		tx.saveItem(root, *item, im)
	}
	for _, request := range changes.Requests {
		im.put(tx.saveRequest(root, owner, request), request.Status != decide.RequestSettled)
	}
	for _, op := range changes.Operations {
		im.put(tx.saveOperation(root, op), op.Open())
	}
	for _, signal := range changes.Signals {
		im.put(tx.saveSignal(root, signal), !signal.Taken)
	}
	for _, entry := range changes.Entries {
		im.putEntry(tx.saveEntry(entry))
	}
	for _, op := range changes.Outbox {
		tx.Exec(insertOutbox, tx.Encode(op), op.Workspace, op.ThreadID, "", 0)
	}
	for _, change := range changes.Files {
		tx.saveFileChange(root, change)
	}
	tx.saveUses(changes.Uses)
	tx.saveJobs(changes, im)
	tx.saveFork(root, changes.Shared)
	route := im.route
	if tx.saveCharges(root, owner, changes.Charges, &im.route); im.route != route {
		im.changed = true // Only a new version can vouch that the route was committed.
	}
	tx.saveSpend(changes)
}

func (tx Tx) saveThread(root thread.ID, th *decide.Thread) row {
	child, record := th.ParentThreadID != "", tx.Encode(th)
	tx.Exec(`INSERT INTO threads (record, id, root_id, parent_id, archived, updated_at, worktree, owner_id)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (id) DO UPDATE SET record = $1, archived = $5, updated_at = $6, worktree = $7, owner_id = $8,
			search_mark = abs(threads.search_mark) + 1`,
		record, th.ID, nullUnless(child, root), nullUnless(child, th.ParentThreadID), flag(th.Archived),
		th.UpdatedAt.UnixMilli(), worktreeOf(th.Thread), ownerOrNull(th.Owner))
	return row{thread: th.ID, seq: th.LastSeq, data: record}
}

// turnColumns are all that a turn's row has but for its record and its key.
type turnColumns struct {
	liveRoot, owner, onRestart, stopping, runnableAt, workspace, waiting, placeOf, lineOf, lineAt any

	queued       bool
	earlierItems int
}

// saveTurn leaves the indexes alone where it can, as at each step of a turn that runs.
func (tx Tx) saveTurn(root thread.ID, turn *decide.Turn, workspace string, im *image) {
	r := &liveRow{kind: turnRow, id: string(turn.ID), row: row{thread: turn.ThreadID, seq: turn.Seq}}
	old, prompt := cmp.Or(im.find(r), r), []byte(turn.Prompt)
	stored, ids := tx.saveEarlierItems(turn, old)
	c := turnColumns{
		nullUnless(!turn.Status.Settled(), root), turn.Owner, turn.OnRestart, flag(turn.Stop != ""),
		nullUnless(turn.Runnable(), turn.CreatedAt.UnixMilli()), nullUnless(turn.Runnable(), workspace),
		firstWait(turn), nullUnless(turn.Place.Held(), turn.Place.Of), nullUnless(turn.Place.InLine(), turn.Place.Of),
		nullUnless(turn.Place.InLine(), turn.Place.Line.UnixMilli()), len(prompt) > 0, stored.EarlierItems,
	}
	if r.data, r.text = tx.Encode(stored), ids; c.queued {
		r.text = prompt
	}
	if c == old.turn && !c.queued {
		tx.Exec(`UPDATE turns SET record = $1 WHERE thread_id = $2 AND seq = $3`, r.data, r.thread, r.seq)
	} else {
		tx.Exec(`INSERT INTO turns (record, thread_id, seq, id, live_root, owner, on_restart, stopping, runnable_at,
				workspace, prompt, waiting, place_of, line_of, line_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
			ON CONFLICT (thread_id, seq) DO UPDATE SET record = $1, live_root = $5, owner = $6, on_restart = $7,
				stopping = $8, runnable_at = $9, workspace = $10, prompt = $11, waiting = $12,
				place_of = $13, line_of = $14, line_at = $15`,
			r.data, r.thread, r.seq, turn.ID, c.liveRoot, c.owner, c.onRestart, c.stopping, c.runnableAt, c.workspace,
			blob(prompt), c.waiting, c.placeOf, c.lineOf, c.lineAt)
	}
	r.turn = c
	im.put(r, !turn.Status.Settled())
}

func (tx Tx) saveItem(root thread.ID, item decide.Item, im *image) {
	r, live := row{thread: item.Thread, seq: item.Seq, text: []byte(item.Detail)}, !item.Status.Settled()
	if item.Detail = ""; !live {
		item.QuietUntil = 0
	}
	if r.data = tx.Encode(&item); live && im.item(itemKey{r.thread, r.seq}) != nil {
		tx.Exec(`UPDATE items SET record = $1, detail = $4 WHERE thread_id = $2 AND seq = $3`,
			r.data, r.thread, r.seq, blob(r.text))
	} else {
		tx.Exec(`INSERT INTO items (record, thread_id, seq, live_root, detail) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (thread_id, seq) DO UPDATE SET record = $1, live_root = $4, detail = $5`,
			r.data, r.thread, r.seq, nullUnless(live, root), blob(r.text))
	}
	im.putItem(r, live)
}

func (tx Tx) saveRequest(root thread.ID, owner thread.OwnerID, r *decide.Request) *liveRow {
	pending, record := r.Status == decide.RequestPending, tx.Encode(r)
	queued := pending && !r.Ready.IsZero()
	tx.Exec(`INSERT INTO requests
			(record, id, thread_id, item_seq, live_root, pending_at, deadline, route, ready_at, owner_id)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
		ON CONFLICT (id) DO UPDATE SET record = $1, item_seq = $4, live_root = $5, pending_at = $6, deadline = $7,
			route = $8, ready_at = $9, owner_id = $10`,
		record, r.ID, r.ThreadID, r.Call, nullUnless(r.Status != decide.RequestSettled, root),
		nullUnless(pending && r.InInbox(), r.CreatedAt.UnixMilli()),
		nullUnless(pending && !r.Deadline.IsZero(), r.Deadline.UnixMilli()),
		nullUnless(queued, r.Key), nullUnless(queued, r.Ready.UnixMilli()),
		nullUnless(pending && r.InInbox(), ownerOrNull(owner)))
	return &liveRow{kind: requestRow, id: string(r.ID), row: row{thread: r.ThreadID, seq: r.Call, data: record}}
}

func (tx Tx) saveOperation(root thread.ID, op *decide.Operation) *liveRow {
	record := tx.Encode(op)
	tx.Exec(`INSERT INTO operations (record, id, thread_id, workspace, live_root, owner, status, claimable_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (id) DO UPDATE SET record = $1, live_root = $5, owner = $6, status = $7, claimable_at = $8`,
		record, op.ID, op.ThreadID, op.Workspace, nullUnless(op.Open(), root), op.Owner, op.Status,
		nullUnless(op.Open(), op.NotBefore().UnixMilli()))
	return &liveRow{kind: operationRow, id: string(op.ID), row: row{thread: op.ThreadID, data: record}}
}

func (tx Tx) saveSignal(root thread.ID, signal *decide.Signal) *liveRow {
	r := row{root, thread.Seq(signal.N), tx.Encode(signal), []byte(signal.Payload)}
	if signal.Taken {
		tx.Exec(`DELETE FROM signals WHERE thread_id = $1 AND n = $2`, root, signal.N)
	} else {
		tx.Exec(`INSERT INTO signals (thread_id, n, record, payload) VALUES ($1, $2, $3, $4)`,
			root, signal.N, r.data, blob(r.text))
	}
	return &liveRow{kind: signalRow, row: r}
}

func (tx Tx) saveFileChange(root thread.ID, change decide.FileChange) {
	if change.Reversal == nil {
		tx.Exec(`DELETE`+changesOf+` AND item_id = $3`, root, change.Turn, change.Call)
		return
	}
	tx.Exec(`INSERT INTO file_changes (thread_id, turn_seq, item_id, path, reversal, n)
		VALUES ($1, $2, $3, $4, $5, (SELECT coalesce(max(n), 0) + 1`+changesOf+`))`,
		root, change.Turn, change.Call, []byte(change.Path), []byte(change.Reversal))
}

func (tx Tx) saveFork(id thread.ID, shared decide.Span) {
	if shared.Thread != "" {
		tx.Exec(`INSERT INTO forks (thread_id, source_id, last_turn, entries) VALUES ($1, $2, $3, $4)`,
			id, shared.Thread, shared.LastTurn, shared.Entries)
	}
}

// nullUnless gives a column a value only while a condition holds, which keeps the row out of a partial index otherwise.
func nullUnless[T any](condition bool, value T) any {
	if !condition {
		return nil
	}
	return value
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

func blob(text []byte) any { return nullUnless(len(text) > 0, text) }
