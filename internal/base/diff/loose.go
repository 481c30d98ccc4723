package diff

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// plain gives typographic quotes and dashes as a keyboard has them.
func plain(r rune) rune {
	switch {
	case '\u2018' <= r && r <= '\u201B':
		return '\''
	case '\u201C' <= r && r <= '\u201F':
		return '"'
	case '\u2010' <= r && r <= '\u2015', r == '\u2212':
		return '-'
	}
	return r
}

// loosen leaves of each line only its words, with one space between them.
func loosen(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for line := range strings.Lines(text) {
		gap := ""
		for word := range strings.FieldsSeq(line) {
			out.WriteString(gap)
			out.WriteString(strings.Map(plain, word))
			gap = " "
		}
		if strings.HasSuffix(line, "\n") {
			out.WriteByte('\n')
		}
	}
	return out.String()
}

// FindLoosely returns the start and end of the first two places where an LF text has what is wanted, but for
// the white space within lines and for typographic quotes and dashes. None begins or ends within a word.
func FindLoosely(text, wanted string) (places [][2]int) {
	const maxTries = 1000
	loose, key := loosen(text), loosen(wanted)
	if strings.TrimSpace(key) == "" || strings.ContainsRune(key, utf8.RuneError) {
		return nil
	}
	first, _ := utf8.DecodeRuneInString(wanted)
	last, _ := utf8.DecodeLastRuneInString(wanted)
	for at, tries := 0, 0; len(places) < 2; at, tries = at+1, tries+1 {
		next := strings.Index(loose[at:], key)
		if next < 0 {
			break
		} else if tries == maxTries {
			return nil // Nothing is known to be the only one.
		}
		at += next
		before, _ := utf8.DecodeLastRuneInString(loose[:at])
		after, _ := utf8.DecodeRuneInString(loose[at+len(key):])
		if (key[0] == '\n' || apart(first, before)) && (key[len(key)-1] == '\n' || apart(last, after)) {
			places = append(places, locate(text, loose, at, at+len(key), isBlank(first), isBlank(last)))
		}
	}
	return places
}

func isBlank(r rune) bool { return r != '\n' && unicode.IsSpace(r) }

// apart reports whether a text that ends in one character may have another beside it.
func apart(end, beside rune) bool {
	inWord := func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
	if isBlank(end) {
		return beside == utf8.RuneError || unicode.IsSpace(beside)
	}
	return !inWord(end) || !inWord(beside)
}

// locate finds a part of the loosened text in the text. It takes in the indentation of a first line that is
// whole, and the blanks at either end if asked.
func locate(text, loose string, from, to int, blanksBefore, blanksAfter bool) [2]int {
	start := after(text, marks(loose[:from]))
	end := start + after(text[start:], marks(loose[from:to]))
	if !blanksBefore && (from > 0 && loose[from-1] != '\n' || loose[from] == '\n') {
		start += len(indentOf(text[start:]))
	}
	if blanksAfter {
		end += len(indentOf(text[end:]))
	}
	return [2]int{start, end}
}

// marks counts the characters that loosening keeps: all but blanks.
func marks(text string) (count int) {
	for _, r := range text {
		if !isBlank(r) {
			count++
		}
	}
	return count
}

// after returns the offset that follows so many marks.
func after(text string, marks int) (at int) {
	for marks > 0 && at < len(text) {
		r, size := utf8.DecodeRuneInString(text[at:])
		if at += size; !isBlank(r) {
			marks--
		}
	}
	return at
}

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeftFunc(line, isBlank))] }
