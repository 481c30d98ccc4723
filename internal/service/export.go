package service

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/holdfast-runtime/holdfast/internal/archive"
	"github.com/holdfast-runtime/holdfast/internal/base/flock"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// File is content to send. It must be closed.
type File struct {
	io.ReadCloser
	Size int64
	// SaveAs is a name for it. MediaType is empty if it is not known.
	SaveAs, MediaType string
}

// The media types of copies.
const (
	TypeExport   = "application/jsonl"
	TypeMarkdown = "text/markdown"
	TypeBackup   = "application/vnd.sqlite3"
)

// Export returns a file that holds a thread and its children.
func (s *Service) Export(ctx context.Context, who Caller, id thread.ID, opts thread.ExportOptions) (File, error) {
	return serve(ctx, s, who, toRead, id, func() (File, error) {
		if opts.Private && who.Role != Operator {
			return File{}, forbidden("only the operator can export what only the model has seen: leave private out")
		}
		as := File{SaveAs: string(id) + ".jsonl", MediaType: TypeExport}
		if opts.Format == thread.ExportMarkdown {
			as = File{SaveAs: string(id) + ".md", MediaType: TypeMarkdown + "; charset=utf-8"}
		}
		return s.makeCopy(ctx, as, func(dir string) (*os.File, error) {
			file, err := flock.Open(filepath.Join(dir, "export"), os.O_RDWR|os.O_CREATE|os.O_EXCL)
			if err != nil {
				return nil, err
			}
			sink := archive.Sink(archive.NewMarkdown(file))
			if opts.Format != thread.ExportMarkdown {
				sink = archive.NewWriter(file, opts.Private)
			}
			if err = s.store.Export(ctx, id, opts, sink); err == nil {
				err = sink.Close()
			}
			return file, err
		})
	})
}

// Backup returns a file that holds the whole store, as a SQLite store.
func (s *Service) Backup(ctx context.Context, who Caller) (File, error) {
	return serve(ctx, s, who, toAdminister, "", func() (File, error) {
		as := File{SaveAs: "holdfast-backup.db", MediaType: TypeBackup}
		return s.makeCopy(ctx, as, func(dir string) (*os.File, error) {
			if err := s.store.Backup(ctx, dir); err != nil {
				return nil, err
			}
			return flock.Open(filepath.Join(dir, store.FileName), os.O_RDONLY)
		})
	})
}

// makeCopy goes through a file so that a slow client holds no transaction open, and
// makes one at a time so that the readers stay free. The file loses its path, so closing it frees its space.
func (s *Service) makeCopy(ctx context.Context, as File, write func(dir string) (*os.File, error)) (File, error) {
	if err := s.enter(ctx, s.copying); err != nil {
		return File{}, err
	}
	defer s.copying.leave()
	dir := s.scratch()
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return File{}, err
	}
	defer os.RemoveAll(dir)
	file, err := write(dir)
	if err == nil {
		as.Size, err = file.Seek(0, io.SeekEnd)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
	}
	as.ReadCloser = file
	return as, err
}

// scratch is the folder in which a copy is made.
func (s *Service) scratch() string { return filepath.Join(s.worker.Database.Dir, "scratch") }

// sweepTransfers clears away what a killed import, export or backup left.
func (s *Service) sweepTransfers(ctx context.Context) error {
	return errors.Join(
		s.copying.ifFree(func() error { return os.RemoveAll(s.scratch()) }),
		s.importing.ifFree(func() error { return s.store.SweepImports(ctx, s.worker.Node()) }),
	)
}
