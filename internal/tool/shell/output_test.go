package shell

import (
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

func TestHugeOutputIsCutInBoundedMemory(t *testing.T) {
	f := newFixture(t, sandboxOff)
	plan := f.plan(input{Command: `echo head; yes €uro | head -c 70000000; echo tail`})
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	got := execute(t.Context(), plan, nil)
	runtime.GC()
	runtime.ReadMemStats(&after)

	if !strings.HasPrefix(got.text, "head\n€uro\n") || !strings.HasSuffix(got.Output, "€uro\ntail\n") {
		t.Errorf("lost the head or the tail: %.20q ... %q", got.text, got.text[len(got.text)-20:])
	}
	if len(got.text)-len(got.Output) > workspace.MaxEmitBytes || len(got.Output) > tool.MaxResultBytes {
		t.Errorf("got %d bytes, %d of them at the end", len(got.text), len(got.Output))
	}
	if !utf8.ValidString(got.text) || strings.ContainsRune(got.text, utf8.RuneError) {
		t.Error("a cut split a character")
	}
	if grown := int64(after.HeapAlloc) - int64(before.HeapAlloc); grown > workspace.KeptBytes+4<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	wantContains(t, got.Output, "bytes of output cut")
	wantContains(t, got.Note, "70000010 bytes")
}

func TestBinaryOutputBecomesValidText(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	f.want(`printf 'a\377b\342\202'`, "a\uFFFDb\uFFFD")
	got := f.run(`head -c 1000000 /dev/urandom`)
	if !utf8.ValidString(got.text) || len(got.text)-len(got.Output) > workspace.MaxEmitBytes ||
		len(got.Output) > workspace.TailBytes+100 {
		t.Errorf("got %d bytes, %d of them at the end; valid: %t", len(got.text), len(got.Output),
			utf8.ValidString(got.text))
	}
}
