package service

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// decide prepares the answer to an approval, if it is the caller's to give.
func (s *Service) decide(tx *decide.Tx, who Caller, id thread.RequestID, given thread.ApprovalAnswer,
) (thread.OperationID, error) {
	request, client, err := tx.Asked(id, thread.RequestApproval)
	if string(given.Input) == "null" {
		given.Input = nil
	}
	if err == nil {
		err = s.vetDecision(tx, who, request.Request, client, given)
	}
	if err == nil && given.Input != nil {
		given.Input, err = s.readEdit(client, given.Input)
	}
	if err != nil {
		return "", err
	}
	return tx.Decide(id, given)
}

// vetDecision leaves an approval to the staff, unless it is of what runs in the owner's own browser or the profile
// says otherwise. Only the operator can have an answer remembered, since that changes the thread's authority.
func (s *Service) vetDecision(tx *decide.Tx, who Caller, asked thread.Request, client thread.ClientTool,
	given thread.ApprovalAnswer,
) error {
	switch {
	case who.Role != Operator && given.Remember:
		return forbidden("only the operator can have an approval remembered: leave remember out")
	case !who.bounded() || asked.FromOwner || asked.InBrowser:
		return nil
	case client.NeedsApproval:
		return forbidden("this approval is for the staff to answer: %s is the back end's, and has needs_approval",
			client.ModelName())
	}
	profile, err := s.profile(who, tx.Root().ProfileName(who.Profile))
	switch {
	case err != nil:
		return err
	case !profile.SelfApprove:
		return forbidden("this approval is for the staff to answer: the profile %q does not have self_approve",
			profile.Name)
	case client.Name != "" && given.Input != nil:
		return forbidden("an owner's token cannot edit a call of the back end's tool: leave input out")
	}
	return nil
}

// readEdit refuses an input that is sure to fail, so that its approval stays open for a better one.
func (s *Service) readEdit(client thread.ClientTool, input json.RawMessage) (json.RawMessage, error) {
	if !bytes.Equal(text.Redacted(s.worker.Secrets, input), input) {
		return nil, invalid("input holds one of the runtime's own keys or tokens")
	}
	if client.Name == "" {
		return input, nil
	}
	return s.worker.Engine.ReadArguments(client, input)
}

// resolve prepares a client tool's result, if it is the caller's to give.
func (who Caller) resolve(tx *decide.Tx, id thread.RequestID, given thread.ClientResult) (thread.OperationID, error) {
	request, _, err := tx.Asked(id, thread.RequestToolCall)
	if err != nil {
		return "", err
	}
	if who.Role != Operator && !request.FromOwner && !request.InBrowser {
		return "", forbidden("%s is the back end's tool, so an owner's token cannot give its result: "+
			"it does not have in_browser", request.Tool)
	}
	return tx.ResolveClientCall(id, given)
}

// CallResult returns what the model got from a call. That is in no item unless the tool shows its results.
func (s *Service) CallResult(ctx context.Context, who Caller, id thread.ID, turn thread.TurnID, call thread.CallID,
) (thread.ClientResult, error) {
	return serve(ctx, s, who, toAdminister, id, func() (thread.ClientResult, error) {
		got, err := s.store.Result(ctx, id, turn, call)
		content := []thread.Content{{Type: thread.InputText, Text: got.Text}}
		for _, image := range got.Images {
			content = append(content, thread.Content{Type: thread.InputImage, ImageURL: image})
		}
		return thread.ClientResult{Success: !got.IsError, Content: content}, err
	})
}
