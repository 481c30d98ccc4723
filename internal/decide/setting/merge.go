package setting

import (
	"reflect"
	"slices"
	"sync"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Merge returns what a turn runs under. Its own settings win over its thread's,
// and the config's defaults fill in what both leave unset.
func Merge(config thread.Patch, th thread.Thread, turn thread.Overrides) thread.Thread {
	// Every step merges, and reflection would put each of these on the heap.
	m := merges.Get().(*merge)
	defer merges.Put(m)
	*m = merge{config, thread.Patch{Overrides: turn}, th}
	applyAll(&m.thread, &m.turn)
	for i := range All {
		if s := &All[i]; s.Key != "" && !s.of(&m.config).IsNil() && s.on(&m.thread).IsZero() {
			s.apply(&m.thread, &m.config)
		}
	}
	return m.thread
}

type merge struct {
	config, turn thread.Patch
	thread       thread.Thread
}

var merges = sync.Pool{New: func() any { return new(merge) }}

// Apply applies a clean patch, and returns the part of it that made a difference.
func Apply(th *thread.Thread, p thread.Patch) thread.Patch {
	applyAll(th, &p)
	return p
}

func applyAll(th *thread.Thread, p *thread.Patch) {
	for i := range All {
		if s := &All[i]; !s.apply(th, p) {
			s.of(p).SetZero()
		}
	}
	if p.AutoApprove, p.Env = nil, nil; th.AutoApprove != (th.Posture == thread.FullAccess) {
		th.AutoApprove = !th.AutoApprove
		p.AutoApprove = new(th.AutoApprove)
	}
}

func (s *Setting) apply(th *thread.Thread, p *thread.Patch) (changed bool) {
	value := s.of(p)
	if value.IsNil() {
		return false
	}
	current := s.on(th)
	if value.Type() != current.Type() {
		value = value.Elem()
	}
	bothEmpty := value.Kind() == reflect.Slice && !s.emptyCounts && value.Len()+current.Len() == 0
	if bothEmpty || reflect.DeepEqual(value.Interface(), current.Interface()) {
		return false
	}
	current.Set(value)
	return true
}

// Over lays a clean patch over an older one. As on a thread, the old model goes with the old provider or agent.
func Over(older, newer thread.Patch) thread.Patch {
	if newer.Agent != nil || newer.ModelProvider != nil || newer.ModelProviderID != nil {
		older.Model, older.ModelProvider, older.ModelProviderID = nil, nil, nil
	}
	for _, s := range All {
		if !s.of(&newer).IsNil() {
			s.of(&older).Set(s.of(&newer))
		}
	}
	return older
}

// Overruled returns a live turn's own settings without those that a newer change
// of its thread replaces. A queued turn gives way only where that allows less.
func Overruled(own thread.Overrides, newer thread.Patch, queued bool) thread.Overrides {
	p := thread.Patch{Overrides: own}
	for _, s := range All {
		// A turn's client tools are those of the client that waits for their calls.
		if mine, theirs := s.of(&p), s.of(&newer); s.Name != "dynamic_tools" && !mine.IsNil() &&
			!theirs.IsNil() && (!queued || s.allowsMore(mine, theirs)) {
			mine.SetZero()
		}
	}
	return p.Overrides
}

// Again returns the settings of a turn that tries an earlier one again on a thread. It
// takes over the earlier turn's own, but for those that allow more than the thread now does.
func Again(given, earlier thread.Overrides, th thread.Thread) thread.Overrides {
	p, before := thread.Patch{Overrides: given}, thread.Patch{Overrides: earlier}
	for _, s := range All {
		if own := s.of(&before); s.of(&p).IsNil() && !own.IsNil() && !s.allowsMore(own, s.on(&th)) {
			s.of(&p).Set(own)
		}
	}
	return p.Overrides
}

func (s *Setting) allowsMore(one, other reflect.Value) bool {
	if s.wider != nil {
		return s.wider(one.Interface(), other.Interface())
	}
	return s.rank(one) > s.rank(other)
}

// rank is higher for a value that allows more.
func (s *Setting) rank(value reflect.Value) int {
	if s.authority == nil {
		return 0
	}
	if i := slices.Index(s.authority, reflect.Indirect(value).Interface()); i >= 0 {
		return i
	}
	return len(s.authority)
}

// OnlyLabels reports whether a patch leaves alone how a thread runs.
func OnlyLabels(p thread.Patch) bool {
	return !slices.ContainsFunc(All, func(s Setting) bool { return !s.Label && !s.of(&p).IsNil() })
}

// Of returns a thread's settings as a patch. Empty texts are left out.
func Of(th thread.Thread) (p thread.Patch) {
	for _, s := range All {
		switch value, field := s.on(&th), s.of(&p); {
		case value.Type() == field.Type():
			field.Set(value)
		case value.Kind() != reflect.String || value.Len() > 0:
			field.Set(value.Addr())
		}
	}
	return p
}

// Like returns the settings for a new thread like this one: without its labels,
// and without what was allowed or granted for just this thread.
func Like(th thread.Thread) thread.Patch {
	p := Of(th)
	for _, s := range All {
		if s.Label || s.Local {
			s.of(&p).SetZero()
		}
	}
	if th.Checkout != nil {
		p.Workspace = &th.Checkout.Source
	}
	p.Rules = slices.DeleteFunc(slices.Clone(p.Rules), func(r thread.Rule) bool {
		return r.Effect == thread.EffectAllow
	})
	return p
}
