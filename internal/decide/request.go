package decide

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

// This file has what clients see of the waits that ask them: approvals, questions and client tool calls.

const maxPendingClientCalls = 128

// Asks reports whether a client is to answer the request. Only then is it in snapshots and the inbox.
func (r *Request) Asks() bool {
	return r.Kind == thread.RequestApproval || r.Kind == thread.RequestUserInput || r.Kind == thread.RequestToolCall
}

func (s *Step) askClient(call *Item, r *Request, wait Wait) (refusal *CallResult) {
	callID, tool := call.Metadata.ToolUseID, wait.Client
	r.ID = ClientRequestID(s.turn.ID, callID)
	switch pending := len(lists.Filter(s.tx.pending(s.turn), func(other *Request) bool {
		return other.Kind == r.Kind
	})); {
	case s.tx.liveRequest(r.ID) != nil:
		return new(Failure(fmt.Sprintf("Refused: a call with the id %q is already pending.", callID)))
	case pending >= maxPendingClientCalls:
		return new(Failure(fmt.Sprintf(
			"Refused: %d client tool calls are pending, which is the limit. Make this call again later.", pending)))
	}
	call.Begun, r.ShowResult = true, tool.ShowResult
	r.ClientCallAsk = &thread.ClientCallAsk{
		CallID: callID, Namespace: tool.Namespace, Tool: tool.Name, Webhook: tool.Webhook,
		Arguments: firstJSON(wait.Arguments, call.Metadata.Input),
	}
	s.tx.emitRequest(r, thread.ToolCallRequested, &thread.ClientCallPayload{ClientCall: r.ClientCall()})
	s.tx.notifyOfCall(r, call)
	return nil
}

// ClientRequestID names the request behind a client tool call, which clients
// address by turn and call id.
func ClientRequestID(turn thread.TurnID, call thread.CallID) thread.RequestID {
	return thread.RequestID("req_" + digest(string(turn), string(call)))
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "/")))
	return hex.EncodeToString(sum[:10])
}

// Approval is a pending approval as clients see it.
func (r *Request) Approval() thread.Approval {
	return thread.Approval{Request: r.Request, ApprovalAsk: *r.ApprovalAsk}
}

// UserInput gives pending questions as clients see them.
func (r *Request) UserInput() thread.UserInput {
	return thread.UserInput{Request: r.Request, UserInputAsk: *r.UserInputAsk}
}

// ClientCall is a pending client tool call as clients see it.
func (r *Request) ClientCall() thread.ClientCall {
	return thread.ClientCall{Request: r.Request, ClientCallAsk: *r.ClientCallAsk}
}

// AlreadySettled is the error for an answer that came second.
func (r *Request) AlreadySettled() error {
	message := fmt.Sprintf("request %s is already settled", r.ID)
	if r.Decision != "" {
		message += fmt.Sprintf(": the decision was %q", r.Decision)
	}
	return &thread.Error{Code: thread.CodeAlreadySettled, Message: message, Decision: r.Decision}
}

func (tx *Tx) liveRequest(id thread.RequestID) *Request {
	return lists.Find(tx.tree.Requests, func(r *Request) bool { return r.ID == id })
}

// emitRequest logs an event about a request, on the root too if a child asks.
// There it belongs to the root's turn, and the payload names the child.
func (tx *Tx) emitRequest(r *Request, name thread.EventName, payload thread.Payload) {
	turn := tx.liveTurn(r.TurnID)
	call := tx.openItem(turn, r.Call)
	if tx.emit(turn.ThreadID, turn, call, name, payload); call != nil {
		tx.changes.Events[len(tx.changes.Events)-1].Edited = r.ApprovalAsk != nil &&
			!bytes.Equal(r.Input, call.Metadata.Input) ||
			r.ClientCallAsk != nil && !bytes.Equal(r.Arguments, call.Metadata.Input)
	}
	if root := tx.rootTurn(turn); root != turn {
		tx.emit(root.ThreadID, root, nil, name, payload)
	}
}

// receipt says how a request ended, in the terms that all kinds share.
type receipt struct {
	thread.Closure
	remember bool
	success  *bool
	message  string
}

// emitReceipt logs the one event that takes a request out of the snapshot.
func (tx *Tx) emitReceipt(r *Request, end receipt) {
	r.Closure = end.Closure
	switch r.Kind {
	case thread.RequestApproval:
		payload := &thread.DecisionPayload{
			ApprovalID: r.ID, ThreadID: r.ThreadID, Decision: r.Decision, Remember: end.remember, Closure: end.Closure,
		}
		if tx.auditDecision(r, end); end.Timeout {
			tx.emitRequest(r, thread.ApprovalTimeout, payload)
		}
		tx.emitRequest(r, thread.ApprovalDecided, payload)
	case thread.RequestUserInput:
		name := thread.UserInputAnswered
		if end.Terminal {
			name = thread.UserInputCanceled
		}
		tx.emitRequest(r, name,
			&thread.UserInputEndPayload{ID: r.ID, InputID: r.ID, ThreadID: r.ThreadID, Closure: end.Closure})
	case thread.RequestToolCall:
		name, status := thread.ToolCallResolved, thread.CallResolved
		if end.Terminal {
			name, status = thread.ToolCallCanceled, thread.CallCanceled
		} else if end.Timeout {
			name, status = thread.ToolCallTimeout, thread.CallTimeout
		}
		tx.emitRequest(r, name, &thread.ClientCallEndPayload{
			ID: r.ID, ThreadID: r.ThreadID, TurnID: r.TurnID, CallID: r.CallID, Status: status,
			Success: end.success, ResultAccepted: status == thread.CallResolved, Closure: end.Closure,
		})
	}
}

const (
	maxQuestions = 16
	maxOptions   = 32
)

// normalizeQuestions checks the questions that a model wants to ask. Its errors go
// back to the model.
func normalizeQuestions(asked thread.Form) (thread.Form, error) {
	if n := len(asked.Questions); n == 0 || n > maxQuestions {
		return asked, fmt.Errorf("questions must have 1 to %d entries", maxQuestions)
	}
	questions := slices.Clone(asked.Questions)
	seen := map[string]bool{}
	for i := range questions {
		q := &questions[i]
		q.ID = cmp.Or(q.ID, fmt.Sprintf("q%d", i+1))
		switch {
		case seen[q.ID]:
			return asked, fmt.Errorf("two questions have the id %q", q.ID)
		case blank(q.Question):
			return asked, fmt.Errorf("question %q has no text", q.ID)
		case len(q.Options) > maxOptions:
			return asked, fmt.Errorf("question %q has more than %d options", q.ID, maxOptions)
		case slices.ContainsFunc(q.Options, func(o thread.Option) bool { return blank(o.Label) }):
			return asked, fmt.Errorf("question %q has an option with no label", q.ID)
		case len(q.Options) == 0:
			// Otherwise nobody could answer it.
			q.Options, q.AllowFreeText = []thread.Option{}, true
		}
		seen[q.ID] = true
	}
	return thread.Form{Questions: questions}, nil
}

// readAnswers checks answers against their questions and words them for the model.
func readAnswers(asked thread.Form, answers []thread.Answer) (string, error) {
	if len(answers) == 0 {
		return "", invalid("answers must not be empty")
	}
	given := map[string][]string{}
	for _, answer := range answers {
		i := slices.IndexFunc(asked.Questions, func(q thread.Question) bool { return q.ID == answer.ID })
		if i < 0 {
			return "", invalid("there is no question with the id %.80q", answer.ID)
		}
		choice, err := readChoice(asked.Questions[i], answer)
		if err != nil {
			return "", err
		}
		if len(given[answer.ID]) > 0 && !asked.Questions[i].MultiSelect {
			return "", invalid("question %q takes one answer", answer.ID)
		}
		given[answer.ID] = append(given[answer.ID], choice)
	}
	var out strings.Builder
	out.WriteString("The user answered:")
	for _, q := range asked.Questions {
		fmt.Fprintf(&out, "\n- %s: %s", q.ID, cmp.Or(strings.Join(given[q.ID], "; "), "(left unanswered)"))
	}
	return out.String(), nil
}

func readChoice(q thread.Question, answer thread.Answer) (string, error) {
	labels := make([]string, len(q.Options))
	for i, option := range q.Options {
		labels[i] = option.Label
	}
	// Whatever the model offered, none of it may be what the person wants.
	ownWords := !blank(answer.Value) && (blank(answer.Label) || strings.EqualFold(answer.Label, "Other"))
	switch {
	case !q.AllowFreeText && !ownWords && !slices.Contains(labels, answer.Label):
		return "", invalid(`question %q has no such option: choose from %q, or give "Other" with a value`, q.ID, labels)
	case blank(answer.Label) && blank(answer.Value):
		return "", invalid("the answer to question %q is empty", q.ID)
	case blank(answer.Label) || blank(answer.Value) || answer.Value == answer.Label:
		return cmp.Or(strings.TrimSpace(answer.Label), answer.Value), nil
	}
	return answer.Label + ": " + answer.Value, nil
}
