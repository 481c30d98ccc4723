package chat

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/displaywidth"

	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// nearBytes is how much text on each side of the cursor is ever measured, so
	// that a huge paste costs a key press no more than a screenful does.
	nearBytes  = 4 << 10
	maxHistory = 1000
)

// editor is text that is being typed, split at the cursor.
type editor struct {
	before, after string
	// cut is what Ctrl-Y puts back.
	cut string
}

func (e *editor) text() string { return e.before + e.after }

func (e *editor) empty() bool { return e.before == "" && e.after == "" }

func (e *editor) set(text string) { e.before, e.after = text, "" }

// insert takes a little more than a prompt may hold, so that too long a paste
// is refused when it is sent, and is not sent cut short.
func (e *editor) insert(text string) {
	if len(e.before)+len(e.after) <= thread.MaxPromptBytes {
		e.before += text
	}
}

// edit applies a key that has the same meaning in any field.
func (e *editor) edit(key tty.Key) {
	switch key.Name {
	case "":
		e.insert(key.Text)
	case "ctrl+j", "alt+enter", "shift+enter":
		e.insert("\n")
	case "ctrl+y":
		e.insert(e.cut)
	case "left", "ctrl+b":
		e.back(e.characterBefore())
	case "right", "ctrl+f":
		e.forward(e.characterAfter())
	case "alt+left", "alt+b":
		e.back(e.wordBefore())
	case "alt+right", "alt+f":
		e.forward(e.wordAfter())
	case "home", "ctrl+a":
		e.back(e.lineBefore())
	case "end", "ctrl+e":
		e.forward(e.lineAfter())
	case "backspace":
		e.before = e.before[:len(e.before)-e.characterBefore()]
	case "delete", "ctrl+d":
		e.after = e.after[e.characterAfter():]
	case "ctrl+w", "alt+backspace":
		e.remove(e.wordBefore(), 0)
	case "alt+d":
		e.remove(0, e.wordAfter())
	case "ctrl+u":
		e.remove(max(e.lineBefore(), e.characterBefore()), 0)
	case "ctrl+k":
		e.remove(0, max(e.lineAfter(), e.characterAfter()))
	}
}

func (e *editor) back(n int) {
	at := len(e.before) - n
	e.before, e.after = e.before[:at], e.before[at:]+e.after
}

func (e *editor) forward(n int) { e.before, e.after = e.before+e.after[:n], e.after[n:] }

func (e *editor) remove(back, forward int) {
	if back+forward > 0 {
		e.back(back)
		e.cut, e.after = e.after[:back+forward], e.after[back+forward:]
	}
}

// These count the bytes from the cursor to a boundary.

func (e *editor) characterBefore() (n int) {
	before, _ := e.near()
	for characters := displaywidth.StringGraphemes(before); characters.Next(); {
		n = len(characters.Value())
	}
	return n
}

func (e *editor) characterAfter() int {
	if characters := displaywidth.StringGraphemes(e.after); characters.Next() {
		return len(characters.Value())
	}
	return 0
}

func (e *editor) wordBefore() int {
	return len(e.before) - len(strings.TrimRightFunc(strings.TrimRightFunc(e.before, unicode.IsSpace), isNotSpace))
}

func (e *editor) wordAfter() int {
	return len(e.after) - len(strings.TrimLeftFunc(strings.TrimLeftFunc(e.after, unicode.IsSpace), isNotSpace))
}

func (e *editor) lineBefore() int { return len(e.before) - strings.LastIndexByte(e.before, '\n') - 1 }

func (e *editor) lineAfter() int {
	line, _, _ := strings.Cut(e.after, "\n")
	return len(line)
}

func isNotSpace(r rune) bool { return !unicode.IsSpace(r) }

// near returns the whole characters around the cursor.
func (e *editor) near() (before, after string) {
	before, after = e.before[max(len(e.before)-nearBytes, 0):], e.after[:min(len(e.after), nearBytes)]
	return strings.ToValidUTF8(before, ""), strings.ToValidUTF8(after, "")
}

// changeLine moves up or down, and reports whether there was a line to go to.
func (e *editor) changeLine(up bool) bool {
	column := utf8.RuneCountInString(e.before[len(e.before)-e.lineBefore():])
	switch {
	case up && e.lineBefore() < len(e.before):
		e.back(e.lineBefore() + 1)
		e.back(e.lineBefore())
	case !up && e.lineAfter() < len(e.after):
		e.forward(e.lineAfter() + 1)
	default:
		return false
	}
	line := []rune(e.after[:e.lineAfter()])
	e.forward(len(string(line[:min(column, len(line))])))
	return true
}

// history is what was sent before, oldest first.
type history struct {
	entries []string
	// back is how far the draft is from the newest, and unsent is the draft at 0.
	back   int
	unsent string
}

// seed adds those of a thread's prompts that were sent some other way.
func (h *history) seed(items []thread.Item) {
	for _, item := range items {
		if item.Kind != thread.KindUserMessage {
			continue
		}
		if typed, _ := follow.Detach(item.Detail); !slices.Contains(h.entries, asMessage(typed)) {
			h.add(asMessage(typed))
		}
	}
}

func (h *history) add(text string) {
	h.entries = append(slices.DeleteFunc(h.entries, func(entry string) bool { return entry == text }), text)
	h.entries = h.entries[max(len(h.entries)-maxHistory, 0):]
	h.back, h.unsent = 0, ""
}

// move goes up by 1 or -1: to another line of the draft or, past its edge, to another entry.
func (h *history) move(draft *editor, up int) {
	back := h.back + up
	if draft.changeLine(up > 0) || back < 0 || back > len(h.entries) {
		return
	}
	if h.back == 0 {
		h.unsent = draft.text()
	}
	if h.back = back; back == 0 {
		draft.set(h.unsent)
	} else {
		draft.set(h.entries[len(h.entries)-back])
	}
}
