package chat

import (
	"cmp"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/transcript"
)

// The append functions in this file write one message and a comma.

// unsignedCall is Gemini's mark for a call that it did not make itself.
const unsignedCall = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

type assistantMessage struct {
	text      string
	reasoning string
	source    reasoningSource
	calls     []sentCall
}

type sentCall struct {
	id, name  string
	arguments json.RawMessage
	extra     json.RawMessage
}

func (m *assistantMessage) addText(text string) {
	if m.text != "" {
		m.text += "\n\n"
	}
	m.text += text
}

func (m *assistantMessage) addReasoning(block transcript.Block) {
	m.reasoning += block.Text
	if len(block.Opaque) > 0 && json.Unmarshal(block.Opaque, &m.source) != nil {
		m.source = reasoningSource{Field: fieldContent}
	}
}

func (m *assistantMessage) addCall(block transcript.Block, wireID string, own bool) {
	// Arguments that do not parse would fail every later request: send {}.
	arguments, _ := model.CleanInput(block.Input)
	call := sentCall{id: wireID, name: wireName(block.Name), arguments: arguments}
	if extra, _ := model.CleanInput(block.Opaque); own && string(extra) != "{}" {
		call.extra = extra
	}
	m.calls = append(m.calls, call)
}

func (m *assistantMessage) appendTo(out []byte, quirks Quirks) []byte {
	out = appendString(append(out, `{"role":"assistant","content":`...), m.text)
	out = m.appendReasoning(out, quirks.Reasoning)
	if len(m.calls) == 0 {
		return append(out, "},"...)
	}
	out = append(out, `,"tool_calls":[`...)
	for i, call := range m.calls {
		out = appendString(append(out, `{"id":`...), call.id)
		out = appendString(append(out, `,"type":"function","function":{"name":`...), call.name)
		out = append(appendString(append(out, `,"arguments":`...), string(call.arguments)), '}')
		if call.extra == nil && i == 0 && quirks.SignedCalls {
			call.extra = json.RawMessage(unsignedCall)
		}
		if call.extra != nil {
			out = append(append(out, `,"extra_content":`...), call.extra...)
		}
		out = append(out, "},"...)
	}
	return append(closeList(out), "},"...)
}

func (m *assistantMessage) appendReasoning(out []byte, replay Replay) []byte {
	switch {
	case replay == ReplayNone:
		return out
	case replay == ReplayRequired:
		return appendString(append(out, `,"reasoning_content":`...), cmp.Or(m.reasoning, fillerReasoning))
	case len(m.source.Details) > 0:
		return append(append(out, `,"reasoning_details":`...), encoded(m.source.Details)...)
	case m.reasoning == "":
		return out
	case m.source.Field == fieldReasoningContent:
		return appendString(append(out, `,"reasoning_content":`...), m.reasoning)
	case m.source.Field == fieldReasoning && replay == ReplayAll:
		return appendString(append(out, `,"reasoning":`...), m.reasoning)
	}
	return out
}

func appendTextMessage(out []byte, role, text string) []byte {
	out = appendString(append(out, `{"role":`...), role)
	return append(appendString(append(out, `,"content":`...), text), "},"...)
}

func appendToolMessage(out []byte, callID, text string) []byte {
	out = appendString(append(out, `{"role":"tool","tool_call_id":`...), callID)
	return append(appendString(append(out, `,"content":`...), text), "},"...)
}

// appendUserMessage uses a list of parts only for images: every server takes a
// string.
func appendUserMessage(out []byte, parts []part) []byte {
	out = append(out, `{"role":"user","content":`...)
	if !slices.ContainsFunc(parts, func(p part) bool { return p.image != "" }) {
		out = appendEscaped(append(out, '"'), parts[0].text)
		for _, p := range parts[1:] {
			out = appendEscaped(append(out, `\n\n`...), p.text)
		}
		return append(out, `"},`...)
	}
	out = append(out, '[')
	for _, p := range parts {
		if p.image == "" {
			out = append(appendString(append(out, `{"type":"text","text":`...), p.text), "},"...)
		} else {
			out = append(appendString(append(out, `{"type":"image_url","image_url":{"url":`...), p.image), "}},"...)
		}
	}
	return append(closeList(out), "},"...)
}

// closeList turns the comma after a list's last element into its bracket.
func closeList(out []byte) []byte { return append(out[:len(out)-1], ']') }

func appendString(out []byte, text string) []byte {
	return append(appendEscaped(append(out, '"'), text), '"')
}

// appendEscaped writes the inside of a JSON string. Unlike encoding/json it
// appends in place and leaves the <, > and & of source code as they are.
func appendEscaped(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	start := 0
	for i, r := range text {
		if r >= ' ' && r != '"' && r != '\\' && r != utf8.RuneError {
			continue
		}
		out = append(out, text[start:i]...)
		_, width := utf8.DecodeRuneInString(text[i:])
		start = i + width
		switch r {
		case '"', '\\':
			out = append(out, '\\', byte(r))
		case '\n':
			out = append(out, `\n`...)
		case '\t':
			out = append(out, `\t`...)
		case utf8.RuneError:
			out = utf8.AppendRune(out, r)
		default:
			out = append(out, '\\', 'u', '0', '0', hex[r>>4], hex[r&0xf])
		}
	}
	return append(out, text[start:]...)
}
