package editor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	acp "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The choices on an approval.
const (
	allowOnce   acp.PermissionOptionId = "allow_once"
	allowAlways acp.PermissionOptionId = "allow_always"
	allowEdits  acp.PermissionOptionId = "allow_edits"
	reject      acp.PermissionOptionId = "reject"
)

// choices offers "always" only if there is something to remember, and says what.
func choices(ask *thread.ApprovalAsk) (options []acp.PermissionOption, terms string) {
	options = []acp.PermissionOption{
		{OptionId: allowOnce, Kind: acp.PermissionOptionKindAllowOnce, Name: "Allow"},
		{OptionId: allowAlways, Kind: acp.PermissionOptionKindAllowAlways, Name: "Always allow this tool"},
		{OptionId: reject, Kind: acp.PermissionOptionKindRejectOnce, Name: "Reject"},
	}
	if ask == nil {
		return options, "" // It is one of the editor's own tools.
	}
	if ask.Edits {
		options = slices.Insert(options, 2, acp.PermissionOption{
			OptionId: allowEdits, Kind: acp.PermissionOptionKindAllowAlways, Name: "Allow all edits in the workspace",
		})
	}
	remembered := follow.Remembered(*ask)
	if remembered == nil {
		return slices.Delete(options, 1, 2), ""
	}
	options[1].Name, terms = "Always allow", "Always allow adds this to the thread:"
	for _, line := range remembered {
		terms += "\n" + line.String()
	}
	for _, line := range follow.Needed(*ask) {
		terms = strings.TrimSpace(line.String()) + "\n" + terms
	}
	return options, terms
}

// errDismissed is a request that the editor closed with no answer.
var errDismissed = errors.New("it was dismissed")

// request is something that the turn, or a child of it, waits for.
type request struct {
	thread.InboxEntry
	// call is the tool call that it belongs to in the editor.
	call *call
	// withdraw is set while it is being dealt with here.
	withdraw context.CancelFunc
	// typed says that the next prompt answers it.
	typed bool
}

// raise puts a request to the editor. A child's has no item on this thread, and
// so gets a tool call of its own.
func (s *session) raise(entry thread.InboxEntry, item thread.ItemID) {
	stand := thread.Item{ID: thread.ItemID(entry.ID), Summary: "Ask the user"}
	switch m := &stand.Metadata; entry.Kind {
	case thread.RequestApproval:
		stand.Summary, m.ToolName, m.Input = entry.Description, entry.ToolName, entry.Input
	case thread.RequestUserInput:
		m.ToolName = "request_user_input"
	case thread.RequestToolCall:
		m.ToolName, m.Input = toolName(*entry.ClientCallAsk), entry.Arguments
		stand.Summary = m.ToolName
	}
	r := &request{InboxEntry: entry, call: s.view.call(item)}
	if entry.LimitAsk != nil {
		stand.Summary, _ = follow.Summarize(entry)
		r.call = s.view.startCall(stand)
	}
	if r.call == nil && entry.ThreadID == s.id {
		r.call = s.callFor(stand.Metadata.ToolName, stand.Metadata.Input)
	}
	if r.call == nil {
		stand.Summary = "Child agent: " + stand.Summary
		r.call = s.view.startCall(stand)
	}
	s.requests = append(s.requests, r)
	s.ask(r)
}

// raisePending raises what the thread waits for and the editor lacks. Item is the call that has just asked, if one has.
func (s *session) raisePending(item thread.ItemID) {
	pending := follow.Waiting(s.live.Snapshot)
	for _, c := range s.live.PendingToolCalls {
		// Only the editor that started a turn runs its calls, so none runs twice.
		if _, ours := s.tools.find(c.ClientCallAsk); ours && s.own[s.live.Active().ID] {
			pending = append(pending, thread.InboxEntry{Request: c.Request, ClientCallAsk: &c.ClientCallAsk})
		}
	}
	for _, entry := range pending {
		if follow.Chooses(entry) && !slices.ContainsFunc(s.requests, func(r *request) bool {
			return r.ID == entry.ID
		}) {
			s.raise(entry, item)
		}
	}
}

// callFor finds the call of a request from a snapshot, which does not name it.
func (s *session) callFor(name string, input json.RawMessage) *call {
	for _, c := range s.view.calls {
		taken := slices.ContainsFunc(s.requests, func(r *request) bool { return r.call == c })
		if !taken && c.Metadata.ToolName == name && (input == nil || slices.Equal(c.Metadata.Input, input)) {
			return c
		}
	}
	return nil
}

// ask deals with a request, unless that is under way.
func (s *session) ask(r *request) {
	if r.withdraw != nil || r.typed {
		return
	}
	if r.Kind == thread.RequestUserInput && !s.srv.forms.Load() {
		s.askTyped(r)
		return
	}
	ctx, withdraw := context.WithCancel(s.life)
	r.withdraw = withdraw
	go func() {
		defer withdraw()
		var err error
		switch r.Kind {
		case thread.RequestApproval:
			err = s.askApproval(ctx, r)
		case thread.RequestUserInput:
			err = s.askForm(ctx, r)
		case thread.RequestToolCall:
			err = s.runEditorTool(ctx, r)
		case thread.RequestLimit:
			err = s.askAtLimit(ctx, r)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if err != nil && ctx.Err() == nil && thread.CodeOf(err) != thread.CodeAlreadySettled {
			s.unanswered(r, err)
		}
	}()
}

// unanswered leaves a request pending, since only a person may deny it.
func (s *session) unanswered(r *request, cause error) {
	switch r.Kind {
	case thread.RequestUserInput:
		r.withdraw = nil
		s.askTyped(r)
	case thread.RequestApproval:
		r.withdraw = nil
		if !errors.Is(cause, errDismissed) {
			s.view.notice(fmt.Sprintf("The approval still waits (%v). To answer it, run `holdfast approve %s` or "+
				"`holdfast deny %[2]s`.", cause, r.ID))
		}
	case thread.RequestLimit:
		r.withdraw = nil
		if _, flags := follow.Allowance(r.Raise); !errors.Is(cause, errDismissed) {
			s.view.notice(fmt.Sprintf("%s The turn still waits (%v). To go on, run `holdfast wake %s%s`.",
				r.Detail, cause, r.ThreadID, flags))
		}
	case thread.RequestToolCall:
		s.view.notice(fmt.Sprintf("The result of %s was not delivered: %v", toolName(*r.ClientCallAsk), cause))
	}
}

func (s *session) askApproval(ctx context.Context, r *request) error {
	choice, err := s.askPermission(ctx, r, r.Diff)
	if err != nil {
		return err
	}
	_, err = s.api.Decide(s.life, r.ID, map[acp.PermissionOptionId]thread.ApprovalAnswer{
		allowOnce: follow.AllowOnce, allowAlways: follow.AllowKind, allowEdits: follow.AllowEdits,
		reject: {Decision: thread.Deny},
	}[choice])
	return err
}

func (s *session) askPermission(ctx context.Context, r *request, diff string) (acp.PermissionOptionId, error) {
	content, locations := r.call.change(diff)
	// The summary may be cut, and lacks a warning such as that there is no sandbox.
	if r.ApprovalAsk != nil && r.Description != r.call.Summary {
		content = append(content, codeBlock(r.Description))
	}
	options, terms := choices(r.ApprovalAsk)
	if terms != "" {
		content = append(content, codeBlock(terms))
	}
	return s.offer(ctx, r, options, content, locations)
}

// offer shows a request's call, and returns the option that the person has picked.
func (s *session) offer(ctx context.Context, r *request, options []acp.PermissionOption,
	content []acp.ToolCallContent, locations []acp.ToolCallLocation,
) (acp.PermissionOptionId, error) {
	body := acp.UpdateToolCall("", acp.WithUpdateContent(content), acp.WithUpdateLocations(locations)).ToolCallUpdate
	shown := acp.ToolCallUpdate{
		ToolCallId: r.call.id(), Title: acp.PatchSet(r.call.Summary), Kind: acp.PatchSet(r.call.kind()),
		Status: acp.PatchSet(acp.ToolCallStatusPending), RawInput: acp.PatchSet(r.call.Metadata.Input),
		Content: body.Content, Locations: body.Locations,
	}
	resp, err := s.srv.editor.RequestPermission(ctx, acp.RequestPermissionRequest{
		SessionId: acp.SessionId(s.id), ToolCall: shown, Options: options,
	})
	switch choice := resp.Outcome.Selected; {
	case err != nil:
		return "", err
	case choice == nil:
		return "", errDismissed
	case !slices.ContainsFunc(options, func(o acp.PermissionOption) bool { return o.OptionId == choice.OptionId }):
		return "", fmt.Errorf("the editor chose %.80q, which was not on offer", choice.OptionId)
	default:
		return choice.OptionId, nil
	}
}

// settled takes a request off the screen, wherever it was answered.
func (s *session) settled(id thread.RequestID, granted bool) {
	switch r := s.drop(id); {
	case r == nil:
	case r.call.ID == thread.ItemID(id) && granted: // The call only stood for a limit or a child's request.
		s.view.endCall(r.call, thread.Item{Status: thread.Completed})
	case r.call.ID == thread.ItemID(id):
		s.view.endCall(r.call, thread.Item{Status: thread.Failed})
	case granted && r.Kind == thread.RequestApproval:
		s.send(acp.UpdateToolCall(r.call.id(), acp.WithUpdateStatus(acp.ToolCallStatusInProgress)))
	}
	for _, next := range s.requests {
		if next.Kind == thread.RequestUserInput {
			s.ask(next)
		}
	}
}

func (s *session) drop(id thread.RequestID) *request {
	i := slices.IndexFunc(s.requests, func(r *request) bool { return r.ID == id })
	if i < 0 {
		return nil
	}
	r := s.requests[i]
	if s.requests = slices.Delete(s.requests, i, i+1); r.withdraw != nil {
		r.withdraw()
	}
	return r
}
