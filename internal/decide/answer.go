package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// answerable returns a request that can still be answered.
func (tx *Tx) answerable(id thread.RequestID, kind thread.RequestKind) (*Request, error) {
	r := tx.liveRequest(id)
	switch {
	case r == nil || r.Kind != kind:
		return nil, ErrNotLive
	case r.Status != RequestPending:
		return nil, r.AlreadySettled()
	}
	return r, nil
}

// prepareAnswer is the one way that a request gets an answer: it claims the
// request, logs its receipt and prepares the operation that delivers it.
func (tx *Tx) prepareAnswer(r *Request, result *CallResult, end receipt) thread.OperationID {
	r.Status, r.Result = RequestClaimed, result
	tx.saveRequest(r)
	tx.emitReceipt(r, end)
	return tx.prepare(thread.OperationAnswer, tx.liveTurn(r.TurnID), r.ID).ID
}

// Decide prepares a person's answer to an approval.
func (tx *Tx) Decide(id thread.RequestID, answer thread.ApprovalAnswer) (thread.OperationID, error) {
	if err := CheckDecision(answer); err != nil {
		return "", err
	}
	r, err := tx.answerable(id, thread.RequestApproval)
	if err != nil {
		return "", err
	}
	if err := tx.noteEdit(r, answer.Input); err != nil {
		return "", err
	}
	r.Decision = answer.Decision
	if answer.Decision == thread.Deny {
		end := receipt{message: answer.Message}
		if tx.liveTurn(r.TurnID).attached() && !blank(answer.Message) {
			r.FollowUp, answer.Message = answer.Message, ""
		}
		return tx.prepareAnswer(r, tx.denial(answer.Message), end), nil
	}
	grant, remember := tx.grant(r, answer)
	tx.noteRemark(r, answer.Message)
	op := tx.prepareAnswer(r, nil, receipt{remember: remember, message: answer.Message})
	if remember {
		tx.changeSettings(tx.root(), grant, thread.CauseRemembered)
		tx.applyToTurns(grant)
	}
	return op, nil
}

// CheckDecision refuses an answer that fits no approval.
func CheckDecision(answer thread.ApprovalAnswer) error {
	if answer.Decision != thread.Allow && answer.Decision != thread.Deny {
		return invalid(`decision %.80q is not "allow" or "deny"`, answer.Decision)
	}
	if !slices.Contains([]thread.Scope{"", thread.ScopeThread, thread.ScopeCall, thread.ScopeEdits}, answer.Scope) {
		return invalid(`scope %.80q is not "thread" or "call" or "edits"`, answer.Scope)
	}
	return cmp.Or(checkEdit(answer), setting.CheckSize("message", len(answer.Message), thread.MaxPromptBytes))
}

// denial does not lay the staff's answer to a customer.
func (tx *Tx) denial(message string) *CallResult {
	who := "The user"
	if tx.root().Owner != "" {
		who = "The approver"
	}
	result := Failure(who + " denied this call.")
	result.Note = " It did not run. Do not try to reach the same effect another way."
	if !blank(message) {
		result.Note, result.Lasting = " It did not run. "+who+" says: "+message, true
	}
	return &result
}

// grant is the change to the root thread that remembers an allow.
func (tx *Tx) grant(r *Request, answer thread.ApprovalAnswer) (patch thread.Patch, ok bool) {
	root, rules, needs := tx.root(), r.Rules, r.Needs
	switch answer.Scope {
	case thread.ScopeCall:
	case thread.ScopeEdits:
		rules, needs = []thread.Rule{policy.AllEdits}, thread.Needs{}
	default:
		patch.Posture = new(thread.FullAccess)
		return patch, answer.Remember
	}
	patch.Rules, patch.Granted = slices.Clone(root.Rules), new(root.Granted.With(needs))
	for _, rule := range rules {
		if !slices.Contains(patch.Rules, rule) {
			patch.Rules = append(patch.Rules, rule)
		}
	}
	offered := len(rules) > 0 || !needs.IsZero()
	_, overLimit := setting.Clean(patch)
	return patch, answer.Remember && offered && overLimit == nil
}

// AnswerQuestions prepares a person's answers to questions. Only the model sees them.
func (tx *Tx) AnswerQuestions(id thread.RequestID, answer thread.FormAnswer) (thread.OperationID, error) {
	r, err := tx.answerable(id, thread.RequestUserInput)
	if err != nil {
		return "", err
	}
	answers, err := readAnswers(r.Form, answer.Answers)
	if err != nil {
		return "", err
	}
	result := CallResult{Output: "The user answered.", Note: answers, Private: true, Lasting: true}
	return tx.prepareAnswer(r, &result, receipt{}), nil
}

// ResolveClientCall prepares a client tool's result. Only the model sees it, unless the tool shows its results.
func (tx *Tx) ResolveClientCall(id thread.RequestID, answer thread.ClientResult) (thread.OperationID, error) {
	r, err := tx.answerable(id, thread.RequestToolCall)
	if err != nil {
		return "", err
	}
	result, err := readClientResult(answer)
	if err != nil {
		return "", err
	}
	if r.ShowResult {
		result.Output, result.Note, result.Private = result.Note, "", false
	}
	return tx.prepareAnswer(r, &result, receipt{success: &answer.Success}), nil
}

func readClientResult(answer thread.ClientResult) (CallResult, error) {
	result := CallResult{Output: "The client returned a result.", Private: true}
	if !answer.Success {
		result.Output, result.Outcome.IsError = "The client reported a failure.", true
	}
	var texts []string
	for i, part := range answer.Content {
		switch {
		case part.Type == thread.InputText:
			texts = append(texts, part.Text)
		case part.Type != thread.InputImage:
			return result, invalid(`content[%d].type %.80q is not "input_text" or "input_image"`, i, part.Type)
		case !isImageURL(part.ImageURL):
			return result, invalid("content[%d].image_url must be an http(s) URL or a base64 data:image/ URL", i)
		default:
			result.Images = append(result.Images, part.ImageURL)
		}
	}
	if result.Note = strings.Join(texts, "\n"); blank(result.Note) {
		result.Note = result.Output
	} else if !answer.Success {
		result.Note = "The tool failed: " + result.Note
	}
	return result, nil
}

func isImageURL(url string) bool {
	return strings.HasPrefix(url, "https://") || strings.HasPrefix(url, "http://") ||
		strings.HasPrefix(url, "data:image/") && strings.Contains(url, ";base64,")
}

// timeOut prepares the answer to an approval or a client tool call whose deadline has come.
func (tx *Tx) timeOut(r *Request) thread.OperationID {
	waited, why := r.Deadline.Sub(r.CreatedAt), "The client gave no result within %s, so the outcome is unknown."
	if r.Kind == thread.RequestApproval {
		r.Decision, why = thread.Deny, "Nobody approved this call within %s, so it was denied and did not run."
	}
	closure := thread.Closure{Timeout: true, TimeoutSecs: int64((waited + time.Second - 1) / time.Second)}
	return tx.prepareAnswer(r, new(Failure(fmt.Sprintf(why, waited))), receipt{Closure: closure})
}

// deliverAnswer hands a claimed request's answer to the call that waits for it.
func (tx *Tx) deliverAnswer(op *Operation) thread.OperationResult {
	if r := tx.liveRequest(op.RequestID); tx.liveTurn(op.TurnID).Stop != "" {
		tx.settleRequest(r)
	} else if tx.wake(r) {
		return thread.ResultApplied
	}
	return thread.ResultSuperseded
}

// deliverAnswers empties the ledger of a turn's answers. If it is ending, they are superseded.
func (tx *Tx) deliverAnswers(turn *Turn) {
	isAnswer := func(op *Operation) bool { return op.TurnID == turn.ID && op.Kind == thread.OperationAnswer }
	for _, op := range lists.Filter(tx.tree.Operations, isAnswer) {
		if turn.Stop == "" {
			op.Attempt++
		}
		tx.complete(op)
	}
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }

// Address is how a caller names the request that it answers.
type Address struct {
	Kind thread.RequestKind
	ID   thread.RequestID
	// Name is the id that the caller gave.
	Name string
	// Thread, if the caller gave one, must be the one that asks or its root.
	Thread thread.ID
}

var requestNames = map[thread.RequestKind]struct{ noun, wants string }{
	thread.RequestApproval:  {"approval", "an approval, to be allowed or denied"},
	thread.RequestUserInput: {"user input request", "a question, to be answered"},
	thread.RequestToolCall:  {"tool call", "a client tool call, which waits for its result"},
}

// Check says why the request with this id, which may be nil, cannot be answered.
func (to Address) Check(r *Request) error {
	missing := NotFound(requestNames[to.Kind].noun, to.Name)
	switch {
	case r == nil, !r.InInbox(), to.Thread != "" && to.Thread != r.ThreadID && to.Thread != r.RootThreadID:
		return missing
	case !r.Asks():
		return thread.Errorf(thread.CodeNotFound, "%v: that id is a limit, so wake or stop turn %s", missing, r.TurnID)
	case r.Kind != to.Kind:
		return thread.Errorf(thread.CodeNotFound, "%v: that id is %s", missing, requestNames[r.Kind].wants)
	case r.Status != RequestPending:
		return r.AlreadySettled()
	}
	return nil
}
