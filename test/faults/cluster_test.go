package faults_test

import (
	"flag"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/workload"
)

var rounds = flag.Int("rounds", 1, "how often three nodes go through their faults")

const leaseTTL = 3 * time.Second

// fleet is the nodes under one workload.
type fleet struct {
	*workload.Run
	t       *testing.T
	random  *rand.Rand
	program string
	sites   []*harness.Site
	nodes   []*harness.Process
	// lastStart is how long a node took to serve.
	lastStart time.Duration
}

func (f *fleet) add(site *harness.Site) {
	f.sites, f.nodes = append(f.sites, site), append(f.nodes, nil)
	f.start(len(f.nodes) - 1)
}

func (f *fleet) start(i int) {
	began := time.Now()
	if f.nodes[i] = f.sites[i].SpawnOther(f.program); f.nodes[i].URL == "" {
		f.t.Fatalf("node %d did not start", i)
	}
	f.lastStart = time.Since(began)
	f.Route(i, f.nodes[i].URL)
}

func (f *fleet) stop(i int) {
	f.nodes[i].Signal(syscall.SIGTERM)
	if code := f.nodes[i].ExitCode(); code != 0 {
		f.t.Errorf("node %d exited with %d", i, code)
	}
}

// awaitMembers waits until the database lists so many nodes.
func (f *fleet) awaitMembers(want int) {
	db := dbtest.Open(f.t, "", f.Site.Database)
	defer db.Close()
	for began, have := time.Now(), -1; have != want; <-time.After(50 * time.Millisecond) {
		if err := db.QueryRow(`SELECT count(*) FROM nodes`).Scan(&have); time.Since(began) > harness.Patience {
			f.t.Fatalf("the cluster has %d nodes, want %d (%v)", have, want, err)
		}
	}
}

func (f *fleet) dawdle(most time.Duration) { <-time.After(time.Duration(f.random.Int64N(int64(most)))) }

// suffer has each fault strike once in each round, in any order and on any node.
func (f *fleet) suffer(faults ...func(node int)) {
	for range *rounds {
		for _, i := range f.random.Perm(len(faults)) {
			f.Pass(20 + f.random.IntN(80))
			f.dawdle(10 * time.Millisecond)
			faults[i](f.random.IntN(len(f.nodes)))
		}
	}
	f.Finish()
	f.awaitMembers(len(f.nodes))
}

func (f *fleet) killBriefly(i int) {
	f.nodes[i].Kill()
	f.start(i)
}

func (f *fleet) killUntilTakeover(i int) {
	f.nodes[i].Kill()
	f.awaitMembers(len(f.nodes) - 1)
	f.start(i)
}

func (f *fleet) pauseBriefly(i int) {
	f.nodes[i].Signal(syscall.SIGSTOP)
	f.dawdle(leaseTTL)
	f.nodes[i].Signal(syscall.SIGCONT)
}

// pauseUntilTakeover leaves the node some requests, which it reads after their
// clients have repeated them elsewhere.
func (f *fleet) pauseUntilTakeover(i int) {
	f.nodes[i].Signal(syscall.SIGSTOP)
	f.dawdle(200 * time.Millisecond)
	f.Route(i, "")
	f.awaitMembers(len(f.nodes) - 1)
	f.dawdle(300 * time.Millisecond)
	f.nodes[i].Signal(syscall.SIGCONT)
	f.Route(i, f.nodes[i].URL)
}

func (f *fleet) restart(i int) {
	f.stop(i)
	f.start(i)
}

func TestThreeNodesRideOutKillsPausesAndADatabaseCrash(t *testing.T) {
	t.Parallel()
	server := dbtest.NewServer(t)
	f := &fleet{t: t, random: newRandom(), program: harness.Binary(t), Run: workload.New(t, workload.Options{
		Seed: *seed, Clients: 6, Config: []string{`lease_ttl = "` + leaseTTL.String() + `"`},
	})}
	f.Site.Database = server.URL
	f.add(f.Site)
	f.add(f.Site.Another())
	f.add(f.Site.Another())
	f.Start()
	crashDatabase := func(int) {
		server.Crash()
		f.dawdle(leaseTTL * 3 / 2)
		server.Start(t)
	}
	f.suffer(f.killBriefly, f.killUntilTakeover, f.pauseBriefly, f.pauseUntilTakeover, f.restart, crashDatabase)
}
