package store

import "sync"

// memoBytes is the size of the records in one generation of a memo.
const memoBytes = 256 << 10

// memo remembers what records decode to. Every command loads its whole live
// tree, nearly all of which is as it was a moment ago. The key is the record's
// own bytes, so an entry is never out of date, whoever has written since.
type memo[R any] struct {
	mu         sync.Mutex
	young, old map[string]*R
	size       int
}

// get returns a record that the caller must copy before changing.
func (m *memo[R]) get(data []byte, decode func() (*R, error)) (*R, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if record := m.young[string(data)]; record != nil {
		return record, nil
	}
	record := m.old[string(data)]
	if record == nil {
		var err error
		if record, err = decode(); err != nil {
			return nil, err
		}
	}
	if m.young == nil || m.size >= memoBytes {
		m.young, m.old, m.size = map[string]*R{}, m.young, 0
	}
	m.young[string(data)], m.size = record, m.size+len(data)
	return record, nil
}
