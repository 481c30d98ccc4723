// Package checkpoint records what turns do to files, shows it, and takes it back.
//
// The record is one reversal for each change to a file, which the store keeps with the turn. A file tool
// knows its own. Those of any other call are found by a [Keeper], which compares the workspace with a
// baseline before and after the call. The baseline is only this machine's cache: no undo or diff reads it.
package checkpoint

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/holdfast-runtime/holdfast/internal/base/diff"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
)

// maxTextBytes is the size up to which a reversal has the whole file, so that several make one diff.
const maxTextBytes = 256 << 10

// Why something is not recorded, or not shown.
const (
	whyIgnored  = "git ignores it"
	whySecret   = "it is a secret file"
	whyHoldsKey = "it holds a key or token"
	whyTooLarge = "its change is too large to show"
	whyNotUTF8  = "it is not UTF-8, and so is left out of a patch"
)

var errChangedSince = errors.New("it was changed by someone else")

// reversal says how to take one change back. Its JSON form is a stored format. A directory's path ends
// in a slash, so a file that becomes a directory is two changes.
type reversal struct {
	// Before and After are digests of the file, or empty where there is none.
	Before string `json:"before,omitempty"`
	After  string `json:"after"`
	// Modes are those before and after. They are nil for a regular file that keeps its mode.
	Modes *[2]fs.FileMode `json:"modes,omitempty"`
	// Edits lead from After to Before, in order, unless they are Withheld.
	Edits    []reverseEdit `json:"edits,omitempty"`
	Withheld bool          `json:"withheld,omitempty"`
	// Dirs counts the directories above the file that were made for it.
	Dirs int `json:"dirs,omitempty"`
	// Linked says that it became another name of a file, which must not change with it.
	Linked bool `json:"linked,omitempty"`
	// Lost says why the change cannot be taken back. Of a directory, it says why changes in it are not known.
	Lost string `json:"lost,omitempty"`

	// The rest is for diffs: the file afterwards, deflated, or else the change's hunks, and what they lack.
	Text   []byte `json:"text,omitempty"`
	Hunks  string `json:"hunks,omitempty"`
	Binary bool   `json:"binary,omitempty"`
	Hidden string `json:"hidden,omitempty"`
}

type reverseEdit struct {
	Start int    `json:"start"`
	End   int    `json:"end"`
	Old   []byte `json:"old,omitempty"`
}

// Digest tells a file's versions apart.
func Digest(content string) string { return digestOfBytes([]byte(content)) }

func digestOfBytes(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:16])
}

func digestOf(file disk.File) string {
	if !file.Exists {
		return ""
	}
	return Digest(file.Content)
}

// Write is a file tool's change to a regular file.
type Write struct {
	Before disk.File
	After  string
	// Dirs counts the directories above the file that are made for it.
	Dirs int
	// Ignored says that git ignores the file, and Secret that no diff may show it.
	Ignored, Secret bool
}

// Reversal returns what [Keeper.Restore] and [Diff] need, with none of the secrets in it.
func (w Write) Reversal(secrets text.Redactor) json.RawMessage {
	if w.Ignored {
		return reversal{Lost: whyIgnored}.encode()
	}
	after := disk.File{Exists: true, Content: w.After}
	r := between(w.Before, after, secrets)
	if r.Dirs = w.Dirs; w.Secret {
		r.Hidden = whySecret
	} else {
		r.show(w.Before, after, secrets)
	}
	return r.encode()
}

// between keeps whole lines, so a secret is never cut into parts that pass for harmless.
func between(before, after disk.File, secrets text.Redactor) reversal {
	r := reversal{Before: digestOf(before), After: digestOf(after)}
	if before.Exists {
		for _, edit := range diff.Lines(after.Content, before.Content) {
			r.Edits = append(r.Edits, reverseEdit{edit.Start, edit.End, []byte(edit.New)})
			r.Withheld = r.Withheld || secrets.Holds(edit.New)
		}
	}
	if r.Withheld {
		r.Edits = nil
	}
	return r
}

// show adds what a diff needs.
func (r *reversal) show(before, after disk.File, secrets text.Redactor) {
	from, to := before.Content, after.Content
	switch {
	case strings.Contains(from, "\x00") || strings.Contains(to, "\x00"):
		r.Binary = true
	case len(to) > maxTextBytes || secrets.Holds(from) || secrets.Holds(to):
		r.Hunks, r.Hidden = hunks(secrets.Redact(from), secrets.Redact(to))
		if r.Hidden == "" && (secrets.Holds(from) || secrets.Holds(to)) {
			if exact, _ := hunks(from, to); exact != r.Hunks {
				r.Hidden = whyHoldsKey
			}
		}
	default:
		r.Text = deflate(to)
	}
}

// hunks also says why they would not make a patch that applies, if that is so.
func hunks(before, after string) (shown, flaw string) {
	switch exact, ok := diff.Hunks(before, after); {
	case !ok:
		return "", whyTooLarge
	case !utf8.ValidString(exact):
		return text.Valid(exact), whyNotUTF8
	default:
		return exact, ""
	}
}

var deflaters = sync.Pool{New: func() any {
	deflater, _ := flate.NewWriter(nil, flate.BestSpeed) // The level is valid.
	return deflater
}}

func deflate(content string) []byte {
	var packed bytes.Buffer
	deflater := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(deflater)
	deflater.Reset(&packed)
	_, _ = io.WriteString(deflater, content) // A buffer takes all.
	_ = deflater.Close()
	return packed.Bytes()
}

// texts returns the file before and after a change that has a Text.
func (r reversal) texts() (before, after string, err error) {
	inflated, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(r.Text)), maxTextBytes))
	if after = string(inflated); err == nil && r.Before != "" {
		before, err = r.apply(after)
	}
	return before, after, err
}

func (r reversal) apply(after string) (string, error) {
	var edits []udiff.Edit
	for _, e := range r.Edits {
		edits = append(edits, udiff.Edit{Start: e.Start, End: e.End, New: string(e.Old)})
	}
	before, err := udiff.Apply(after, edits)
	if err != nil || Digest(before) != r.Before {
		return "", errors.New("the record of its change is damaged")
	}
	return before, nil
}

func (r reversal) encode() json.RawMessage {
	data, _ := json.Marshal(r) // It always encodes.
	return data
}

func (r reversal) modes() (before, after fs.FileMode) {
	if r.Modes == nil {
		return 0, 0
	}
	return r.Modes[0], r.Modes[1]
}

// setsMode reports whether taking the change back includes the mode.
func (r reversal) setsMode() bool {
	before, after := r.modes()
	return r.Modes != nil && r.Before != "" && (r.After == "" || before != after)
}

// undo returns a file as it was before the change.
func (r reversal) undo(file disk.File) (_ disk.File, err error) {
	digest := digestOf(file)
	before, after := r.modes()
	is := func(wanted string, mode fs.FileMode) bool {
		return digest == wanted && (!file.Exists || file.Mode.Type() == mode.Type())
	}
	switch {
	case r.setsMode() && r.After != "" && file.Mode != before && file.Mode != after:
		return file, errChangedSince
	case is(r.Before, before): // The change was cut off by a crash, or has been taken back already.
	case !is(r.After, after):
		return file, errChangedSince
	case r.Withheld:
		return file, errors.New("its earlier content held a key or token, and so was not stored")
	case r.Before == "":
		return disk.File{}, nil
	default:
		file.Exists = true
		file.Content, err = r.apply(file.Content)
	}
	if r.setsMode() {
		file.Mode = before
	}
	return file, err
}

// History is the record of one path.
type History struct {
	Path string
	// Reversals load its changes, oldest first. Each may be as large as the file.
	Reversals []func() (json.RawMessage, error)
}

func (h History) isDir() bool { return strings.HasSuffix(h.Path, "/") }

func (h History) load(i int) (r reversal, _ error) {
	data, err := h.Reversals[i]()
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		return r, fmt.Errorf("the changes to %.300q cannot be read: %w", h.Path, err)
	}
	return r, nil
}
