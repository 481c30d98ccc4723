package postgres

import (
	"context"
	"errors"
	"hash/maphash"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
)

// A presumed write reads nothing. It goes by what its node remembers, and has a statement that fails if that no longer
// holds. So it needs one round trip, and all that are queued share it, with one transaction and one sync.

const (
	// Unless begins a statement that fails a presumed write if the condition after it is false.
	Unless = `SELECT presumed_wrongly() WHERE NOT `
	// PresumingSQL belongs in the schema. The server logs the message.
	PresumingSQL = `CREATE OR REPLACE FUNCTION presumed_wrongly() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
		RAISE 'holdfast: a node wrote from memory that was out of date, and will read and write again'
		USING ERRCODE = 'serialization_failure'; END $$;`

	maxGroup      = 128
	maxGroupBytes = 1 << 20
	maxQueued     = 4096
	// A write that meets a lock, or a lane that is stuck, soon goes on alone.
	groupLockWait = 100 * time.Millisecond
	laneWait      = time.Second

	// timely fails unless the server's time is within a second of $1.
	timely = Unless + `abs(` + db.PostgresClock + ` - $1) < 1000`
)

// ErrPresumed says that a write has not been made, and that it takes a [DB.Write].
var ErrPresumed = errors.New("the write must read first")

// member is a write in a lane.
type member struct {
	db.Write
	// taken is set by whoever gets to decide its fate: the lane, to run it, or the caller, to withdraw it.
	taken atomic.Bool
	done  chan struct{}
	err   error
	// doubt is set if the reply to its commit was lost.
	doubt *inquiry
}

// startLanes makes as many as keep this node's processors busy. The fewer they are, the more writes share a commit.
func (d *DB) startLanes() {
	d.laneSeed = maphash.MakeSeed()
	for range min(max(runtime.GOMAXPROCS(0)/2, 1), writers/2) {
		lane := make(chan *member, maxQueued)
		d.lanes = append(d.lanes, lane)
		go func() {
			for {
				select {
				case first := <-lane:
					d.serve(first, lane)
				case <-d.writers.Closed:
					return
				}
			}
		}()
	}
}

// Presume is [DB.Write] for work that runs no query, and whose time is this node's idea of the server's. Writes with
// the same key commit in the order that they run.
func (d *DB) Presume(ctx context.Context, key string, work db.Write) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m := &member{Write: work, done: make(chan struct{}), err: ErrPresumed}
	select {
	case d.lanes[maphash.String(d.laneSeed, key)%uint64(len(d.lanes))] <- m:
	default:
		return ErrPresumed
	}
	select {
	case <-m.done:
	case <-ctx.Done():
	case <-d.writers.Closed:
	case <-time.After(min(laneWait, d.options.LockWait)):
	}
	if m.taken.CompareAndSwap(false, true) {
		return ErrPresumed
	}
	if <-m.done; m.doubt == nil {
		return m.err
	}
	if committed, doubt := d.await(ctx, m.doubt, work.Patient); committed || doubt != nil {
		return doubt
	}
	return ErrPresumed
}

// serve commits a write together with those that wait behind it. If that fails, each of them goes on alone.
func (d *DB) serve(first *member, lane chan *member) {
	c, err := d.writers.Take(context.Background())
	if err != nil {
		return // The caller withdraws it.
	}
	g := d.newGroup(c)
	for g.add(first); len(lane) > 0 && len(g.members) < maxGroup && g.bytes < maxGroupBytes; {
		g.add(<-lane)
	}
	sent := len(g.members) > 0 && c.open(context.Background()) == nil
	if sent {
		err = g.commit(c)
	}
	var doubt *inquiry
	if sent && c.raw == nil {
		doubt = d.inquire(c, g.committed)
	} else if d.writers.Put(c); sent && err == nil {
		g.committed()
	}
	for _, m := range g.members {
		if m.doubt = doubt; sent && err == nil {
			m.err = nil
		}
		close(m.done)
	}
}

// group is a [db.Link] that only gathers the statements of some writes.
type group struct {
	db.Conn
	members    []*member
	statements []db.Statement
	bytes      int
	began      time.Time
}

func (d *DB) newGroup(c *conn) *group {
	g := &group{Conn: c.Conn, began: d.clock.now()}
	if g.Link = g; g.Clock == nil {
		g.Clock = d.clock.now
	}
	return g
}

func (g *group) Flush() error        { return nil }
func (g *group) Script(string) error { return ErrPresumed }

func (g *group) Send(s db.Statement) error {
	if s.Row != nil {
		return ErrPresumed
	}
	for _, arg := range s.Args {
		data, _ := arg.([]byte)
		g.bytes += len(data)
	}
	g.statements = append(g.statements, s)
	return nil
}

func (g *group) add(m *member) {
	if !m.taken.CompareAndSwap(false, true) {
		return
	}
	before := len(g.statements)
	if err := g.Run(m.Run); err != nil {
		m.err, g.statements = err, g.statements[:before]
		close(m.done)
		return
	}
	g.members = append(g.members, m)
}

func (g *group) commit(c *conn) error {
	c.beginMarked(c.pool.groupSettings)
	slices.SortStableFunc(g.statements, func(a, b db.Statement) int { return strings.Compare(a.Shared, b.Shared) })
	for _, s := range g.statements {
		c.held.Queue(s.SQL, s.Args...)
	}
	c.held.Queue(timely, g.began.UnixMilli())
	c.look()
	return c.commit()
}

func (g *group) committed() {
	for _, m := range g.members {
		m.Committed()
	}
}
