package patch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/diff"
)

// maxWork bounds a file's size times the searches of it.
const maxWork = 1 << 28

// MissError is the error for a hunk that has no place in its file.
type MissError struct {
	Hunk
	// Number counts from 1. Ambiguous says that it has several places, and nothing to choose one by.
	Number    int
	Ambiguous bool
}

func (e *MissError) Error() string {
	if e.Ambiguous {
		return fmt.Sprintf("hunk %d could go in several places: copy its lines exactly, with more context", e.Number)
	}
	return fmt.Sprintf("the lines of hunk %d were not found", e.Number)
}

// Apply changes a text by hunks, each at the first place after the one before. It keeps the line endings, and
// a missing last one. Loose says that a hunk was matched by [diff.FindLoosely].
func Apply(body string, hunks []Hunk) (_ string, loose bool, err error) {
	searches := 0
	for _, hunk := range hunks {
		searches += 1 + len(hunk.Anchors)
	}
	if len(body)*searches > maxWork {
		return "", false, errors.New("it has too many hunks for a file of this size: split the patch")
	}
	lent := body != "" && !strings.HasSuffix(body, "\n")
	if lent {
		body += diff.LastEnding(body)
	}
	// With an ending before the first line too, whole lines are those between two.
	f := &file{text: "\n" + diff.ToLF(body)}
	for i, hunk := range hunks {
		if done, ambiguous := f.apply(hunk); !done {
			return "", false, &MissError{hunk, i + 1, ambiguous}
		}
	}
	if body = diff.Splice(body, []int{0}, diff.ToLF(body), f.text[1:]); lent {
		body = strings.TrimSuffix(body, diff.LastEnding(body))
	}
	return body, f.loose, nil
}

type file struct {
	text string
	// at is the ending before the first line that the next hunk may have.
	at    int
	loose bool
}

func (f *file) apply(h Hunk) (done, ambiguous bool) {
	from, anchored := f.at, len(h.Anchors) > 0
	for _, anchor := range h.Anchors {
		next := f.anchor(from, anchor)
		from, anchored = max(from, next), anchored && next >= 0
	}
	lost := len(h.Anchors) > 0 && !anchored
	if h.Old == "" {
		at := len(f.text) - 1
		if anchored && !h.AtEnd {
			at = from + 1 + strings.IndexByte(f.text[from+1:], '\n')
		}
		return !lost && f.replace(at, at+1, "\n"+h.New), false
	}
	if h.AtEnd && strings.HasSuffix(f.text, "\n"+h.Old) {
		from, lost = len(f.text)-len(h.Old)-1, false
	}
	if !lost {
		if done, _ = f.try(h, from, true, anchored); done {
			return true, false
		}
	}
	// It may be out of order, or its anchor may be wrong. Only its own lines are left to go by.
	if done, ambiguous = f.try(h, 0, false, false); done || ambiguous {
		return done, ambiguous
	}
	// The end of a file is often written as an empty line.
	if strings.HasSuffix(h.Old, "\n\n") && !strings.HasSuffix(h.Old, "\n\n\n") {
		if h.Old = h.Old[:len(h.Old)-1]; strings.HasSuffix(h.New, "\n\n") {
			h.New = h.New[:len(h.New)-1]
		}
		return f.apply(h)
	}
	return false, false
}

// try applies a hunk from an offset on. It must have just one place, unless the first will do.
func (f *file) try(h Hunk, from int, firstExact, firstLoose bool) (done, ambiguous bool) {
	rest, old := f.text[from:], "\n"+h.Old
	if at := strings.Index(rest, old); at >= 0 {
		ambiguous = !firstExact && strings.Contains(rest[at+1:], old)
		return !ambiguous && f.replace(from+at, from+at+len(old), "\n"+h.New), ambiguous
	}
	places := diff.FindLoosely(rest, old)
	if len(places) == 0 || len(places) > 1 && !firstLoose {
		return false, len(places) > 1
	}
	start, end := places[0][0], places[0][1]
	adapted, ok := diff.Adapt(rest[start:end], old, "\n"+h.New)
	f.loose = f.loose || ok
	return ok && f.replace(from+start, from+end, adapted), false
}

func (f *file) replace(start, end int, with string) (done bool) {
	f.text, f.at = f.text[:start]+with+f.text[end:], start+len(with)-1
	return true
}

// anchor returns the ending before the first line that is the anchor, or else begins with it, or -1.
func (f *file) anchor(from int, anchor string) int {
	for _, wanted := range []string{"\n" + anchor + "\n", "\n" + anchor} {
		if places := diff.FindLoosely(f.text[from:], wanted); len(places) > 0 {
			return from + places[0][0]
		}
	}
	return -1
}
