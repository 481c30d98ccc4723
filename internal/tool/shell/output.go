package shell

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	maxEmitBytes = 256 << 10
	tailBytes    = 32 << 10
)

// capture turns a command's bytes into valid text of bounded size: it emits
// the head as it comes and keeps the tail.
type capture struct {
	emit func(string)
	// total counts the bytes that the command wrote.
	total int64
	// emitted counts text, which replacement characters can make longer.
	emitted int
	// partial is the start of a character whose end has not come yet.
	partial []byte
	// full says that the head is complete, and overflow how much came after it.
	full     bool
	overflow int64
	// recent ends with the last tailBytes of the output.
	recent []byte
}

func (c *capture) write(chunk []byte) {
	c.total += int64(len(chunk))
	if c.full {
		c.overflow += int64(len(chunk))
		c.remember(chunk)
		return
	}
	c.partial = append(c.partial, chunk...)
	whole := wholeCharacters(c.partial)
	text := validText(c.partial[:whole])
	c.partial = append(c.partial[:0], c.partial[whole:]...)
	c.pass(text)
}

// pass emits as much of the text as the head has room for.
func (c *capture) pass(text string) {
	c.remember([]byte(text))
	head := text
	if room := maxEmitBytes - c.emitted; len(text) > room {
		head = strings.ToValidUTF8(text[:room], "")
		c.full, c.overflow = true, int64(len(text)-len(head)+len(c.partial))
		c.remember(c.partial)
		c.partial = nil
	}
	if head != "" {
		c.emitted += len(head)
		c.emit(head)
	}
}

func (c *capture) remember(chunk []byte) {
	c.recent = append(c.recent, chunk...)
	if len(c.recent) > 2*tailBytes {
		c.recent = append(c.recent[:0], c.recent[len(c.recent)-tailBytes:]...)
	}
}

// finish returns the text that follows what was emitted.
func (c *capture) finish() string {
	rest := validText(c.partial)
	c.partial = nil
	c.pass(rest)
	if !c.cut() {
		return validText(c.recent[len(c.recent)-int(c.overflow):])
	}
	return fmt.Sprintf("\n[... about %d bytes of output cut ...]\n%s", c.overflow-tailBytes, c.tail())
}

// cut reports whether output was lost between the head and the tail.
func (c *capture) cut() bool { return c.overflow > tailBytes }

// tail returns the end of the output, emitted or not.
func (c *capture) tail() string {
	return string(lastCharacters([]byte(validText(lastCharacters(c.recent)))))
}

// lastCharacters keeps at most tailBytes, and starts at a character.
func lastCharacters(text []byte) []byte {
	start := max(0, len(text)-tailBytes)
	for limit := start + utf8.UTFMax - 1; start > 0 && start < limit && !utf8.RuneStart(text[start]); {
		start++
	}
	return text[start:]
}

// wholeCharacters returns the length of text without an unfinished last character.
func wholeCharacters(text []byte) int {
	for i := len(text) - 1; i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			return i
		}
	}
	return len(text)
}

func validText(text []byte) string { return strings.ToValidUTF8(string(text), "\uFFFD") }
