package tool

import (
	"encoding/json"
	"fmt"
	"iter"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
)

// Masks are what the model is shown in place of a secret, and of bytes that are not UTF-8.
const (
	SecretMask = "[redacted]"
	ByteMask   = "\uFFFD"
)

// StandsFor follows a mask in the notice by which a read tells it from the file's own text.
const StandsFor = " stands for "

// OutputPrefix begins the name of a scratch file that has a call's result, with the masks that were put in that.
const OutputPrefix = "tool-output-"

// Sights is what a history has shown the model of files. The zero value is empty.
type Sights struct {
	files map[string][]sight
	// replies counts the model's messages.
	replies int
	masks   map[string]bool
}

type sight struct {
	transcript.FileVersion
	reply int
}

// Add takes in the history's next message.
func (s *Sights) Add(message transcript.Message) {
	if s.files == nil {
		s.files, s.masks = map[string][]sight{}, map[string]bool{}
	}
	if message.Role == transcript.Assistant {
		s.replies++
	}
	for _, block := range message.Blocks {
		if block.Saw.Path != "" {
			s.files[block.Saw.Path] = append(s.files[block.Saw.Path], sight{block.Saw, s.replies})
		}
		if block.Type == transcript.Result || message.Summary {
			for _, mask := range MasksIn(block) {
				s.masks[mask] = true
			}
		}
	}
}

// MasksIn lists the masks in a block that may stand for something.
func MasksIn(block transcript.Block) (masks []string) {
	for _, mask := range []string{SecretMask, ByteMask} {
		sign := mask
		if block.Saw.Path != "" {
			sign += StandsFor
		}
		if strings.Contains(block.Text, sign) {
			masks = append(masks, mask)
		}
	}
	return masks
}

// Of lists what the model knows of a file, oldest first. Each comes with whether the
// model had it when it wrote its last reply, and not only from a call in that reply.
func (s *Sights) Of(path string) iter.Seq2[transcript.FileVersion, bool] {
	return func(yield func(transcript.FileVersion, bool) bool) {
		for _, seen := range s.files[path] {
			if !yield(seen.FileVersion, seen.reply < s.replies) {
				return
			}
		}
	}
}

// Masked reports whether the model was shown a mask that may have stood for something.
func (s *Sights) Masked(mask string) bool { return s.masks[mask] }

// CheckMasks refuses an input that repeats such a mask. It is for tools that, unlike
// write and edit, cannot put back what the mask hides.
func (s *Sights) CheckMasks(input json.RawMessage) error {
	for _, m := range []struct{ mask, hides, instead string }{
		{SecretMask, "a secret that you were not shown", `write another placeholder, or \[redacted\] in a pattern`},
		{ByteMask, "bytes that are not UTF-8", "write an escape"},
	} {
		if s.Masked(m.mask) && strings.Contains(rawjson.Canonical(input), m.mask) {
			return fmt.Errorf("this call did not run: %s stands for %s, and would be used instead. "+
				"Change such a file with edit, and copy it with cp. For the text itself, %s", m.mask,
				m.hides, m.instead)
		}
	}
	return nil
}
