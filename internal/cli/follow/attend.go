package follow

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/cli/console"
	"github.com/holdfast-runtime/holdfast/thread"
)

// prompt is a request that is being put to the person.
type prompt struct {
	cancel func()
	// reply gets one value, and is then closed.
	reply chan reply
}

// reply is the person's answer to an approval or to a form.
type reply struct {
	approval thread.ApprovalAnswer
	form     thread.FormAnswer
	err      error
}

// replies never delivers if no prompt is open.
func (p *prompt) replies() <-chan reply {
	if p == nil {
		return nil
	}
	return p.reply
}

// attend opens a prompt if a request needs one. With nobody to ask, it returns
// the requests instead.
func (f *Follower) attend(ctx context.Context) ([]thread.InboxEntry, error) {
	if f.prompt != nil || f.stopping || f.cursor < f.History {
		return nil, nil
	}
	if len(f.pending) == 0 {
		f.catchingUp = false
		return nil, nil
	}
	if f.Park || !f.Console.CanAsk() {
		return f.stillWaiting(ctx)
	}
	entry := f.pending[0]
	f.Console.Note(f.view.request(entry)...)
	ctx, cancel := context.WithCancel(ctx)
	replies := make(chan reply, 1)
	f.prompt = &prompt{cancel, replies}
	go func() {
		defer close(replies)
		var r reply
		if entry.ApprovalAsk != nil {
			r.approval, r.err = askApproval(ctx, f.Console)
		} else {
			r.form, r.err = AskForm(ctx, f.Console, entry.Form)
		}
		replies <- r
	}()
	return nil, nil
}

// stillWaiting first catches up with the daemon, which may know of more requests
// than have arrived here, or of their answers.
func (f *Follower) stillWaiting(ctx context.Context) ([]thread.InboxEntry, error) {
	if f.catchingUp {
		f.catchingUp = false
		return f.pending, nil
	}
	snapshot, err := f.Client.Snapshot(ctx, f.Thread, 1)
	if err != nil {
		return nil, err
	}
	if snapshot.LatestSeq > f.cursor {
		f.History, f.catchingUp = snapshot.LatestSeq, true
		return nil, nil
	}
	return f.pending, nil
}

// closePrompt returns once nothing reads the keyboard.
func (f *Follower) closePrompt() {
	if f.prompt == nil {
		return
	}
	f.prompt.cancel()
	<-f.prompt.reply
	f.prompt = nil
	f.showHeld()
}

// deliver sends the answer to the oldest request.
func (f *Follower) deliver(ctx context.Context, r reply) (err error) {
	f.closePrompt()
	if r.err != nil {
		return r.err
	}
	entry := f.pending[0]
	f.pending = f.pending[1:]
	if entry.ApprovalAsk != nil {
		if _, err = f.Client.Decide(ctx, entry.ID, r.approval); err == nil && r.approval.Remember {
			f.remembering[entry.ID] = true
		}
	} else {
		_, err = f.Client.Answer(ctx, entry.ThreadID, entry.ID, r.form)
	}
	if thread.CodeOf(err) == thread.CodeAlreadySettled {
		f.Console.Note(console.Yellow.Line("  Your answer came too late: %v.", err))
		return nil
	}
	return err
}
