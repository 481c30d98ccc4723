package chat

import "strings"

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
	// maxLeadingSpace bounds what is held back in wait for the opening tag.
	maxLeadingSpace = 32
)

type thinkState int

const (
	beforeThink thinkState = iota
	insideThink
	afterThink
	inText
)

// thinkSplitter separates reasoning that a server writes into the text, between
// think tags. Only a tag at the very start counts: a later one is the model
// talking about tags.
type thinkSplitter struct {
	state thinkState
	// held may be the start of a tag.
	held string
}

func (s *thinkSplitter) split(fragment string) (reasoning, text string) {
	text, s.held = s.held+fragment, ""
	if s.state == beforeThink {
		trimmed := strings.TrimLeft(text, " \t\r\n")
		switch {
		case strings.HasPrefix(trimmed, thinkOpen):
			s.state, text = insideThink, trimmed[len(thinkOpen):]
		case strings.HasPrefix(thinkOpen, trimmed) && len(text) <= maxLeadingSpace:
			s.held = text
			return "", ""
		default:
			s.state = inText
		}
	}
	if s.state == insideThink {
		var closed bool
		if reasoning, text, closed = strings.Cut(text, thinkClose); !closed {
			if i := strings.LastIndexByte(reasoning, '<'); i >= 0 && strings.HasPrefix(thinkClose, reasoning[i:]) {
				reasoning, s.held = reasoning[:i], reasoning[i:]
			}
			return reasoning, ""
		}
		s.state = afterThink
	}
	if s.state == afterThink {
		if text = strings.TrimLeft(text, "\r\n"); text != "" {
			s.state = inText
		}
	}
	return reasoning, text
}

// flush returns what turned out to be no tag.
func (s *thinkSplitter) flush() (reasoning, text string) {
	if s.state == insideThink {
		return s.held, ""
	}
	return "", s.held
}
