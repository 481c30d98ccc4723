// Package archive reads and writes exports: threads as JSON Lines, one record a
// line. The format is described in docs/reference/export-format.md. Every release
// must read what an earlier one wrote, so a field may be added but never changed.
package archive

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Version is the newest format. It rises only when an older reader would
// misread a file.
const Version = 1

// Type says what a record holds.
type Type string

// The types. A file is a header, its threads, and an end. Each thread is followed
// by its turns, each with its items and messages, and then by its events.
const (
	TypeHeader  Type = "holdfast_export"
	TypeThread  Type = "thread"
	TypeTurn    Type = "turn"
	TypeItem    Type = "item"
	TypeMessage Type = "message"
	TypeEvent   Type = "event"
	TypeEnd     Type = "end"
)

// Record is one line. Its Type says which fields are set.
type Record struct {
	Type Type `json:"type"`
	// Version and Private are the header's. A private export holds the model's history.
	Version int  `json:"version,omitempty"`
	Private bool `json:"private,omitempty"`
	// Seq orders a thread's turns and items. A message refers to an item by it.
	Seq thread.Seq `json:"seq,omitempty"`
	// Shared marks a turn, item or message that a fork has from its source. These
	// come first, are in no event, and have seqs of their own.
	Shared  bool                `json:"shared,omitempty"`
	Thread  *thread.Thread      `json:"thread,omitempty"`
	Turn    *thread.Turn        `json:"turn,omitempty"`
	Item    *thread.Item        `json:"item,omitempty"`
	Message *transcript.Message `json:"message,omitempty"`
	Event   *Event              `json:"event,omitempty"`
	// Following is that of a root thread with an owner.
	Following decide.Following `json:"following,omitzero"`
	// Contents are those of an item's files that no earlier item has.
	Contents map[thread.FileID][]byte `json:"contents,omitempty"`
	// Billed is what a turn has added to the usage ledger.
	Billed *thread.UsageTotals `json:"billed,omitempty"`
	// Records is the end's count of the lines between it and the header.
	Records int `json:"records,omitempty"`
	// Source says where a converted record came from, for errors.
	Source string `json:"source,omitempty"`
}

// Event is an event without what its thread, turn or item already says.
type Event struct {
	Seq       thread.Seq       `json:"seq"`
	Name      thread.EventName `json:"event"`
	TurnID    thread.TurnID    `json:"turn_id,omitempty"`
	ItemID    thread.ItemID    `json:"item_id,omitempty"`
	Timestamp time.Time        `json:"timestamp"`
	// Payload is absent from an item's events, but for a delta whose text is not in the item.
	Payload json.RawMessage `json:"payload,omitempty"`
	// Fragments makes the record stand for a run of deltas that ends at Seq. It holds
	// their lengths in bytes, and their text is what comes next in the item's detail.
	Fragments []int `json:"fragments,omitempty"`
}

// NewEvent leaves out the payload that an item, or the fragments, can give.
func NewEvent(e thread.Event, fragments []int) (event *Event, err error) {
	event = &Event{Seq: e.Seq, Name: e.Name, TurnID: e.TurnID, ItemID: e.ItemID, Timestamp: e.Timestamp,
		Fragments: fragments}
	if _, ofItem := e.Payload.(*thread.ItemPayload); !ofItem && fragments == nil {
		event.Payload, err = rawjson.Encode(e.Payload)
	}
	return event, err
}

// Public returns the event with a payload of its type, which is empty if it was left out.
func (e *Event) Public() (thread.Event, error) {
	event := thread.Event{
		Seq: e.Seq, Name: e.Name, TurnID: e.TurnID, ItemID: e.ItemID, Timestamp: e.Timestamp,
		Payload: thread.NewPayload(e.Name),
	}
	payload := e.Payload
	if _, unknown := event.Payload.(*thread.UnknownPayload); unknown && len(payload) == 0 {
		payload = json.RawMessage("{}")
	}
	if len(payload) > 0 {
		if err := Decode(payload, event.Payload); err != nil {
			return event, fmt.Errorf("the payload of %.80s: %w", e.Name, err)
		}
	}
	return event, nil
}

// check refuses a record that lacks what its type promises.
func (r *Record) check() error {
	whole, known := map[Type]bool{
		TypeEnd: true, TypeThread: r.Thread != nil, TypeTurn: r.Turn != nil, TypeItem: r.Item != nil,
		TypeMessage: r.Message != nil, TypeEvent: r.Event != nil,
	}[r.Type]
	switch {
	case !known:
		return fmt.Errorf("the record's type %.80q is unknown", r.Type)
	case !whole:
		return fmt.Errorf("a record of type %s needs a field of that name", r.Type)
	}
	return nil
}

const bufferBytes = 64 << 10

// Sink takes the records between a header and an end. Close completes the output,
// so it is not called after a failure.
type Sink interface {
	Write(Record) error
	Close() error
}

// Writer writes an export.
type Writer struct {
	out     *bufio.Writer
	encoder *json.Encoder
	records int
}

// NewWriter begins an export.
func NewWriter(to io.Writer, private bool) *Writer {
	w := &Writer{out: bufio.NewWriterSize(to, bufferBytes)}
	w.encoder = json.NewEncoder(w.out)
	w.encoder.SetEscapeHTML(false) // A tool call's input stays as the model wrote it.

	_ = w.encoder.Encode(Record{Type: TypeHeader, Version: Version, Private: private}) // It only fills the buffer.
	return w
}

// Write adds a record.
func (w *Writer) Write(record Record) error {
	w.records++
	return w.encoder.Encode(record)
}

// KeepAlive sends a blank line, so that a reader does not take a pause for a dead writer.
func (w *Writer) KeepAlive() error {
	_ = w.out.WriteByte('\n') // Flush reports the error.
	return w.out.Flush()
}

// Close writes the end, without which a reader refuses the export.
func (w *Writer) Close() error {
	if err := w.encoder.Encode(Record{Type: TypeEnd, Records: w.records}); err != nil {
		return err
	}
	return w.out.Flush()
}
