package loop

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
)

// facts are the part of the model's instructions that may change while its thread lives. The system prompt has
// them as they were at the history's first reply. A later change is told in a message, so that each request
// still extends the last, and caches and signed reasoning hold. After a summary the system prompt begins anew.
type facts []transcript.Fact

const modeKey = "Mode"

// facts is nil for a thread that has no workspace, whose prompt is its caller's alone.
func (r *run) facts(view *decide.View) facts {
	if r.workspace == "" {
		return nil
	}
	return text.Redacted(r.turn.Redactor(), slices.Concat(r.instructions(view), r.situation(view)))
}

func (f facts) index(key string) int {
	return slices.IndexFunc(f, func(fact transcript.Fact) bool { return fact.Key == key })
}

// since returns what has changed. A fact that has gone has no text.
func (f facts) since(before facts) facts {
	news := lists.Filter(f, func(fact transcript.Fact) bool { return !slices.Contains(before, fact) })
	for _, old := range before {
		if old.Text != "" && f.index(old.Key) < 0 {
			news = append(news, transcript.Fact{Key: old.Key})
		}
	}
	return news
}

func (f facts) String() string {
	return strings.Join(lists.Map(f, func(fact transcript.Fact) string {
		return fact.Key + ": " + cmp.Or(fact.Text, "what you were told of this no longer holds.")
	}), "\n\n")
}

// told is what a history has said of the facts, at first and in all. Until it has, unsaved are those of
// the latest request, which its reply stores.
type told struct{ first, last, unsaved facts }

func (t *told) add(news facts) {
	if t.first == nil && news != nil {
		t.first, t.unsaved = news, nil
	}
	for _, fact := range news {
		if i := t.last.index(fact.Key); i >= 0 {
			t.last[i] = fact
		} else {
			t.last = append(t.last, fact)
		}
	}
	// Another mode has other tools, so the cache is lost anyway, and the old mode's facts would only mislead.
	if news.index(modeKey) >= 0 {
		t.first = lists.Filter(t.last, func(fact transcript.Fact) bool { return fact.Text != "" })
	}
}

// firstFacts returns those of the system prompt.
func (r *run) firstFacts(view *decide.View) facts {
	t := r.told()
	if t.first != nil {
		return t.first
	}
	if r.begun.Text == "" || t.unsaved == nil {
		t.unsaved = r.facts(view)
	}
	return t.unsaved
}

// tellFacts tells the model what has changed since it was last told, unless it is in the middle of a reply.
func (r *run) tellFacts(ctx context.Context) error {
	if r.told().first == nil || r.begun.Text != "" {
		return nil
	}
	news := r.facts(r.turn.View()).since(r.told().last)
	if len(news) == 0 {
		return nil
	}
	remark := "[From the runtime: this replaces what your instructions say of the same.\n\n" + news.String() + "]"
	err := r.turn.Commit(func(step *decide.Step) { step.TellFacts(news, remark) })
	return cmp.Or(err, r.history.catchUp(ctx, r.turn))
}

func (r *run) told() *told { return &r.history.told }
