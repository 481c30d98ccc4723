package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/thread"
)

const maxCalls = 1024

// callMerger assembles tool calls from their deltas. Servers interleave calls,
// omit or reuse the index, change the id and repeat the name, so no one of
// those identifies a call.
type callMerger struct {
	all []*partialCall
}

type partialCall struct {
	index     *int
	id, name  string
	arguments []byte
	parts     fragments
	extra     json.RawMessage
}

func (m *callMerger) add(d *callDelta) {
	if len(m.all) > maxCalls {
		return
	}
	call := m.find(d)
	if call != nil && call.isRepeatedBy(d) {
		return
	}
	if call == nil || call.isFollowedBy(d) {
		call = &partialCall{index: d.Index}
		m.all = append(m.all, call)
	}
	call.id = cmp.Or(call.id, d.ID)
	if d.Function.Name != call.name && len(call.name) <= 2*maxNameBytes {
		call.name += d.Function.Name
	}
	call.arguments = append(call.arguments, d.arguments(&call.parts)...)
	if present(d.Extra) {
		call.extra = d.Extra
	}
}

func (d *callDelta) arguments(parts *fragments) string {
	raw := d.Function.Arguments
	if len(raw) == 0 || raw[0] == '"' || string(raw) == "null" {
		return parts.next(raw)
	}
	return string(raw)
}

// find returns the call that a delta would continue, if there is one.
func (m *callMerger) find(d *callDelta) *partialCall {
	var latest *partialCall
	for _, call := range slices.Backward(m.all) {
		if d.Index != nil && (call.index == nil || *call.index != *d.Index) {
			continue
		}
		if d.ID == "" || d.ID == call.id {
			return call
		}
		latest = cmp.Or(latest, call)
	}
	if latest != nil || len(m.all) == 0 {
		return latest
	}
	// The index is new, but bare arguments can only belong to an open call.
	if last := m.all[len(m.all)-1]; d.ID == "" && d.Function.Name == "" && !last.complete() {
		return last
	}
	return nil
}

// isFollowedBy reports whether the delta starts the next call.
func (c *partialCall) isFollowedBy(d *callDelta) bool {
	if d.Function.Name == "" || c.name == "" {
		return false
	}
	if d.ID != "" && c.id != "" && d.ID != c.id {
		return true
	}
	brings := d.Function.Name != c.name || strings.TrimSpace(d.arguments(new(fragments))) != ""
	return brings && c.complete()
}

// isRepeatedBy spots a server that sums up a finished call, which must not
// make it run twice.
func (c *partialCall) isRepeatedBy(d *callDelta) bool {
	return d.ID != "" && d.ID == c.id && d.Function.Name == c.name &&
		d.arguments(new(fragments)) == string(c.arguments) && c.complete()
}

func (c *partialCall) complete() bool {
	return bytes.HasSuffix(bytes.TrimSpace(c.arguments), []byte("}")) && json.Valid(c.arguments)
}

// finished leaves out what never got a name.
func (m *callMerger) finished(stop model.Stop, tools *toolset, usedIDs idSet) []model.Call {
	var calls []model.Call
	taken := idSet{}
	for _, partial := range m.all {
		if partial.name == "" {
			continue
		}
		call := model.Call{ID: thread.CallID(usedIDs.freshID(partial.id, taken)), Name: tools.ownName(partial.name)}
		call.Input, call.Fault = partial.input(stop)
		if extra, _ := model.CleanInput(partial.extra); present(extra) {
			call.Opaque = extra
		}
		calls = append(calls, call)
	}
	return calls
}

func (c *partialCall) input(stop model.Stop) (input json.RawMessage, fault string) {
	input, err := model.CleanInput(c.arguments)
	switch {
	case stop == model.StopRefused:
		fault = "The call did not run: the model service stopped this reply."
	case stop == model.StopTruncated && !c.complete():
		fault = "The call did not run: the reply reached its output limit before the arguments ended. Do the work in smaller calls."
	case err != nil:
		fault = "The call did not run: its arguments are " + err.Error() + ". Call it again with one JSON object."
	default:
		return input, ""
	}
	return json.RawMessage("{}"), fault
}
