package grep

import (
	"bytes"
	"math/bits"
	"slices"
	"unicode/utf8"
)

// A sketch has a bit for the hash of each three bytes in a row of a text, in any case. Most texts that lack a
// pattern's literals lack one of their bits.

// SketchBytes is the size of the sketch of so many bytes: about a tenth.
func SketchBytes(size int) int { return 1 << bits.Len(uint(max(size/16, 15))) }

// place is the bit of three bytes in the low end of a window, for a sketch of 1<<(32-shift) bits.
func place(window uint32, shift uint) uint32 {
	return ((window<<8 | 0x20202000) * 0x9E3779B1) >> (shift & 31)
}

func shiftFor(sketch []byte) uint { return uint(32 - bits.TrailingZeros(uint(8*len(sketch)))) }

// Sketch fills a sketch, whose size is from [SketchBytes]. It reports false for a text that only a matcher can judge.
func Sketch(sketch, text []byte) bool {
	if !utf8.Valid(text) || foldsToASCII(text) {
		return false
	}
	clear(sketch)
	window, shift := uint32(0), shiftFor(sketch)
	for _, b := range text {
		window = window<<8 | uint32(b)
		at := place(window, shift)
		sketch[at/8] |= 1 << (at % 8)
	}
	return true
}

// foldsToASCII reports whether a text has one of the only other letters that are a case of an ASCII one.
func foldsToASCII(text []byte) bool {
	return bytes.Contains(text, []byte("\u017F")) || bytes.Contains(text, []byte("\u212A"))
}

// UsesSketches reports whether a sketch can ever rule the pattern out.
func (p *Pattern) UsesSketches() bool {
	return p.needles != nil && !slices.ContainsFunc(p.needles, func(n needle) bool { return len(n.text) < 3 })
}

// MayMatch reports false only if no line of the sketch's text has a match.
func (p *Pattern) MayMatch(sketch []byte) bool {
	shift := shiftFor(sketch)
	return p.needles == nil || slices.ContainsFunc(p.needles, func(n needle) bool {
		var window uint32
		for i, b := range n.text {
			window = window<<8 | uint32(b)
			if at := place(window, shift); i >= 2 && sketch[at/8]&(1<<(at%8)) == 0 {
				return false
			}
		}
		return true
	})
}
