package worker

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// OpenKey implements [agent.Turn].
func (t *run) OpenKey(key decide.OwnKey) (string, error) {
	if key == (decide.OwnKey{}) {
		return "", nil
	}
	plain, ok := t.worker.Keys.Open(key.Sealed, string(t.View().Settings.Owner), key.Provider)
	if !ok {
		return "", thread.Errorf(thread.CodeNoRoute, "the owner's key for provider %q cannot be decrypted, and no "+
			"other stands in for it: set it again, or give the daemon the encryption key that it was stored with",
			key.Provider)
	}
	return plain, nil
}

// ownersKeys returns all that a turn's owner has, since a tool may come upon one that the turn does not use.
func (t *run) ownersKeys(ctx context.Context) (plain []string, err error) {
	w, view := t.worker, t.View()
	if view.Settings.Owner == "" || len(w.Keys) == 0 {
		return nil, nil
	}
	var keys []store.SealedKey
	err = w.persist(ctx, func() (err error) {
		keys, err = w.store.OwnerKeys(ctx, view.Settings.Owner)
		return err
	})
	for _, key := range append(keys, store.SealedKey{Provider: view.Key.Provider, Sealed: view.Key.Sealed}) {
		if opened, ok := w.Keys.Open(key.Sealed, string(view.Settings.Owner), key.Provider); ok {
			plain = append(plain, opened)
		}
	}
	return plain, err
}

// hideNewKey covers a key that its owner has set since the run's last commit.
func (t *run) hideNewKey(view *decide.View, redaction *decide.Redaction) {
	if view.Key != t.View().Key {
		if plain, _ := t.OpenKey(view.Key); plain != "" { // The engine reports one that cannot be read.
			redaction.Redactor = redaction.With(plain)
		}
	}
}

// resealKeys encrypts with the newest key all that only an older one opens.
func (w *Worker) resealKeys() {
	var resealed, unreadable int
	err := w.persist(w.draining, func() error {
		unreadable = 0
		return w.store.ResealKeys(w.draining, func(key store.SealedKey) string {
			if _, current := w.Keys[:1].Open(key.Sealed, string(key.Owner), key.Provider); current {
				return key.Sealed
			}
			plain, ok := w.Keys.Open(key.Sealed, string(key.Owner), key.Provider)
			if !ok {
				unreadable++
				return key.Sealed
			}
			resealed++
			return w.Keys.Seal(plain, string(key.Owner), key.Provider)
		})
	})
	if err != nil {
		w.Log.Error("owners' keys still need the previous encryption key", "error", err)
		return
	}
	w.Log.Info("owners' keys no longer need the previous encryption key", "encrypted_again", resealed,
		"unreadable", unreadable)
}
