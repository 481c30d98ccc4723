package faults_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/workload"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (n *night) anyNode() int { return n.random.IntN(len(n.nodes)) }

// moment lets a random while pass. Events follow commits, and a fault should not.
func (n *night) moment() {
	n.Pass(n.random.IntN(20))
	n.dawdle(10 * time.Millisecond)
}

func (n *night) kill(i int) {
	if n.nodes[i].Kill(); n.nodes[i].ExitCode() != -1 {
		n.t.Fatalf("node %d exited by itself, with %d", i, n.nodes[i].ExitCode())
	}
	n.Killed()
}

// strike kills a node, and has each of its next lives cut short before one may last.
func (n *night) strike(lives ...func(node int)) {
	i := n.anyNode()
	n.moment()
	n.kill(i)
	for _, life := range lives {
		life(i)
	}
	n.start(i)
}

// volley is so many kills in a row.
func (n *night) volley(size int) act {
	lives := make([]func(int), size-1)
	for i := range lives {
		lives[i] = []func(int){
			n.killWhileStarting, n.killWhileStopping, n.killSoon, n.killAtAPoint, n.killAtAPoint,
		}[n.random.IntN(5)]
	}
	return act{size, func() { n.strike(lives...) }}
}

func (n *night) killWhileStarting(i int) {
	n.nodes[i] = harness.Launch(n.t, n.sites[i].Command(n.program))
	n.dawdle(n.lastStart)
	n.kill(i)
	n.Note("kill:while starting")
}

func (n *night) killWhileStopping(i int) {
	n.start(i)
	n.moment()
	n.nodes[i].Signal(syscall.SIGTERM)
	n.dawdle(30 * time.Millisecond)
	if n.nodes[i].Kill(); n.nodes[i].ExitCode() == 0 {
		n.killSoon(i) // It was too quick.
		return
	}
	n.kill(i)
	n.Note("kill:while stopping")
}

func (n *night) killSoon(i int) {
	n.start(i)
	n.moment()
	n.kill(i)
}

// killAtAPoint arms one that a random moment would seldom hit. The first commits of a life are those of its recovery.
func (n *night) killAtAPoint(i int) {
	points := []crashpoint.Point{
		crashpoint.BeforeCommit, crashpoint.AfterCommit, crashpoint.AfterCommit,
		crashpoint.AfterModel, crashpoint.BeforeTool, crashpoint.AfterTool,
	}
	point, times := points[n.random.IntN(len(points))], 1
	if point == crashpoint.BeforeCommit || point == crashpoint.AfterCommit {
		times += n.random.IntN(20)
	}
	n.killAt(i, point, times)
}

func (n *night) killAfterTool(i int) { n.killAt(i, crashpoint.AfterTool, 1) }

func (n *night) killAt(i int, point crashpoint.Point, times int) {
	n.nodes[i] = n.sites[i].SpawnOther(n.program, fmt.Sprintf("%s=%s:%d", crashpoint.Variable, point, times))
	n.Route(i, n.nodes[i].URL)
	if n.PassUnless(400, n.nodes[i].Exited); n.nodes[i].ExitsWithin(time.Millisecond) {
		n.Note("kill:at a crash point")
	}
	n.kill(i)
}

// upgrade ends the first release, with a kill if the seed is odd. The first start after it is killed too.
func (n *night) upgrade() {
	if n.moment(); *seed%2 == 1 {
		n.kill(0)
	} else {
		n.stop(0)
	}
	n.program = harness.Binary(n.t)
	n.Configure(patientLease, patientGrace, workload.Profile)
	n.killWhileStarting(0)
	n.start(0)
	n.Upgraded()
}

func (n *night) grow() {
	n.add(n.Site.Another())
	n.add(n.Site.Another())
}

func (n *night) roll() {
	for i := range n.nodes {
		n.moment()
		n.restart(i)
		n.Note("restart")
	}
	if len(n.nodes) > 1 {
		n.Note("rolling restart of three nodes")
	}
}

// Half of the threads have a fallback list, so their turns also move between the wires.
func (n *night) outage(quota bool) {
	n.Outage(quota, func() {
		i := n.anyNode()
		n.kill(i)
		n.start(i)
	})
}

// fillDisk has a node killed on the full disk, or else ride it out.
func (n *night) fillDisk(kills int) {
	i := n.anyNode()
	log, complaint := n.nodes[i].Log, "disk is full"
	if n.primary != nil {
		log, complaint = n.primary.Log, "No space left on device"
	}
	before := len(log.String())
	logged := func(text string) bool { return strings.Contains(log.String()[before:], text) }
	// The database's files may have room inside them, which the load must first use up.
	n.disk.Fill(n.random.Int64N(100 << 10))
	dbtest.Eventually(n.t, "the disk's end", func() bool { return logged(complaint) })
	n.Note("full disk")
	if n.dawdle(200 * time.Millisecond); n.primary == nil {
		n.useUpReserve()
	}
	if n.dawdle(500 * time.Millisecond); kills > 0 {
		n.kill(i)
	}
	if n.primary == nil {
		if kills > 0 {
			n.start(i)
		}
		harness.As[[]thread.Thread](n.nodes[i].Get("/v1/threads"), http.StatusOK)
		n.disk.MakeRoom()
		return
	}
	// PostgreSQL gives up if its log has no room, and a node does not start without it.
	if n.disk.MakeRoom(); logged("PANIC") || kills > 0 {
		n.primary.Crash()
		n.primary.Start(n.t)
		n.Note("restart of PostgreSQL")
	}
	if kills > 0 {
		n.start(i)
	}
}

// useUpReserve leaves SQLite's reserve as a long time on a full disk would, so that running turns must wait too.
func (n *night) useUpReserve() {
	const left = 1 << 20
	reserve := filepath.Join(n.Site.Data, "reserve")
	dbtest.Eventually(n.t, "the reserve's end", func() bool {
		harness.Check(n.t, os.Truncate(reserve, left))
		n.disk.Fill(0) // The daemon may take the room back first.
		info, err := os.Stat(reserve)
		return err == nil && info.Size() <= 2*left
	})
}

// failOver first takes the standby away, so that the primary dies with commits that only it has.
func (n *night) failOver() {
	n.moment()
	n.standby.Crash()
	db := dbtest.Open(n.t, "", n.primary.URL)
	before := db.Int(`SELECT count(*) FROM events`)
	dbtest.Eventually(n.t, "a commit that the standby lacks", func() bool {
		return db.Int(`SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`) > 0 ||
			db.Int(`SELECT count(*) FROM events`) > before+20
	})
	n.dawdle(300 * time.Millisecond)
	n.primary.Crash()
	n.standby.Start(n.t)
	n.standby.Promote(n.t)
	n.primary, n.disk = n.standby, n.spare
	n.Note("failover")
}
