// Package sse reads server-sent events.
package sse

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// MaxBytes bounds one line, and the data of one event.
const MaxBytes = 64 << 20

// ErrTooLong reports a line or an event of more than [MaxBytes].
var ErrTooLong = errors.New("server-sent event is larger than 64 MiB")

// Event is one event of a stream.
type Event struct {
	// ID is the latest id that the stream has given, in this event or before.
	ID   string
	Name string
	Data []byte
	// Unterminated marks a last event that no blank line closed. Some servers
	// end that way, but so does a stream that was cut.
	Unterminated bool
}

// Reader splits a stream into events.
type Reader struct {
	source  *bufio.Reader
	limit   int
	err     error
	id      string
	started bool
	afterCR bool
}

// NewReader returns a reader of the events in source. A daemon may have a thousand streams
// open, so its buffer is small and one large event does not stay in memory.
func NewReader(source io.Reader) *Reader {
	return &Reader{source: bufio.NewReaderSize(source, 2<<10), limit: MaxBytes}
}

// Next returns the next event that has data, or [io.EOF] at the stream's end.
// An event that any other error interrupts is dropped.
func (r *Reader) Next() (Event, error) {
	event := Event{ID: r.id}
	for r.err == nil {
		var line []byte
		if line, r.err = r.readLine(); !r.started {
			line, r.started = bytes.TrimPrefix(line, []byte("\ufeff")), true
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch blank := len(line) == 0 && r.err == nil; {
		case len(line)+len(event.Data) >= r.limit:
			r.err = ErrTooLong
		case blank && event.Data != nil:
			return event, nil
		case blank, string(field) == "event":
			event.Name = string(value)
		case string(field) == "id":
			r.id = string(value)
			event.ID = r.id
		case string(field) != "data":
		case event.Data != nil:
			event.Data = append(append(event.Data, '\n'), value...)
		default:
			event.Data = line[len(line)-len(value):] // It is not nil, even if it is empty.
		}
	}
	if errors.Is(r.err, io.EOF) && event.Data != nil {
		event.Unterminated = true
		return event, nil
	}
	return Event{}, r.err
}

// readLine returns a line without its CRLF, CR or LF. It never waits for the byte after a CR.
func (r *Reader) readLine() (line []byte, _ error) {
	for len(line) < r.limit {
		if _, err := r.source.Peek(1); err != nil {
			return line, err
		}
		part, _ := r.source.Peek(r.source.Buffered()) // These bytes are there to see, and to discard.
		end := lineEnd(part)
		if end >= 0 {
			part = part[:end+1]
		}
		_, _ = r.source.Discard(len(part))
		secondHalf := r.afterCR && part[0] == '\n'
		if r.afterCR = part[len(part)-1] == '\r'; end < 0 {
			line = append(line, part...)
		} else if !secondHalf {
			return append(line, part[:end]...), nil
		}
	}
	return line, nil
}

// lineEnd finds the first CR or LF. Unlike [bytes.IndexAny], a search for one byte uses vector instructions.
func lineEnd(text []byte) int {
	line, _, found := bytes.Cut(text, []byte("\n"))
	if end := bytes.IndexByte(line, '\r'); end >= 0 || !found {
		return end
	}
	return len(line)
}
