package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/tool"
)

const (
	bom = "\xef\xbb\xbf"
	// sniffBytes is how far into a file a reader looks for signs of binary data.
	sniffBytes = 8 << 10
	// outputBudget leaves room in a result for its notices.
	outputBudget = tool.MaxResultBytes - 2<<10
)

// checkText returns an error if the bytes, which begin a file, are not text.
func checkText(name string, head []byte) error {
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff")):
		return fmt.Errorf("%s is UTF-16, which the file tools cannot handle: use bash with iconv", name)
	case bytes.IndexByte(head, 0) >= 0:
		return fmt.Errorf("%s is a binary file, which the file tools cannot handle: use bash", name)
	}
	return nil
}

// startText points a reader at a file's text, after any byte-order mark.
func startText(reader *bufio.Reader, file io.Reader, name string) error {
	reader.Reset(file)
	head, err := reader.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("cannot read %s: %w", name, err)
	}
	if err := checkText(name, head); err != nil {
		return err
	}
	if bytes.HasPrefix(head, []byte(bom)) {
		_, _ = reader.Discard(len(bom)) // It is in the buffer.
	}
	return nil
}

// scanLines passes each line, without its ending, to visit until that returns
// false. A line longer than the buffer comes in pieces with the same number.
func scanLines(ctx context.Context, reader *bufio.Reader, visit func(number int, piece []byte) bool) error {
	for number := 1; ; {
		if reader.Buffered() == 0 || number%256 == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		piece, more, err := reader.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !visit(number, piece) {
			return nil
		}
		if !more {
			number++
		}
	}
}

func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// clip returns valid text of at most limit bytes, with "..." if it was cut.
func clip(text string, limit int) string {
	if text = valid(text); len(text) <= limit {
		return text
	}
	end := limit - len("...")
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "..."
}

// page gathers lines of output up to a count and the byte budget.
type page struct {
	text         strings.Builder
	lines, limit int
	// full says that a line was left out.
	full bool
}

func (p *page) add(line string) bool {
	line = valid(line)
	if p.full = p.full || p.lines >= p.limit || p.text.Len()+len(line) >= outputBudget; p.full {
		return false
	}
	p.lines++
	p.text.WriteString(line)
	p.text.WriteByte('\n')
	return true
}

// notice adds a remark of the tool's own.
func (p *page) notice(format string, values ...any) {
	p.text.WriteString("[" + clip(fmt.Sprintf(format, values...), 400) + "]\n")
}

func (p *page) String() string { return p.text.String() }

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
