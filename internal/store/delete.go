package store

import "github.com/holdfast-runtime/holdfast/thread"

// deleteTree removes a root and its descendants, after the event that says so
// has been written. That event takes the highest position before the others go,
// so no position that a client has seen is ever given again.
func (c *conn) deleteTree(root thread.ID) error {
	err := c.execIfSet(c.dialect.lockPositions)
	if err == nil {
		err = c.exec(`UPDATE events SET position = (`+lastPosition+`) + 1 WHERE thread_id = $1 AND name = $2`,
			string(root), string(thread.ThreadDeleted))
	}
	for ids := []thread.ID{root}; len(ids) > 0 && err == nil; ids = ids[1:] {
		var children []thread.ID
		if children, err = column[thread.ID](c, `SELECT id FROM threads WHERE parent_id = $1`, string(ids[0])); err == nil {
			ids, err = append(ids, children...), c.deleteThread(string(ids[0]))
		}
	}
	if err != nil {
		return err
	}
	return c.execIfSet(c.dialect.shrink)
}

func (c *conn) deleteThread(id string) error {
	return saveEach([]string{
		`events WHERE thread_id = $1 AND name <> '` + string(thread.ThreadDeleted) + `'`, `turns WHERE thread_id = $1`,
		`items WHERE thread_id = $1`, `transcript WHERE thread_id = $1`, `requests WHERE thread_id = $1`,
		`operations WHERE thread_id = $1`, `threads WHERE id = $1`,
	}, func(rows string) error { return c.exec(`DELETE FROM `+rows, id) })
}

func (c *conn) execIfSet(statement string) error {
	if statement == "" {
		return nil
	}
	return c.exec(statement)
}
