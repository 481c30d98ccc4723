package store

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/sqlite"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An upload is kept while it has a use or an expires_at, which it has from its upload to its next use. Whoever
// adds or removes one of those locks its row of uploads.
const uploadsSQL = `
	CREATE TABLE IF NOT EXISTS uploads (
		id TEXT NOT NULL PRIMARY KEY, owner_id TEXT, weight BIGINT NOT NULL, expires_at BIGINT,
		record {bytes} NOT NULL);
	CREATE INDEX IF NOT EXISTS uploads_by_owner ON uploads (owner_id, weight) WHERE owner_id IS NOT NULL;
	CREATE INDEX IF NOT EXISTS uploads_by_end ON uploads (expires_at) WHERE expires_at IS NOT NULL;
	CREATE TABLE IF NOT EXISTS upload_parts (
		upload_id TEXT NOT NULL, n BIGINT NOT NULL, data {bytes} NOT NULL, PRIMARY KEY (upload_id, n));
	CREATE TABLE IF NOT EXISTS upload_uses (
		thread_id TEXT NOT NULL, turn_seq BIGINT NOT NULL, upload_id TEXT NOT NULL,
		PRIMARY KEY (thread_id, turn_seq, upload_id));
	CREATE INDEX IF NOT EXISTS upload_uses_by_upload ON upload_uses (upload_id, thread_id);`

const (
	// UploadLife is how long an upload waits for a prompt.
	UploadLife = 24 * time.Hour
	// partBytes is all that a download holds in memory.
	partBytes = 256 << 10
	// leastWeight is what a file counts for, so that a quota bounds their number too.
	leastWeight = 16 << 10
	// uploadsAtOnce keeps a transaction that deletes them short.
	uploadsAtOnce = 8
)

// NoUpload refuses an id that names none, or none of the caller's.
func NoUpload(id thread.FileID) error {
	return thread.Errorf(thread.CodeNotFound, "file %.80s not found: if it has expired, upload it again", id)
}

// AddUpload stores a file for a later prompt. A repeat only renews it.
func (s *Store) AddUpload(ctx context.Context, upload decide.Upload) error {
	return db.Do(ctx, s.db, func(tx *db.Tx) {
		tx.Fail(s.local.Admit(sqlite.Beginning))
		CheckNotErasing(tx, upload.Owner)
		Tx{tx}.saveUpload(upload, tx.Now().Add(UploadLife).UnixMilli())
	})
}

func (tx Tx) saveUpload(upload decide.Upload, expires any) {
	if tx.Postgres && upload.Quota > 0 {
		tx.Exec(`SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`, "uploads of "+string(upload.Owner))
	}
	tx.Exec(`INSERT INTO uploads (id, owner_id, weight, expires_at, record) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET expires_at = $4`,
		upload.ID, ownerOrNull(upload.Owner), max(upload.Size, leastWeight), expires, tx.Encode(upload))
	if tx.Exists(`SELECT 1 FROM upload_parts WHERE upload_id = $1 AND n = 0`, upload.ID) {
		return
	}
	const total = `SELECT CAST(sum(weight) AS BIGINT) FROM uploads WHERE owner_id = $1`
	if upload.Quota > 0 && db.Value[int64](tx.Tx, total, upload.Owner) > upload.Quota {
		tx.Refuse(thread.CodeTooLarge, "the file %q would take its owner's files over their limit of %d MiB: "+
			"delete a thread or an upload first", upload.Name, upload.Quota>>20)
	}
	for n, part := range slices.Collect(slices.Chunk(upload.Content, partBytes)) {
		tx.Exec(`INSERT INTO upload_parts (upload_id, n, data) VALUES ($1, $2, $3)`, upload.ID, n, part)
	}
}

func (tx Tx) saveUses(uses []decide.FileUse) {
	for _, use := range uses {
		if use.Content != nil {
			tx.saveUpload(use.Upload, nil)
		} else if !tx.Exists(`UPDATE uploads SET expires_at = NULL WHERE id = $1 RETURNING 1`, use.ID) {
			tx.Fail(NoUpload(use.ID))
		}
		tx.Exec(`INSERT INTO upload_uses (thread_id, turn_seq, upload_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
			use.Thread, use.Turn, use.ID)
	}
}

// releaseUploads ends the uses by a thread's turns after one.
func (tx Tx) releaseUploads(id thread.ID, lastTurn thread.Seq) {
	const ended = `DELETE FROM upload_uses WHERE thread_id = $1 AND turn_seq > $2 RETURNING upload_id`
	tx.collectUploads(ended, id, lastTurn)
}

// collectUploads runs a statement that returns some uploads, and deletes those that nothing keeps any more.
func (tx Tx) collectUploads(statement string, args ...any) (count int) {
	ids := db.Column[thread.FileID](tx.Tx, statement, args...)
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		// Only a statement that begins after the lock sees the uses of whoever had it before.
		tx.Exec(`UPDATE uploads SET weight = weight WHERE id = $1`, id)
		if tx.Exists(`DELETE FROM uploads WHERE id = $1 AND expires_at IS NULL
			AND NOT EXISTS (SELECT 1 FROM upload_uses WHERE upload_id = $1) RETURNING 1`, id) {
			tx.Exec(`DELETE FROM upload_parts WHERE upload_id = $1`, id)
		}
	}
	return len(ids)
}

// discardUploads stops a few of those that meet a condition on $1 from waiting for a prompt.
func (tx Tx) discardUploads(condition string, value any) (more bool) {
	condition = `expires_at IS NOT NULL AND ` + condition
	return tx.collectUploads(`UPDATE uploads SET expires_at = NULL WHERE `+condition+`
		AND id IN (SELECT id FROM uploads WHERE `+condition+` LIMIT $2) RETURNING id`,
		value, uploadsAtOnce) == uploadsAtOnce
}

// EraseUploads deletes a few of those of an owner that wait for a prompt. The rest go with their threads.
func EraseUploads(tx *db.Tx, owner thread.OwnerID) (more bool) {
	return Tx{tx}.discardUploads(`owner_id = $1`, owner)
}

// DiscardUpload deletes one, unless a thread has it.
func (s *Store) DiscardUpload(ctx context.Context, id thread.FileID) error {
	return s.discardAll(ctx, `id = $1`, id)
}

// ExpireUploads deletes those that have waited for a prompt in vain.
func (s *Store) ExpireUploads(ctx context.Context) error {
	now, err := db.Read(ctx, s.db, func(tx *db.Tx) int64 {
		return db.Value[int64](tx, `SELECT coalesce(max(expires_at), 0) FROM uploads WHERE expires_at <= $1`,
			tx.Now().UnixMilli())
	})
	if now == 0 {
		return err
	}
	return s.discardAll(ctx, `expires_at <= $1`, now)
}

func (s *Store) discardAll(ctx context.Context, condition string, value any) error {
	return db.Repeat(ctx, s.db, func(tx *db.Tx) (more bool) {
		discard := func() { more = Tx{tx}.discardUploads(condition, value) }
		if s.local == nil {
			discard()
		} else {
			s.local.Erasing(tx, discard)
		}
		return more
	})
}

// Upload returns one without its content, whosever it is.
func (tx Tx) Upload(id thread.FileID) (upload decide.Upload) {
	if !tx.Query(`SELECT record FROM uploads WHERE id = $1`, id).Decode(&upload, "file %s", id) {
		tx.Fail(NoUpload(id))
	}
	return upload
}

// UploadIn returns a file that a turn in a thread's history has.
func (tx Tx) UploadIn(id thread.ID, file thread.FileID) thread.File {
	tx.Thread(id)
	for _, span := range tx.Spans(id) {
		if tx.Exists(`SELECT 1 FROM upload_uses WHERE upload_id = $1 AND thread_id = $2 AND turn_seq <= $3`,
			file, span.Thread, span.LastTurn) {
			return tx.Upload(file).File
		}
	}
	tx.Fail(NoUpload(file))
	return thread.File{}
}

// Content returns all of an upload.
func (tx Tx) Content(file thread.File) []byte {
	content := make([]byte, 0, min(file.Size, thread.MaxFileBytes))
	var part []byte
	for range tx.Query(`SELECT data FROM upload_parts WHERE upload_id = $1 ORDER BY n`, file.ID).Each(&part) {
		content = append(content, part...)
	}
	if int64(len(content)) != file.Size {
		tx.Fail(db.Unreadable(db.ErrMissing, "file %s", file.ID))
	}
	return content
}

// ReadUpload reads one a part at a time, so that a slow reader holds little memory and no transaction.
func (s *Store) ReadUpload(ctx context.Context, file thread.File) io.Reader {
	return &uploadReader{ctx: ctx, store: s, file: file}
}

type uploadReader struct {
	ctx   context.Context
	store *Store
	file  thread.File
	next  int64
	part  []byte
}

func (r *uploadReader) Read(into []byte) (n int, err error) {
	if len(r.part) == 0 {
		if r.next*partBytes >= r.file.Size {
			return 0, io.EOF
		}
		r.part, err = Read(r.ctx, r.store, func(tx Tx) (part []byte) {
			const one = `SELECT data FROM upload_parts WHERE upload_id = $1 AND n = $2`
			if !tx.Query(one, r.file.ID, r.next).Scan(&part) {
				tx.Fail(NoUpload(r.file.ID))
			}
			return part
		})
		if err != nil {
			return 0, err
		}
		r.next++
	}
	n = copy(into, r.part)
	r.part = r.part[n:]
	return n, nil
}

// contents returns those of an item's files that the export does not have yet.
func (x *exporter) contents(files []thread.File) map[thread.FileID][]byte {
	if len(files) == 0 || x.opts.Format == thread.ExportMarkdown {
		return nil
	}
	contents := map[thread.FileID][]byte{}
	for _, file := range files {
		if !x.written[file.ID] {
			x.written[file.ID], contents[file.ID] = true, x.Content(file)
		}
	}
	return contents
}
