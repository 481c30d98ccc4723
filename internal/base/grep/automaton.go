package grep

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

const (
	// maxAutomatonBytes is about when an automaton forgets its states, and begins again.
	maxAutomatonBytes     = 2 << 20
	stateBytes, edgeBytes = 1200, 32
	// edge stands for what is before a line's start, and after its end.
	edge = -1
)

// automaton is a deterministic one, whose states are made as a text leads to them.
type automaton struct {
	program *syntax.Prog
	states  map[string]*state
	start   *state
	size    int
}

// state is all the places in the program at which a match may be.
type state struct {
	ascii [utf8.RuneSelf]*state
	// settled says that the rest of the line makes no difference.
	settled bool
	end     *state
	others  map[rune]*state
	places  []uint32
	// last is like the character that led here, as far as ^ and \b can tell.
	last rune
}

var matched, failed = &state{settled: true}, &state{settled: true}

func (a *automaton) matches(line []byte) bool {
	if a.start == nil {
		a.start = a.state([]uint32{uint32(a.program.Start)}, edge)
	}
	s := a.start
	for i := 0; i < len(line); {
		if b := line[i]; b < utf8.RuneSelf && s.ascii[b] != nil {
			s, i = s.ascii[b], i+1
			continue
		}
		if s.settled { // It has no way on, so it always ends up here.
			return s == matched
		}
		r, size := utf8.DecodeRune(line[i:])
		s, i = a.follow(s, r), i+size
	}
	if s.settled {
		return s == matched
	}
	if s.end == nil {
		s.end = a.step(s, edge)
	}
	return s.end == matched
}

// follow is step, which it remembers.
func (a *automaton) follow(s *state, r rune) *state {
	if r < utf8.RuneSelf {
		s.ascii[r] = a.step(s, r)
		return s.ascii[r]
	}
	next := s.others[r]
	if next == nil {
		if s.others == nil {
			s.others = map[rune]*state{}
		}
		next, a.size = a.step(s, r), a.size+edgeBytes
		s.others[r] = next
	}
	return next
}

// step works out the state after a character.
func (a *automaton) step(s *state, r rune) *state {
	var next []uint32
	if a.program.StartCond()&syntax.EmptyBeginText == 0 {
		next = append(next, uint32(a.program.Start))
	}
	context, seen := syntax.EmptyOpContext(s.last, r), make([]bool, len(a.program.Inst))
	for todo := slices.Clone(s.places); len(todo) > 0; {
		at := todo[len(todo)-1]
		if todo = todo[:len(todo)-1]; seen[at] {
			continue
		}
		seen[at] = true
		switch inst := &a.program.Inst[at]; inst.Op {
		case syntax.InstMatch:
			return matched
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				todo = append(todo, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			if inst.MatchRune(r) {
				next = append(next, inst.Out)
			}
		case syntax.InstFail:
		}
	}
	if slices.Sort(next); r == edge || len(next) == 0 {
		return failed
	} else if syntax.IsWordChar(r) {
		return a.state(slices.Compact(next), 'a')
	}
	return a.state(slices.Compact(next), ' ')
}

func (a *automaton) state(places []uint32, last rune) *state {
	key := []byte{byte(last)}
	for _, at := range places {
		key = binary.AppendUvarint(key, uint64(at))
	}
	if a.states == nil || a.size > maxAutomatonBytes {
		a.states, a.start, a.size = map[string]*state{}, nil, 0
	}
	s := a.states[string(key)]
	if s == nil {
		s = &state{places: places, last: last}
		a.states[string(key)], a.size = s, a.size+stateBytes+8*len(places)
	}
	return s
}
