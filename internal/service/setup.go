package service

import (
	"cmp"
	"context"

	"github.com/holdfast-runtime/holdfast/thread"
)

// SetupQuery names a workspace.
type SetupQuery struct {
	Workspace string `query:"workspace" doc:"By default, the daemon's own."`
}

// Setup lists the instruction files, skills and the like that a workspace has, and those that were skipped.
func (s *Service) Setup(ctx context.Context, who Caller, query SetupQuery) (thread.Setup, error) {
	return serve(ctx, s, who, toAdminister, "", func() (thread.Setup, error) {
		dir, err := s.findWorkspace(cmp.Or(query.Workspace, s.cfg.Workspace), nil)
		if err != nil {
			return thread.Setup{}, err
		}
		return s.cfg.Runtime.Setup(ctx, dir)
	})
}
