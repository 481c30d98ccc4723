package dbtest

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

// Proxy is a faulty network between a node and its database.
type Proxy struct {
	URL string
	// LoseReply, if it holds a text, cuts the connection that next commits a
	// transaction with that text in it, just after the server has committed.
	LoseReply atomic.Pointer[string]
	// Stall, if it holds a text, makes the network go silent in the middle of the
	// next request that has it, as [Proxy.Silence] does, and then go down.
	Stall atomic.Pointer[string]
	// Detain, if it holds a text, cuts the client off as it next sends that. Detained then gets a function that
	// lets the request arrive after all, and waits for the server's answer.
	Detain   atomic.Pointer[string]
	Detained chan func()
	// Lost counts the replies that were lost so.
	Lost atomic.Int64
	// Flights counts the times that a client has sent something.
	Flights atomic.Int64
	// Delay is added to each of those, in nanoseconds.
	Delay atomic.Int64

	target string
	mu     sync.Mutex
	down   bool
	conns  []net.Conn
	// silences counts the calls of Silence. A connection from before one is silent.
	silences atomic.Int64
}

// NewProxy puts a proxy in front of a database.
func NewProxy(t testing.TB, database string) *Proxy {
	t.Helper()
	p, listener := &Proxy{Detained: make(chan func(), 1)}, must.Get(net.Listen("tcp", "127.0.0.1:0"))
	p.URL = Edit(t, database, func(u *url.URL) {
		p.target, u.Host, u.RawQuery = u.Host, listener.Addr().String(), "sslmode=disable"
	})
	t.Cleanup(func() {
		listener.Close()
		p.SetDown(true)
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.serve(client)
		}
	}()
	return p
}

// SetDown drops every connection, and says whether new ones are dropped too.
func (p *Proxy) SetDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.down, p.conns = down, nil
}

// Silence makes the open connections swallow all data, without closing them.
// New ones work.
func (p *Proxy) Silence() { p.silences.Add(1) }

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	down := p.down
	p.conns = append(p.conns, client, server)
	p.mu.Unlock()
	if down {
		return
	}
	var marked atomic.Bool
	// Once the client is gone, the relay to it ends with the server's next answer.
	answered := make(chan struct{})
	defer close(answered)
	born := p.silences.Load()
	silent := func() bool { return p.silences.Load() != born }
	go func() {
		relay(server, client, func(data []byte) []byte {
			if silent() {
				return data[:0]
			}
			p.Flights.Add(1)
			time.Sleep(time.Duration(p.Delay.Load()))
			if _, found := take(&p.LoseReply, data); found {
				marked.Store(true)
			}
			if _, found := take(&p.Detain, data); found {
				p.detain(client, answered, func() { _, _ = server.Write(data) })
				return nil
			}
			if at, found := take(&p.Stall, data); found {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.down = true
				p.Silence()
				return data[:at]
			}
			return data
		})
		if !silent() {
			server.Close()
		}
	}()
	relay(client, server, func(data []byte) []byte {
		if silent() {
			return data[:0]
		} else if marked.Load() && bytes.Contains(data, []byte("COMMIT\x00")) {
			p.Lost.Add(1)
			return nil
		}
		return data
	})
}

func (p *Proxy) detain(client net.Conn, answered <-chan struct{}, deliver func()) {
	client.Close()
	p.Detained <- func() {
		deliver()
		<-answered
	}
	<-answered
}

// take finds a trigger's text in data, and then clears the trigger.
func take(trigger *atomic.Pointer[string], data []byte) (at int, found bool) {
	text := trigger.Load()
	if text == nil {
		return 0, false
	}
	at = bytes.Index(data, []byte(*text))
	return at, at >= 0 && trigger.CompareAndSwap(text, nil)
}

// relay copies what filter leaves, until either side fails or it returns nil.
func relay(to, from net.Conn, filter func([]byte) []byte) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		data := filter(buffer[:n])
		if _, err := to.Write(data); data == nil || err != nil {
			return
		}
	}
}
