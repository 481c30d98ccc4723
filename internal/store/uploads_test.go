package store_test

import (
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAnUploadThatNoPromptUsesExpires(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		ctx, now := t.Context(), time.Now()
		s := must(store.Open(ctx, store.Options{Dir: t.TempDir(), URL: dbtest.Reused(t), Home: "home",
			Now: func() time.Time { return now }}))
		defer s.Close()
		var uploads []decide.Upload
		for i := range 20 {
			uploads = append(uploads, decide.Upload{}.Holding(thread.File{Size: 1}, []byte{byte(i)}))
			must(0, s.AddUpload(ctx, uploads[i]))
		}
		left := func(after time.Duration) (count int) {
			now = now.Add(after)
			must(0, s.ExpireUploads(ctx))
			for _, upload := range uploads {
				read := func(tx store.Tx) []byte { return tx.Content(upload.File) }
				if _, err := store.Read(ctx, s, read); err == nil {
					count++
				}
			}
			return count
		}
		before := left(store.UploadLife - time.Minute)
		must(0, s.AddUpload(ctx, uploads[0]))
		if after := left(time.Minute); before != len(uploads) || after != 1 {
			t.Errorf("%d were left before their time, and %d after it", before, after)
		}
	})
}
