package service

import (
	"context"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Actor is the principal as the audit log names it.
func (p Principal) Actor() thread.Actor {
	return thread.Actor{
		Role: thread.ActorRole(p.Role), Owner: p.Owner, Name: p.Name, TokenID: p.Token, LoginID: p.Login,
	}
}

// AuditLog lists who allowed what.
func (s *Service) AuditLog(ctx context.Context, who Caller, page store.Page, query thread.AuditQuery,
) (store.Listed[thread.AuditEntry], error) {
	return serve(ctx, s, who, toAdminister, "", func() (none store.Listed[thread.AuditEntry], _ error) {
		// A misspelt action must not look like one that never happened.
		if query.Action != "" && !slices.ContainsFunc(thread.AuditActions(), func(known thread.AuditAction) bool {
			return strings.HasPrefix(string(known)+".", string(query.Action)+".")
		}) {
			return none, invalid("action %.80q is not one of %s, nor the first word of one", query.Action,
				thread.AuditActions())
		}
		return s.store.AuditLog(ctx, query, page)
	})
}

func (s *Service) sweepAudit(ctx context.Context) error {
	if age := s.cfg.Routes().Config().AuditRetention; age > 0 {
		return s.store.DropAudit(ctx, age)
	}
	return nil
}
