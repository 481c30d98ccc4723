package service

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Each owner has ids of its own to choose from. One that an owner chooses is stored with that owner's mark
// at its end. The operator sees the mark. The owner never does, and need not send it.

func markOf(owner thread.OwnerID) string {
	if owner == "" {
		return ""
	}
	return fmt.Sprintf("_of%.10x", sha256.Sum256([]byte(owner)))
}

func marked(id thread.ID, owner thread.OwnerID) thread.ID {
	mark := markOf(owner)
	return thread.ID(strings.TrimSuffix(string(id), mark) + mark)
}

// Shown returns an answer as its principal is to see it. It does not change the one that it is given.
func (p Principal) Shown(answer []byte) []byte {
	if p.mark == "" || !bytes.Contains(answer, []byte(p.mark)) {
		return answer
	}
	return bytes.ReplaceAll(answer, []byte(p.mark), nil)
}

// KeyName makes an idempotency key's name its principal's own.
func (p Principal) KeyName(given string) string {
	if p.Role != Operator {
		given = fmt.Sprintf("\x00%q %q %q %q %s", p.Role, p.Owner, p.Thread, p.Name, given)
	}
	// Hashed, the name is plain text whatever bytes the client chose. An erasure finds it by the mark.
	return markOf(p.Owner) + fmt.Sprintf("%.16x", sha256.Sum256([]byte(given)))
}

// Find returns the stored id of the thread that a caller means, which an edge then gives to a use case. If
// the caller can see no such thread it returns the id as it is, and the use case says so.
func (s *Service) Find(ctx context.Context, who *Caller, id thread.ID) (thread.ID, error) {
	if who.seesAll() || id == "" {
		return id, nil
	}
	held, err := s.find(ctx, who.Principal, id)
	if thread.CodeOf(err) == thread.CodeNotFound {
		return id, nil
	}
	who.found = held.ID
	return held.ID, err
}

// find answers for another's thread as for one that does not exist.
func (s *Service) find(ctx context.Context, who Principal, id thread.ID) (store.Holding, error) {
	holdings, err := s.store.Holdings(ctx, id, marked(id, who.Owner))
	for _, held := range holdings {
		if who.reaches(held) {
			return held, nil
		}
	}
	return store.Holding{}, cmp.Or(err, decide.NotFound("thread", id))
}

// checkGift refuses to give an owner a thread that it could not tell from one that it has.
func (s *Service) checkGift(ctx context.Context, th thread.Thread, owner *thread.OwnerID) error {
	if owner == nil || *owner == "" || th.Owner != "" {
		return nil
	}
	name := thread.ID(strings.TrimSuffix(string(th.ID), markOf(*owner)))
	_, err := s.find(ctx, Principal{Owner: *owner}, name)
	if thread.CodeOf(err) == thread.CodeNotFound {
		return nil
	}
	return cmp.Or(err, thread.Errorf(thread.CodeConflict,
		"the owner %.80q already has a thread %s: fork this one, and give them the fork", *owner, name))
}

// chooseID returns the id under which to store a new thread that a principal has named. The operator's own
// choice is stored as it is, unless another owner has it.
func (s *Service) chooseID(ctx context.Context, who Principal, owner thread.OwnerID, id thread.ID) (thread.ID, error) {
	own := marked(id, owner)
	if err := decide.CheckID("id", id); err != nil {
		return "", err
	} else if size := len(own) - len(markOf(owner)); size > thread.MaxChosenIDBytes || size == 0 || id == "summary" {
		return "", invalid(`id must have at most %d characters, and cannot be "summary"`, thread.MaxChosenIDBytes)
	}
	if _, used, err := s.store.EverHeld(ctx, own); used || owner == "" || err != nil {
		return own, err
	}
	holder, used, err := s.store.EverHeld(ctx, id)
	if holder == owner || !used && who.Role == Operator {
		return id, err
	}
	return own, err
}
