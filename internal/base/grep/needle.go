package grep

import (
	"bytes"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxNeedles is where one pass of the automaton is quicker than one for each.
const maxNeedles = 12

// byFrequency has the bytes that are common in source code, the commonest last.
const byFrequency = "ZQJzjYXKWVGqHUB*:{}FMLDPONCwRkIAEST=\"-/y_vxb1g0h.,()mupfdlcosanirt\te "

type literal struct {
	text  string
	folds bool
}

// literalsOf returns some of which every match has one, or nil.
func literalsOf(tree *syntax.Regexp) (literals []literal) {
	switch tree.Op {
	case syntax.OpLiteral:
		// U+FFFD also matches bytes that are not UTF-8.
		folds := tree.Flags&syntax.FoldCase != 0
		if !slices.ContainsFunc(tree.Rune, func(r rune) bool {
			return r == utf8.RuneError || !utf8.ValidRune(r) || folds && r >= utf8.RuneSelf
		}) {
			return []literal{{string(tree.Rune), folds}}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return literalsOf(tree.Sub[0])
	case syntax.OpConcat:
		for _, sub := range tree.Sub {
			if candidate := literalsOf(sub); shortest(candidate) > shortest(literals) {
				literals = candidate
			}
		}
	case syntax.OpAlternate:
		for _, sub := range tree.Sub {
			more := literalsOf(sub)
			if literals = append(literals, more...); more == nil || len(literals) > maxNeedles {
				return nil
			}
		}
	}
	return literals
}

func shortest(literals []literal) int {
	if literals == nil {
		return 0
	}
	return len(slices.MinFunc(literals, func(a, b literal) int { return len(a.text) - len(b.text) }).text)
}

// needle is a literal, with the place of its rarest byte.
type needle struct {
	text []byte
	rare int
}

func newNeedle(text string, folds bool) needle {
	n := needle{text: []byte(text)}
	if folds {
		n.text = fold(nil, n.text)
	}
	for i, b := range n.text {
		if strings.IndexByte(byFrequency, b) < strings.IndexByte(byFrequency, n.text[n.rare]) {
			n.rare = i
		}
	}
	return n
}

// index is [bytes.Index], which would stop at each of the first byte instead.
func (n needle) index(haystack []byte) int {
	for at, last := 0, len(haystack)-len(n.text); at <= last; at++ {
		skip := bytes.IndexByte(haystack[at+n.rare:last+n.rare+1], n.text[n.rare])
		if skip < 0 {
			break
		}
		if at += skip; haystack[at] == n.text[0] && bytes.HasPrefix(haystack[at:], n.text) {
			return at
		}
	}
	return -1
}

// fold appends text in lower case. It makes other bytes alike too, which only costs a look at their lines.
func fold(to, text []byte) []byte {
	to = append(to, text...)
	rest := to
	for ; len(rest) >= 8; rest = rest[8:] {
		binary.LittleEndian.PutUint64(rest, binary.LittleEndian.Uint64(rest)|0x2020202020202020)
	}
	for i := range rest {
		rest[i] |= 0x20
	}
	return to
}
