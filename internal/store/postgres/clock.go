package postgres

import (
	"sync"
	"time"
)

// clock tells the server's time without asking it. It runs behind by about half a round trip, and is never ahead.
type clock struct {
	mu sync.Mutex
	// read is a time that the server had passed when it was at here.
	read, at time.Time
}

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.read.Add(time.Since(c.at))
}

// note takes the server's answer to a question that was not sent before asked. A slow answer says less than is known.
func (c *clock) note(read, asked time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	behind := c.read.Add(time.Since(c.at)).Before(read)
	if ahead := c.read.Add(asked.Sub(c.at)).After(read.Add(time.Millisecond)); behind || ahead || c.at.IsZero() {
		c.read, c.at = read, time.Now()
	}
}
