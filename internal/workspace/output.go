package workspace

import (
	"fmt"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
)

// Of a command's output, MaxEmitBytes are passed on as they come, and the last TailBytes at its end.
// The last KeptBytes can be searched.
const (
	MaxEmitBytes = 256 << 10
	TailBytes    = 32 << 10
	KeptBytes    = 4 << 20
)

// capture turns a command's bytes into valid text of bounded size: it emits the head as it comes and
// keeps the tail. How the bytes are split makes no difference, so a later daemon gets the same text again.
type capture struct {
	emit func(string)
	// total counts the bytes that the command wrote, used those of the head, and emitted its text.
	total         int64
	used, emitted int
	// partial is the start of a character whose end has not come yet.
	partial []byte
	// invalid says that the head ends with a replacement character, and full that it is complete.
	invalid, full bool
	// recent ends with the last keep bytes, and at least TailBytes.
	recent []byte
	keep   int
}

// write takes all the bytes of the head. Those between it and the tail may be left out.
func (c *capture) write(offset int64, chunk []byte) {
	if c.remember(offset, chunk); !c.full {
		c.partial = append(c.partial, chunk...)
		c.pass(utf8.FullRune)
	}
}

// pass emits characters for as long as they are ready and fit.
func (c *capture) pass(ready func([]byte) bool) {
	head := make([]byte, 0, len(c.partial))
	for !c.full && ready(c.partial) {
		r, size := utf8.DecodeRune(c.partial)
		invalid, width := r == utf8.RuneError && size == 1, utf8.RuneLen(r)
		if invalid && c.invalid {
			width = 0
		}
		if c.full = max(c.used+size, c.emitted+width) > MaxEmitBytes; c.full {
			break
		} else if width > 0 {
			head = utf8.AppendRune(head, r)
		}
		c.partial, c.invalid, c.used, c.emitted = c.partial[size:], invalid, c.used+size, c.emitted+width
	}
	if len(head) > 0 {
		c.emit(string(head))
	}
}

func (c *capture) remember(offset int64, chunk []byte) {
	if offset > c.total {
		c.recent = c.recent[:0]
	}
	c.total = offset + int64(len(chunk))
	keep := max(c.keep, TailBytes)
	if c.recent = append(c.recent, chunk...); len(c.recent) > 2*keep {
		c.recent = append(c.recent[:0], c.recent[len(c.recent)-keep:]...)
	}
}

// finish returns the text that follows what was emitted, cut to about a limit.
func (c *capture) finish(limit int) string {
	c.pass(func(rest []byte) bool { return len(rest) > 0 })
	overflow := c.total - int64(c.used)
	if overflow <= int64(min(len(c.recent), limit)) {
		return text.Valid(string(c.recent[len(c.recent)-int(overflow):]))
	}
	tail := c.tail(limit)
	return fmt.Sprintf("\n[... about %d bytes of output cut ...]\n%s", max(overflow-int64(len(tail)), 1), tail)
}

// tail returns the end of the output, emitted or not.
func (c *capture) tail(limit int) string {
	raw := c.recent[max(len(c.recent)-limit-1, 0):]
	return lastOf(text.Valid(lastOf(string(raw), limit)), limit)
}

// lastOf keeps at most limit bytes, and starts at a character.
func lastOf(s string, limit int) string {
	start := max(0, len(s)-limit)
	for end := start + utf8.UTFMax - 1; start > 0 && start < end && !utf8.RuneStart(s[start]); {
		start++
	}
	return s[start:]
}
