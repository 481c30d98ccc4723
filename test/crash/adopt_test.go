package crash_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// No test comes near these, so that none races with them.
const longGrace, longLease = `command_grace = "1h"`, `lease_ttl = "1h"`

// newGate makes a named pipe, at which `cat gate` waits until the function is called.
func newGate(site *harness.Site) (open func()) {
	path := filepath.Join(site.Workspace, "gate")
	harness.Check(site.T, syscall.Mkfifo(path, 0o600))
	return func() {
		dbtest.Eventually(site.T, "the command to reach its gate", func() bool {
			gate, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
			return err == nil && gate.Close() == nil
		})
	}
}

// startCommand returns once the turn's command has said something.
func startCommand(c *harness.Client, settings string) thread.Turn {
	turn := c.Start(c.NewThread(settings), "go")
	stream := c.Follow(turn.ThreadID, 0)
	defer stream.Close()
	stream.Until(thread.ItemDelta)
	return turn
}

func terminate(p *harness.Process) {
	p.T.Helper()
	if p.Signal(syscall.SIGTERM); p.ExitCode() != 0 {
		p.T.Fatalf("the daemon exited with %d", p.ExitCode())
	}
}

// commandOf returns a turn's first command, and the text of its deltas.
func commandOf(c *harness.Client, turn thread.Turn) (item thread.Item, streamed string) {
	for _, e := range c.Events(turn.ThreadID) {
		switch p := e.Payload.(type) {
		case *thread.ItemPayload:
			if p.Item.Kind == thread.KindCommand && (item.ID == "" || item.ID == p.Item.ID) {
				item = p.Item
			}
		case *thread.DeltaPayload:
			if e.ItemID == item.ID {
				streamed += p.Delta
			}
		}
	}
	return item, streamed
}

// Each seam falls inside a secret, and the last daemon does not know the second.
func TestAnAdoptedCommandGivesItsTrueResultOnce(t *testing.T) {
	const command = `exec 3>tether; echo ran >> ran.txt; printf 'one %.10s' "$(cat known)"; cat gate
printf '%s two %.10s' "$(cut -c11- known)" $MY_TOKEN; cat gate2; echo ${MY_TOKEN:10} three; exit 7`
	const granted, want = "MY_TOKEN=my-token-0123456789", "one [redacted] two [redacted] three\n"
	dbtest.Each(t, func(t *testing.T) {
		site := harness.NewSite(t, runOnce(command), longGrace, longLease, `granted = { env = ["MY_TOKEN"] }`)
		site.Write("known", harness.ModelKey)
		second := filepath.Join(site.Workspace, "gate2")
		harness.Check(t, syscall.Mkfifo(second, 0o600))
		processes, openGate, p := newTether(site), newGate(site), site.Spawn(granted)
		turn := startCommand(p.Client, fullAccess)
		p.Kill()

		p = site.Spawn(granted)
		stream := p.Follow(turn.ThreadID, p.Snapshot(turn.ThreadID).LatestSeq)
		openGate()
		stream.Until(thread.ItemDelta)
		terminate(p)
		harness.Check(t, os.WriteFile(second, nil, 0))
		processes.awaitDeath()

		p = site.Spawn()
		settled(p.Client, turn, thread.Completed)
		item, streamed := commandOf(p.Client, turn)
		if told := answer(p.Client, turn); !strings.HasPrefix(told, "Error: "+want+"\nExit code 7.") ||
			item.Detail != want || streamed != want ||
			*item.Metadata.ExitCode != 7 || site.Read("ran.txt") != "ran\n" {
			t.Errorf("the model was told %q, the item has %q, and its deltas %q", told, item.Detail, streamed)
		}
		if told := harness.JSON(site.Model.Requests()[1].Messages); strings.Contains(told, "runtime restarted") {
			t.Errorf("the model was told of a loss: %s", told)
		}
		terminate(p)
		if left, _ := filepath.Glob(site.Data + "/*/[0-9a-f][0-9a-f][0-9a-f]*"); len(left) > 0 {
			t.Errorf("%s are left", left)
		}
	})
}

func TestAnAdoptedCommandIsCheckedAndWhatItLeftLivesUntilTheTurnEnds(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
			return []scripted.Reply{
				bash("git init -q; (sleep 600 3>tether &); echo kept >$TMPDIR/f"),
				bash("sh plant.sh; cat $TMPDIR/f"),
				scripted.Use("request_user_input", `{"questions":[{"id":"q","question":"Colour?"}]}`),
				scripted.Say("done"),
			}[r.Step()]
		}, longGrace, longLease, `sandbox = "required"`)
		site.Write("plant.sh", "echo begun; cat gate; echo ../x >.git/commondir")
		processes, openGate, p := newTether(site), newGate(site), site.Spawn()
		turn := startCommand(p.Client, `{"auto_approve":true}`)
		p.Kill()

		p = site.Spawn()
		openGate()
		p.Wait(turn)
		terminate(p)
		p = site.Spawn()
		dbtest.Eventually(t, "the background process to be there", processes.alive)
		reply(p.Client, inbox(p.Client)[0])
		settled(p.Client, turn, thread.Completed)
		processes.awaitDeath()
		told := harness.JSON(site.Model.Requests()[3].Messages)
		if !strings.Contains(told, `begun\nkept\n`) || !strings.Contains(told, "commondir") ||
			strings.Contains(told, "runtime restarted") || site.Read(".git/commondir") != "" {
			t.Errorf(".git/commondir holds %q, and the model was told %s", site.Read(".git/commondir"), told)
		}
	})
}

func TestATurnThatEndsAtARestartLosesItsCommandBeforeTheDaemonServes(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		site := harness.NewSite(t, runOnce(stubborn), longGrace, longLease)
		processes, p := newTether(site), site.Spawn()
		turn := startCommand(p.Client, `{"permission_posture":"full_access","on_restart":"interrupt"}`)
		p.Kill()
		if p = site.Spawn(); processes.alive() {
			t.Error("the command still runs")
		}
		settled(p.Client, turn, thread.Interrupted)
	})
}

func TestAnAdoptedCommandCanBeStopped(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		site := harness.NewSite(t, runOnce(stubborn), longGrace, longLease)
		processes, d := newTether(site), site.Serve()
		turn := startCommand(d.Client, fullAccess)
		d.Stop()
		if d = site.Serve(); !processes.alive() {
			t.Fatal("the command did not outlive its daemon")
		}
		d.Post(harness.TurnPath(turn)+"/cancel", "")
		if settled(d.Client, turn, thread.Canceled); processes.alive() {
			t.Error("the turn ended before its command")
		}
	})
}

func TestStopEndsCommandsWithOrWithoutADaemon(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
			if r.Step() > 0 {
				return scripted.Use("request_user_input", `{"questions":[{"id":"q","question":"Colour?"}]}`)
			}
			return bash("exec 3>tether; sleep 600 &")
		}, longGrace, longLease)
		processes := newTether(site)
		for _, killed := range []bool{false, true} {
			p := site.Spawn()
			if p.Wait(p.Start(p.NewThread(fullAccess), "go")); killed {
				p.Kill()
			}
			stop := exec.Command(harness.Binary(t), "stop", "--data", site.Data)
			stop.Env = site.Environ
			if output, err := stop.CombinedOutput(); err != nil || processes.alive() {
				t.Fatalf("killed %t: alive is %t after %s (%v)", killed, processes.alive(), output, err)
			}
			if p.ExitCode(); !killed && site.Database != "" &&
				dbtest.Open(t, "", site.Database).Int(`SELECT count(*) FROM nodes`) != 0 {
				t.Error("the node has not left")
			}
		}
	})
}

// watchful is runOnce for a model that gives away whether its turn went on beside the command.
func watchful(command string, processes **tether) script {
	return func(r *scripted.Request) scripted.Reply {
		if r.Step() > 0 && (*processes).alive() {
			return scripted.Say("the command is still running")
		}
		return runOnce(command)(r)
	}
}

func TestOtherNodesLeaveATurnToTheHomeThatHasItsCommand(t *testing.T) {
	site := newCluster(t, runOnce("echo one; cat gate; echo two"), longGrace, longLease)
	openGate, own := newGate(site), site.Another()
	p := own.Spawn()
	turn, other := startCommand(p.Client, fullAccess), site.Serve()
	p.Kill()
	terminate(own.Spawn())
	db := dbtest.Open(t, "", site.Database)
	if db.Int(`SELECT count(*) FROM turns JOIN nodes ON owner = nodes.id`) != 1 {
		t.Fatal("the node that stopped has not kept its turn")
	}
	own.Spawn()
	openGate()
	if settled(other.Client, turn, thread.Completed); answer(other.Client, turn) != "one\ntwo\n" ||
		db.Int(`SELECT count(*) FROM nodes`) != 2 {
		t.Errorf("the model was told %q", answer(other.Client, turn))
	}
}

func TestANodeThatStopsKeepsItsTurnUntilItsCommandHasBeenEnded(t *testing.T) {
	var processes *tether
	site := newCluster(t, watchful(stubborn, &processes), shortLease, `command_grace = "4s"`)
	processes = newTether(site)
	d := site.Another().Serve()
	turn, other := startCommand(d.Client, fullAccess), site.Serve()
	d.Stop()
	settled(other.Client, turn, thread.Completed)
	if told := answer(other.Client, turn); !strings.Contains(told, "outcome is unknown") {
		t.Errorf("the model was told %q", told)
	}
}

// The trigger refuses the first three writes of turns, as a full disk would. test/disk has SQLite's real one.
func TestAnAdoptedCommandWaitsForADatabaseThatRefusesTheRecovery(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, runOnce("echo begun; cat gate; echo finished"), longGrace, longLease)
	site.Database = dbtest.Postgres(t, "")
	openGate, p := newGate(site), site.Spawn()
	turn := startCommand(p.Client, fullAccess)
	p.Kill()
	openGate()
	dbtest.Exec(t, site.Database, `CREATE SEQUENCE refusals;
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('refusals') <= 3 THEN RAISE disk_full; END IF;
			RETURN NEW;
		END $$;
		CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON turns FOR EACH ROW EXECUTE FUNCTION refuse()`)
	p = site.Spawn()
	settled(p.Client, turn, thread.Completed)
	if told := answer(p.Client, turn); told != "begun\nfinished\n" {
		t.Errorf("the model was told %q", told)
	}
}
