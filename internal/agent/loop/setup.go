package loop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/setup"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// instructionsKey and a file's name head it in the prompt. With its path they are its memo's key.
	instructionsKey = "Instructions in "
	// A list of skills or agents takes 2% of the window, or of one of assumedWindow tokens.
	listShare, assumedWindow = 50, 100_000
	maxListBytes             = 32 << 10
	maxTroubles              = 8
)

// findSetup reads the workspace's set-up, once for each run and again after a summary.
func (r *run) findSetup(view *decide.View) {
	if r.workspace != "" {
		r.setup, r.setupFacts = r.cfg.Setup(view, r.scope(view), r.project.Links), nil
	}
}

func (r *run) instructionRoom() int { return min(r.room()/4, setup.MaxInstructionBytes) }

// instructions are the facts that come from the set-up.
func (r *run) instructions(view *decide.View) facts {
	if r.setupFacts != nil {
		return r.setupFacts
	}
	found := facts{}
	for _, file := range setup.Fit(r.setup.Instructions, r.instructionRoom()) {
		found = append(found, transcript.Fact{Key: instructionsKey + file.Name, Text: "\n" + r.quote(file)})
	}
	window, _ := r.limits()
	room := min(cmp.Or(window, assumedWindow)*bytesPerToken/listShare, maxListBytes)
	// A tool that appeared in the middle of a history would break its cache, and its signed reasoning.
	hasTool := func(key string) bool {
		first := r.history.told.first
		return (first == nil || first.index(key) >= 0) && slices.ContainsFunc(r.tools, func(e entry) bool {
			return e.Lists == key && !e.Futile && r.selects(view, e) && view.Role.Allows(e.Spec.Name)
		})
	}
	skills := r.setup.SkillList(room, hasTool(setup.SkillsKey))
	found = append(found, transcript.Fact{Key: setup.SkillsKey, Text: skills})
	if hasTool(setup.AgentsKey) {
		found = append(found, transcript.Fact{Key: setup.AgentsKey, Text: r.setup.AgentList(room)})
	}
	r.setupFacts = slices.DeleteFunc(found, func(fact transcript.Fact) bool { return fact.Text == "" })
	return r.setupFacts
}

// lists reports whether the system prompt has the fact of a key.
func (r *run) lists(view *decide.View, key string) bool {
	if first := r.history.told.first; first != nil || r.setup == nil {
		return first.index(key) >= 0
	}
	return r.instructions(view).index(key) >= 0
}

// quote returns a file's text. A cut is told to the model, and noted for the user.
func (r *run) quote(file setup.Instruction) string {
	if file.CutAt == 0 {
		return file.Text
	}
	r.setup.Parts = append(r.setup.Parts, file.Cut())
	return fmt.Sprintf("%s\n[%s goes on from line %d. Read the file for the rest.]", file.Text, file.Name, file.CutAt)
}

// addDeeper adds to a call's result the instructions for where it has been, which so commit with it.
func (r *run) addDeeper(ctx context.Context, call *plannedCall) {
	if r.setup == nil {
		return
	}
	var found []setup.Instruction
	for _, action := range call.asks.Actions {
		if path := cmp.Or(action.Path, action.Dir); path != "" {
			found = append(found, r.setup.Below(path)...)
		}
	}
	if len(found) == 0 {
		return
	}
	_ = r.history.catchUp(ctx, r.turn) // The result must be saved. At worst the model is told twice.
	for _, file := range setup.Fit(found, r.instructionRoom()) {
		memo := text.Redacted(r.turn.Redactor(), transcript.Memo{Key: instructionsKey + file.File, Text: fmt.Sprintf(
			"[From the runtime: the project's instructions in %s, for the files that it covers.]\n%s", file.Name,
			r.quote(file))})
		if !slices.Contains(r.history.memos, memo) {
			call.outcome.Memos = append(call.outcome.Memos, memo)
		}
	}
}

// isOutdated reports whether a memo is of an instruction file that has gone, or is no longer the project's.
func (r *run) isOutdated(memo transcript.Memo) bool {
	file, ok := strings.CutPrefix(memo.Key, instructionsKey)
	return ok && (r.setup == nil || !r.cfg.Workspace.Exists(file))
}

// applySetup comes before a model call. It expands the commands that the user has just
// typed, and shows what could not be used, if the thread has not shown it before.
func (r *run) applySetup(ctx context.Context) error {
	if r.setup == nil || r.begun.Text != "" {
		return nil
	}
	view := r.turn.View()
	r.instructions(view) // This finds the cuts.
	troubles, expansions := r.troubles(view), r.expansions(view)
	if len(troubles)+len(expansions) == 0 {
		return nil
	}
	err := r.turn.Commit(func(step *decide.Step) {
		step.NotifyThreadOnce(troubles...)
		step.Expand(expansions...)
	})
	return cmp.Or(err, r.history.catchUp(ctx, r.turn))
}

func (r *run) troubles(view *decide.View) (notices []string) {
	for _, part := range r.setup.Parts {
		if part.Status != thread.SetupLoaded && part.Status != thread.SetupIgnored {
			notices = append(notices, fmt.Sprintf("Note: %s %s", part.Kind, r.setup.Describe(part)))
		}
	}
	if len(notices) > maxTroubles {
		more := text.Count(len(notices)-maxTroubles, "more problem")
		notices = append(notices[:maxTroubles], "Note: holdfast doctor lists "+more+" with this set-up.")
	}
	return lists.Filter(notices, func(notice string) bool { return !view.Shown.Has(notice) })
}

// expansions leaves a child's task as it is, since some commands are only the user's to give.
func (r *run) expansions(view *decide.View) (blocks []transcript.Block) {
	for _, prompt := range r.history.slashed {
		expansion, found := r.setup.Expand(prompt)
		carried := r.history.length == r.history.summary && r.history.memos.Has(expansion.Skill.Key)
		if !found || carried || view.Depth > 0 {
			continue
		}
		block := transcript.Block{Type: transcript.Text, Text: expansion.Text}
		if expansion.Skill.Quiet = true; expansion.Skill.Key != "" {
			block.Memos = []transcript.Memo{expansion.Skill}
		}
		blocks = append(blocks, block)
	}
	return blocks
}

// slashed is what the user has said that may be a command, and has been neither expanded nor answered.
type slashed []string

func (s slashed) after(message transcript.Message) slashed {
	if message.Role == transcript.Assistant || message.Expands {
		return nil
	}
	for _, block := range message.Blocks {
		if message.Role == transcript.User && strings.HasPrefix(strings.TrimSpace(block.Text), "/") {
			s = append(s, block.Text)
		}
	}
	return s
}
