package acp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// These bound what one turn may cost in memory and on disk.
const (
	maxLoggedBytes = 256 << 20
	maxOpenCalls   = 256
	// itemBytes is about what an item costs beyond its text.
	itemBytes = 1 << 10
)

// notification is the parameters of a session update.
type notification struct {
	SessionID string `json:"sessionId"`
	Update    update `json:"update"`
}

// update holds the fields that matter of every kind of session update. One flat
// type decodes in a single pass, and keeps what it can of an update that is in
// part unknown.
type update struct {
	Type      string `json:"sessionUpdate"`
	MessageID string `json:"messageId"`
	// Content is one block for a chunk, and a list for a tool call.
	Content json.RawMessage `json:"content"`
	report
	Entries []struct {
		Content string              `json:"content"`
		Status  sdk.PlanEntryStatus `json:"status"`
	} `json:"entries"`
	// Used and Size describe the model's context, in tokens.
	Used int64 `json:"used"`
	Size int64 `json:"size"`

	Mode     string          `json:"currentModeId"`
	Settings json.RawMessage `json:"configOptions"`
	Meta     meta            `json:"_meta"`
}

// meta is what agents add to the protocol.
type meta struct {
	// Output and OutputDelta each add to a command's output.
	Output      struct{ Data string } `json:"terminal_output"`
	OutputDelta struct{ Data string } `json:"terminal_output_delta"`
	Exit        struct {
		Code *int `json:"exit_code"`
	} `json:"terminal_exit"`
	// Codex gives an error as a message, and then ends its turn as usual. Only this tells.
	Codex struct{ ThreadStatus struct{ Type string } } `json:"codex"`
}

// block is a content block of any type.
type block struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	URI      string `json:"uri"`
	Resource *block `json:"resource"`
}

func (b block) String() string {
	switch {
	case b.Resource != nil:
		return b.Resource.String()
	case b.Type == "text" || b.Type == "":
		return cmp.Or(b.Text, b.URI)
	}
	return "[" + cmp.Or(b.URI, b.Type) + "]"
}

func (r *run) update(params json.RawMessage) {
	n := rawjson.As[notification](params)
	if n.SessionID != r.agent.session.ID {
		return
	}
	switch u := &n.Update; u.Type {
	case "agent_message_chunk":
		r.say(thread.KindAgentMessage, u.MessageID, rawjson.As[block](u.Content).String())
	case "agent_thought_chunk":
		r.say(thread.KindAgentReasoning, u.MessageID, rawjson.As[block](u.Content).String())
	case "tool_call", "tool_call_update":
		r.reportCall(u)
	case "plan":
		r.showPlan(u)
	case "current_mode_update", "config_option_update":
		r.agent.modes.hear(u)
	case "session_info_update":
		if status := u.Meta.Codex.ThreadStatus.Type; status == "systemError" || status == "active" {
			r.faltered = status == "systemError"
		}
	case "usage_update":
		used, window := u.Used, u.Size
		r.turn.Later(0, func(step *decide.Step) { step.ReportContext(used, window) })
	}
}

// stream is the message or reasoning that is under way.
type stream struct {
	kind thread.ItemKind
	id   string
	said strings.Builder
}

func (r *run) say(kind thread.ItemKind, id, chunk string) {
	s := &r.stream
	if chunk == "" {
		return
	}
	r.heard()
	if kind != s.kind || id != s.id && id != "" && s.id != "" {
		r.endStream()
	}
	if s.kind, s.id, r.denied = kind, id, false; kind == thread.KindAgentMessage {
		s.said.WriteString(chunk)
	}
	r.logged += len(chunk)
	r.turn.Say(kind, chunk)
}

func (r *run) endStream() {
	if said := r.stream.said.String(); r.stream.kind != "" {
		r.stream, r.logged = stream{}, r.logged+itemBytes
		r.turn.Later(0, func(step *decide.Step) { step.EndMessage(said) })
	}
}

// log queues a command that adds so many bytes to the log.
func (r *run) log(size int, command agent.Command) {
	r.logged += size
	r.turn.Later(size, command)
}

// showPlan logs each new state of the agent's plan as a checklist.
func (r *run) showPlan(u *update) {
	marks := map[sdk.PlanEntryStatus]string{sdk.PlanEntryStatusInProgress: ">", sdk.PlanEntryStatusCompleted: "x"}
	var plan strings.Builder
	var list []thread.Todo
	for _, entry := range u.Entries {
		if fmt.Fprintf(&plan, "\n[%s] %s", cmp.Or(marks[entry.Status], " "), entry.Content); marks[entry.Status] == "" {
			entry.Status = sdk.PlanEntryStatusPending
		}
		if plan.Len() <= maxOutputBytes {
			list = append(list, thread.Todo{Text: entry.Content, Status: thread.TodoStatus(entry.Status)})
		}
	}
	if plan.Len() > 0 && plan.String() != r.plan {
		r.plan = plan.String()
		r.notify("Plan:"+r.plan, list...)
	}
}

func (r *run) notify(notice string, todos ...thread.Todo) {
	r.endStream()
	notice, r.logged = text.Clip(notice, maxOutputBytes), r.logged+itemBytes
	r.log(len(notice), func(step *decide.Step) { step.NotifyTodos(notice, todos) })
}

func (r *run) checkLimits() error {
	switch {
	case r.logged > maxLoggedBytes:
		return faultf("reported more than %d MiB in one turn", maxLoggedBytes>>20)
	case len(r.calls) > maxOpenCalls:
		return faultf("has more than %d tool calls open", maxOpenCalls)
	}
	return nil
}
