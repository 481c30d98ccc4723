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

// File is a copy to send. It has lost its path, so closing it frees its space.
type File struct {
	*os.File
	// SaveAs is a name for it, whose extension says what it holds.
	SaveAs string
}

// Export returns a file that holds a thread and its children.
func (s *Service) Export(ctx context.Context, who Caller, id thread.ID, opts thread.ExportOptions) (File, error) {
	return serve(ctx, s, who, toRead, id, func() (File, error) {
		if opts.Private && who.Role != Operator {
			return File{}, forbidden("only the operator can export what only the model has seen: leave private out")
		}
		return s.makeCopy(ctx, func(dir string) (File, error) {
			file, err := flock.Open(filepath.Join(dir, "export"), os.O_RDWR|os.O_CREATE|os.O_EXCL)
			if err != nil {
				return File{}, err
			}
			sink, extension := archive.Sink(archive.NewMarkdown(file)), ".md"
			if opts.Format != thread.ExportMarkdown {
				sink, extension = archive.NewWriter(file, opts.Private), ".jsonl"
			}
			if err = s.store.Export(ctx, id, opts, sink); err == nil {
				err = sink.Close()
			}
			return File{file, string(id) + extension}, err
		})
	})
}

// Backup returns a file that holds the whole store, as a SQLite store.
func (s *Service) Backup(ctx context.Context, who Caller) (File, error) {
	return serve(ctx, s, who, toAdminister, "", func() (File, error) {
		return s.makeCopy(ctx, func(dir string) (File, error) {
			if err := s.store.Backup(ctx, dir); err != nil {
				return File{}, err
			}
			file, err := flock.Open(filepath.Join(dir, store.FileName), os.O_RDONLY)
			return File{file, "holdfast-backup.db"}, err
		})
	})
}

// makeCopy goes through a file so that a slow client holds no transaction open, and
// makes one at a time so that the readers stay free.
func (s *Service) makeCopy(ctx context.Context, write func(dir string) (File, error)) (File, error) {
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
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
	}
	return file, err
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
