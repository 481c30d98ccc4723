// Package faults_test injures daemons at random while the workload runs on them.
// Each test is short by default; docs/reliability.md has the long commands.
package faults_test

import (
	"flag"
	"math/rand/v2"
)

var seed = flag.Uint64("seed", 1, "chooses the work and the faults")

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(*seed, 0)) }
