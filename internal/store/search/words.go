package search

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Both databases index the words that this file gives, so they find the same things, and no text is ever syntax. A
// change to the splitting needs a migration that rebuilds the index.

const (
	maxWordBytes  = 48
	maxQueryWords = 16
	// wide moves printable ASCII to its full-width form, which no database takes for syntax.
	wide = '！' - '!'
)

// unspaced are the scripts that put no space between words. They are indexed as
// overlapping pairs of characters.
var unspaced = []*unicode.RangeTable{unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao,
	unicode.Khmer, unicode.Myanmar}

type class int

const (
	gap class = iota
	letter
	ideograph
	sign
)

func classOf(r rune) class {
	switch {
	case r >= utf8.RuneSelf && (r == 'ー' || unicode.In(r, unspaced...)):
		return ideograph
	case unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r):
		return letter
	case unicode.IsPunct(r) || unicode.IsSymbol(r):
		return sign
	}
	return gap
}

// split yields each word or sign, folded, with its offset in text.
func split(text string, signs bool) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for at := 0; at < len(text); {
			r, size := utf8.DecodeRuneInString(text[at:])
			end, word := at+size, ""
			switch kind := classOf(r); {
			case kind == letter:
				length := strings.IndexFunc(text[at:], func(r rune) bool { return classOf(r) != letter })
				if end = at + length; length < 0 {
					end = len(text)
				}
				word = fold(text[at:end])
			case kind == ideograph:
				if word = string(r); end < len(text) {
					if next, _ := utf8.DecodeRuneInString(text[end:]); classOf(next) == ideograph {
						word += string(next)
					}
				}
			case kind == sign && signs && r < utf8.RuneSelf:
				word = string(r + wide)
			case kind == sign && signs:
				word = string(r)
			}
			if word != "" && !yield(at, word) {
				return
			}
			at = end
		}
	}
}

// fold drops case and accents, and whatever is too long to be typed.
func fold(word string) string {
	word = strings.Map(func(r rune) rune {
		if r >= 0x300 && r <= 0x36f || classOf(r) == gap || classOf(r) == sign {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFKD.String(word))
	return strings.ToValidUTF8(word[:min(len(word), maxWordBytes)], "")
}

// distinct gives the words of some texts once each, with spaces between, up to a size that both databases take. If
// asked, it takes their punctuation and symbols too.
func distinct(signs bool, texts ...string) string {
	const maxBytes = 256 << 10
	var words strings.Builder
	seen := map[string]bool{}
	for _, word := range split(strings.Join(texts, "\n"), signs) {
		if words.Len() >= maxBytes {
			break
		}
		if !seen[word] {
			seen[word] = true
			words.WriteString(" " + word)
		}
	}
	return strings.TrimPrefix(words.String(), " ")
}

// ownersPrefix begins with a character that no word has.
func ownersPrefix(owner thread.OwnerID) string {
	if owner == "" {
		return ""
	}
	return fmt.Sprintf("\ue000%.4x", sha256.Sum256([]byte(owner)))
}

// ownersWords gives an owner's words again, each after a space and that owner's prefix. Its searches then
// never wade through what others have said.
func ownersWords(owner thread.OwnerID, words string) string {
	const maxBytes = 384 << 10
	var again strings.Builder
	prefix := ownersPrefix(owner)
	for word := range strings.FieldsSeq(words) {
		if prefix == "" || again.Len() >= maxBytes {
			break
		}
		again.WriteString(" " + prefix + word)
	}
	return again.String()
}

// term is one word of a query.
type term string

// isPrefix says that it also matches the words that begin with it. Nearly every text has one for a single letter.
func (t term) isPrefix() bool { return len(t) > 1 }

// parseQuery lists the words that must all be there. Signs count only in a query that has no word.
func parseQuery(text string) (terms []term) {
	for word := range strings.FieldsSeq(cmp.Or(distinct(false, text), distinct(true, text))) {
		terms = append(terms, term(word))
	}
	return terms[:min(len(terms), maxQueryWords)]
}

// snippet returns one line of text around its first word that matches a term, or "".
func snippet(text string, terms []term) string {
	const before, after = 40, 120
	for at, word := range split(text, false) {
		matches := func(t term) bool { return term(word) == t || t.isPrefix() && strings.HasPrefix(word, string(t)) }
		if slices.ContainsFunc(terms, matches) {
			start, end := max(at-before, 0), min(at+after, len(text))
			if space := strings.IndexFunc(text[start:at], unicode.IsSpace); start > 0 && space >= 0 {
				start += space
			}
			line := strings.Join(strings.Fields(strings.ToValidUTF8(text[start:end], "")), " ")
			return ellipsis(start > 0) + line + ellipsis(end < len(text))
		}
	}
	return ""
}

func ellipsis(cut bool) string {
	if cut {
		return "..."
	}
	return ""
}
