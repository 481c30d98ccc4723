package trust

import (
	"path/filepath"

	"github.com/holdfast-runtime/holdfast/thread"
)

// RuleSets returns the rules that [Place.InForce] adds, by their files.
func (p *Place) RuleSets() (sets []thread.RuleSet) {
	for _, l := range p.layers {
		for _, entry := range l.entries {
			var f InForce
			if f.take(l, entry, p.home); len(f.Rules) == 0 {
				continue
			}
			if name := filepath.Join(l.dir, entry.File); len(sets) == 0 || sets[len(sets)-1].Name != name {
				sets = append(sets, thread.RuleSet{Source: thread.SourceProject, Name: name})
			}
			sets[len(sets)-1].Rules = append(sets[len(sets)-1].Rules, f.Rules...)
		}
	}
	return sets
}
