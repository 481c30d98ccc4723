package service

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Directory lists one of a thread's workspace.
func (s *Service) Directory(ctx context.Context, who Caller, id thread.ID, query thread.WorkspacePath,
) (thread.Directory, error) {
	return serve(ctx, s, who, toRead, id, func() (thread.Directory, error) {
		at, secrets, err := s.readScope(ctx, who, id)
		if err != nil {
			return thread.Directory{}, err
		}
		listing, err := s.cfg.Files.Directory(at, query.Path)
		return text.Redacted(secrets, listing), err
	})
}

// OpenFile returns one of a thread's workspace. One that holds a secret is refused: masking that, as the
// read tool does, would hand over a damaged file as if it were whole.
func (s *Service) OpenFile(ctx context.Context, who Caller, id thread.ID, query thread.WorkspacePath) (File, error) {
	return serve(ctx, s, who, toRead, id, func() (File, error) {
		at, secrets, err := s.readScope(ctx, who, id)
		if err != nil {
			return File{}, err
		}
		file, size, err := s.cfg.Files.Fetch(at, query.Path)
		if err != nil {
			return File{}, err
		}
		// The first pass is for the refusal. The second is checked too, since a command may write meanwhile.
		screen := func() *screened {
			return &screened{ctx: ctx, from: io.LimitReader(file, size), Closer: file, secrets: secrets}
		}
		if _, err = io.Copy(io.Discard, screen()); err == nil {
			_, err = file.Seek(0, io.SeekStart)
		}
		if errors.Is(err, errSecret) {
			err = forbidden("the file %.300q holds a secret, such as a key, so it cannot be fetched", query.Path)
		}
		if err != nil {
			file.Close()
			return File{}, err
		}
		return File{ReadCloser: screen(), Size: size, SaveAs: path.Base(query.Path)}, nil
	})
}

// readScope returns what may be read of a thread's workspace, and the secrets that its turns keep from the model.
func (s *Service) readScope(ctx context.Context, who Caller, id thread.ID,
) (at workspace.Scope, secrets text.Redactor, err error) {
	th, err := s.store.Thread(ctx, id)
	if err == nil && th.Root() != id {
		th, err = s.store.Thread(ctx, th.Root())
	}
	switch {
	case err != nil:
		return at, secrets, err
	case th.Workspace == "":
		return at, secrets, thread.Errorf(thread.CodeNotFound, "thread %s has no workspace", id)
	case who.Role != Operator && (th.Owner == "" || !slices.Contains(th.Tools, workspace.ReadTool) && th.Tools != nil):
		return at, secrets, forbidden("a token can fetch files only from an owner's thread that has the tool read")
	case !s.worker.CanRun(th.Thread):
		return at, secrets, thread.Errorf(thread.CodeConflict, "this node lacks the workspace of thread %s", id)
	}
	env, err := s.worker.LoadEnv(th.Environment)
	if err != nil {
		return at, secrets, err
	}
	at, err = s.cfg.Runtime.ReadScope(ctx, th.Thread)
	at.Env = env.Open
	return at, s.worker.Secrets.With(env.Secrets()...), err
}

var errSecret = errors.New("the file holds a secret")

// screened passes on what it reads, but fails before any part of a secret.
type screened struct {
	io.Closer
	ctx     context.Context
	from    io.Reader
	secrets text.Redactor
	// ready has been checked, and held may be the start of a secret. ended is the last read's error.
	ready, held string
	ended       error
}

func (s *screened) Read(into []byte) (int, error) {
	for s.ready == "" && len(into) > 0 {
		if s.ended != nil {
			return 0, s.ended
		} else if err := s.ctx.Err(); err != nil {
			return 0, err
		}
		var n int
		n, s.ended = s.from.Read(into)
		part := s.held + string(into[:n])
		if s.ready, s.held = s.secrets.Split(part); errors.Is(s.ended, io.EOF) {
			s.ready, s.held = s.secrets.Redact(part), ""
		}
		if s.ready != part[:len(part)-len(s.held)] {
			s.ready, s.ended = "", errSecret
		}
	}
	n := copy(into, s.ready)
	s.ready = s.ready[n:]
	return n, nil
}
