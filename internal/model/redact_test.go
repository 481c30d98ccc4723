package model

import (
	"strings"
	"testing"
)

func TestRedactorRemovesEverySpellingOfASecret(t *testing.T) {
	r := Redactor{"", "x", "sk-a", "sk-a/b+c"}
	got := r.Clean("next: sk-a/b+c\n\x1b sk-a%2Fb%2Bc sk-a\\/b+c")
	if want := "next: [redacted] [redacted] [redacted]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	long := r.Clean(strings.Repeat("y", maxMessageBytes-3) + "sk-a/b+c" + strings.Repeat("y", 100))
	if strings.Contains(long, "sk-") || len(long) != maxMessageBytes+len("...") {
		t.Errorf("a long message of %d bytes ends in %q", len(long), long[len(long)-20:])
	}
}
