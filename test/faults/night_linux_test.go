package faults_test

import (
	"errors"
	"flag"
	"net/url"
	"slices"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/smalldisk"
	"github.com/holdfast-runtime/holdfast/internal/testkit/workload"
)

const shortKills = 24

var (
	kills = flag.Int("kills", shortKills, "how often TestLongNight kills a daemon")
	turns = flag.Int("turns", 8, "how many scripted turns TestLongNight has")
)

// Every daemon here comes back in its own time, however busy the machine. Takeovers have a run of their own.
const patientLease, patientGrace = `lease_ttl = "1h"`, `command_grace = "1h"`

// everyNight is the work and the faults without which a night proves too little.
var everyNight = []string{
	"turn:of an owner", "turn:completed", "turn:stopped as its script says", "command_execution:completed",
	"command:adopted", "job:exited", "timer", "signal", "tick:started", "approval.decided", "agent.completed",
	"user_input.answered", "tool_call.resolved", "context_compaction:completed", "owner:refused another's thread",
	"owner's own text in:stream", "owner's own text in:feed", "owner's own text in:list",
	"owner's own text in:search", "owner's own text in:inbox",
	"turn:across the upgrade", "kill:while starting", "kill:at a crash point",
	"restart", "outage", "quota", "full disk",
}

// night is a fleet that begins as one node of the first release.
type night struct {
	*fleet
	// disk is under the database. On PostgreSQL, spare is under the standby until the failover.
	disk, spare      smalldisk.Disk
	primary, standby *dbtest.Server
}

// act is a fault, and how many kills it has.
type act struct {
	kills int
	do    func()
}

func TestLongNight(t *testing.T) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { liveThroughTheNight(t, false) })
	t.Run("postgres", func(t *testing.T) { liveThroughTheNight(t, true) })
}

func liveThroughTheNight(t *testing.T, postgres bool) {
	t.Parallel()
	n, wanted := &night{fleet: &fleet{t: t, random: newRandom(), program: firstRelease(t)}}, everyNight
	if postgres {
		n.startServers()
		wanted = append(slices.Clip(wanted), "failover", "rolling restart of three nodes")
	}
	acts := n.plan()
	n.Run = workload.New(t, workload.Options{
		Seed: *seed, Night: &workload.Night{Turns: *turns, Acts: len(acts)}, Clients: min(*turns/2-1, 4),
		Keep: 4, Config: []string{patientLease},
	})
	if postgres {
		n.Site.Database = dbtest.Edit(t, n.primary.URL, func(u *url.URL) {
			dbtest.Edit(t, n.standby.URL, func(standby *url.URL) { u.Host += "," + standby.Host })
		})
	} else {
		n.disk = smalldisk.Mount(t, n.Site.Data, 128)
	}
	n.add(n.Site)
	n.Start()
	for _, act := range acts {
		n.Act(act.do)
	}
	n.Finish()
	if !postgres {
		n.nodes[0].Kill()
		dbtest.RequireSound(t, n.Site.Data)
	}
	n.Report(wanted...)
	if all, cutting := n.Count("kill"), n.Count("kill:that cut a running turn"); all != *kills || cutting < all/4 {
		t.Errorf("happened: of %d kills, %d were made and %d cut a running turn", *kills, all, cutting)
	}
}

// firstRelease lets only a short night do without the history. TestAStoreOfTheFirstReleaseOpensWhole needs none.
func firstRelease(t *testing.T) string {
	path, err := harness.FirstRelease()
	if errors.Is(err, harness.ErrNoHistory) && *kills <= shortKills {
		t.Logf("%v, so the night's upgrade is from today's program to itself", err)
		return harness.Binary(t)
	}
	harness.Check(t, err)
	return path
}

func (n *night) startServers() {
	on := func(disk *smalldisk.Disk) func(string) {
		return func(dir string) { *disk = smalldisk.Mount(n.t, dir, 192) }
	}
	n.primary, n.standby = dbtest.NewPair(n.t, on(&n.disk), on(&n.spare))
}

func (n *night) inCommand(kills int, do func()) act { return act{kills, func() { n.InCommand(do) }} }

// plan returns the night's acts. On PostgreSQL two more nodes join for the last third.
func (n *night) plan() []act {
	// The first release gives a turn up at its third crash in a row.
	evening := slices.Repeat([]act{n.volley(1)}, 2+*kills/40)
	evening = append(evening, act{1 + int(*seed%2), n.upgrade}, n.inCommand(1, func() { n.strike() }))
	var rest []act
	for round := range 1 + *kills/200 {
		onFullDisk := (round + int(*seed%2)) % 2
		rest = append(rest, act{1, func() { n.outage(false) }}, act{1, func() { n.outage(true) }},
			n.inCommand(onFullDisk, func() { n.fillDisk(onFullDisk) }), n.inCommand(0, n.roll))
	}
	rest = append(rest, act{2, func() { n.strike(n.killWhileStarting) }}, act{2, func() { n.strike(n.killAfterTool) }})
	left := *kills
	for _, act := range slices.Concat(evening, rest) {
		left -= act.kills
	}
	for ; left > 0; left -= rest[len(rest)-1].kills {
		rest = append(rest, n.volley(min(1+n.random.IntN(5), left)))
	}
	if n.primary != nil {
		rest = append(rest, n.inCommand(0, n.failOver))
	}
	n.random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	if n.primary != nil {
		rest = slices.Insert(rest, len(rest)*2/3, act{0, n.grow}, n.inCommand(0, n.roll))
	}
	return append(evening, rest...)
}
