package seal

import (
	"strings"
	"testing"
)

func FuzzASecretOpensOnlyWhereItWasSealed(f *testing.F) {
	ring, err := Ring{}.With(strings.Repeat("k", MinSecretBytes))
	if err != nil {
		f.Fatal(err)
	}
	f.Add("key", "alice", "openai", "bob", "openai")
	f.Add("key", "alice", "openai", "alice", "other")
	f.Add("key", "a b", "c", "a", "b c")
	f.Add("key", `a" "b`, "c", "a", `b" "c`)
	f.Add("", "", "", "", "")
	f.Fuzz(func(t *testing.T, secret, owner, provider, otherOwner, otherProvider string) {
		plain, ok := ring.Open(ring.Seal(secret, owner, provider), otherOwner, otherProvider)
		if ok != (owner == otherOwner && provider == otherProvider) || ok && plain != secret {
			t.Fatalf("got %q, %v", plain, ok)
		}
		if _, ok := ring.Open(secret, owner, provider); ok {
			t.Fatal("what was never sealed has opened")
		}
	})
}
