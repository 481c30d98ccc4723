package text

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// screenRows is how far up a cursor can go, and screenColumns how far it can jump along a short line.
	screenRows, screenColumns = 200, 256
	// ShownNUL stands for NUL, which would make a text pass for binary.
	ShownNUL = "\u2400"
)

// Screen returns a program's output as a terminal would leave it: without colours, and with only the last
// state of a line that was redrawn. Lines do not wrap, and clearing the screen loses none. The result is
// at most three times as long.
func Screen(output string) string {
	if !strings.ContainsFunc(output, isControl) {
		return output
	}
	s := screen{rows: [][]rune{nil}, blanks: len(output) + screenColumns}
	for output != "" {
		r, size := utf8.DecodeRuneInString(output)
		if output = output[size:]; r == '\x1b' {
			output = s.escape(output)
		} else {
			s.put(r)
		}
	}
	for len(s.rows) > 1 {
		s.scroll()
	}
	return s.above.String() + string(s.rows[0])
}

func isControl(r rune) bool { return r < ' ' && r != '\n' && r != '\t' || r == '\x7f' }

type screen struct {
	// above has the lines that the cursor can no longer reach.
	above       strings.Builder
	rows        [][]rune
	row, column int
	// blanks bounds the spaces that jumps of the cursor may add.
	blanks int
}

func (s *screen) put(r rune) {
	switch {
	case r == '\n':
		if s.row, s.column = s.row+1, 0; s.row == len(s.rows) {
			s.rows = append(s.rows, nil)
		}
		if len(s.rows) > screenRows {
			s.scroll()
		}
	case r == '\r':
		s.column = 0
	case r == '\b':
		s.column = max(s.column-1, 0)
	case r == 0:
		s.put([]rune(ShownNUL)[0])
	case isControl(r):
	case s.column < len(s.rows[s.row]):
		s.rows[s.row][s.column] = r
		s.column++
	default:
		line := s.rows[s.row]
		for ; len(line) < s.column && s.blanks > 0; s.blanks-- {
			line = append(line, ' ')
		}
		s.rows[s.row], s.column = append(line, r), len(line)+1
	}
}

func (s *screen) scroll() {
	s.above.WriteString(string(s.rows[0]))
	s.above.WriteByte('\n')
	s.rows, s.row = s.rows[1:], s.row-1
}

// escape carries out the sequence that rest begins with, and returns what follows it. One that is
// never closed ends with its line.
func (s *screen) escape(rest string) string {
	after := func(from int, low, high rune) int {
		return len(rest) - len(strings.TrimLeftFunc(rest[from:], func(r rune) bool { return low <= r && r <= high }))
	}
	if rest != "" && strings.ContainsAny(rest[:1], "]PX^_") { // A title, a link's address and the like.
		if end := strings.IndexAny(rest, "\a\x1b\n"); end >= 0 {
			return rest[end:]
		}
		return ""
	}
	end, command := after(0, ' ', '/'), strings.HasPrefix(rest, "[")
	if command {
		end = after(1, ' ', '?')
	}
	if end == len(rest) || rest[end] < '0' || rest[end] > '~' {
		return rest[end:]
	}
	if command {
		count, _ := strconv.ParseUint(rest[1:end], 10, 16) // None counts as 0.
		s.command(rest[end], int(count))
	}
	return rest[end+1:]
}

func (s *screen) command(letter byte, count int) {
	line, steps := s.rows[s.row], max(count, 1)
	switch letter {
	case 'A', 'F':
		s.row = max(s.row-steps, 0)
	case 'B', 'E':
		s.row = min(s.row+steps, len(s.rows)-1)
	case 'C':
		s.column = min(s.column+steps, max(len(line), screenColumns))
	case 'D':
		s.column = max(s.column-steps, 0)
	case 'G':
		s.column = min(steps-1, max(len(line), screenColumns))
	case 'H', 'f': // Where that is depends on the terminal's size.
		if len(line) > 0 {
			s.put('\n')
		}
		s.column = 0
	case 'J':
		if count == 0 {
			s.rows = s.rows[:s.row+1]
			s.command('K', 0)
		}
	case 'K':
		if s.rows[s.row] = line[:min(s.column, len(line))]; count > 0 {
			s.rows[s.row] = line[:0]
		}
	}
	if letter == 'E' || letter == 'F' {
		s.column = 0
	}
}
