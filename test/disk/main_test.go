// Package disk_test runs real daemons on disks that lose power, fail and fill up.
// Each test is short by default; docs/reliability.md has the long commands.
package disk_test

import (
	"flag"
	"hash/fnv"
	"math/rand/v2"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/powerloss"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the work and the faults")
	rounds = flag.Int("rounds", 0, "how often each sync meets each kind of fault; 0 is a short run")
	faults = flag.Int("faults", 3, "how many faults a mixed load meets")
)

func newRandom(t *testing.T) *rand.Rand {
	name := fnv.New64a()
	name.Write([]byte(t.Name()))
	return rand.New(rand.NewPCG(*seed, name.Sum64()))
}

// machine is a site on a disk that can fail.
type machine struct {
	*harness.Site
	*powerloss.Disk
	random *rand.Rand
}

func newMachine(t *testing.T, site *harness.Site) *machine {
	random := newRandom(t)
	return &machine{site, powerloss.New(site.Data, t.TempDir(), random), random}
}

func (m *machine) boot(plan powerloss.Plan) *harness.Process { return m.Spawn(m.Arm(plan)) }

func (m *machine) anyLoss() powerloss.Loss {
	return powerloss.Losses[m.random.IntN(len(powerloss.Losses))]
}
