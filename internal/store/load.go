package store

import (
	"cmp"
	"errors"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// loadTree reads a tree's live state. Its cost does not grow with history.
func (c *conn) loadTree(target Target) (*decide.Tree, error) {
	tree := &decide.Tree{Root: target.Thread, Threads: map[thread.ID]*decide.Thread{}}
	if target.New {
		return tree, nil
	}
	if err := c.addThread(tree, target.Thread); err != nil {
		return nil, err
	}
	tree.Root = tree.Threads[target.Thread].Root()
	if err := cmp.Or(c.addThread(tree, tree.Root), c.addLive(tree)); err != nil {
		return nil, err
	}
	for _, turn := range tree.Turns {
		if err := c.addThread(tree, turn.ThreadID); err != nil {
			return nil, err
		}
	}
	return tree, nil
}

func (c *conn) addThread(tree *decide.Tree, id thread.ID) (err error) {
	if tree.Threads[id] == nil {
		tree.Threads[id], err = c.thread(id)
	}
	return err
}

func (c *conn) thread(id thread.ID) (*decide.Thread, error) {
	var data []byte
	var last thread.Seq
	found, err := c.one(`SELECT record, (SELECT coalesce(max(seq), 0) FROM events WHERE thread_id = $1) FROM threads WHERE id = $1`,
		[]any{string(id)}, &data, &last)
	if !found {
		return nil, cmp.Or(err, decide.NotFound("thread", id))
	}
	th, err := decodeThread(id, data)
	if err == nil {
		th.LastSeq = last
	}
	return th, err
}

const liveRows = `
	SELECT 'turn', thread_id, seq, record, prompt FROM turns WHERE live_root = $1
	UNION ALL SELECT 'item', thread_id, seq, record, detail FROM items WHERE live_root = $1
	UNION ALL SELECT 'request', thread_id, item_seq, record, NULL FROM requests WHERE live_root = $1
	UNION ALL SELECT 'operation', thread_id, n, record, NULL FROM operations WHERE live_root = $1`

func (c *conn) addLive(tree *decide.Tree) error {
	var (
		kind       string
		id         thread.ID
		seq        thread.Seq
		data, text []byte
	)
	err := c.each(liveRows, []any{string(tree.Root)}, []any{&kind, &id, &seq, &data, &text}, func() error {
		switch kind {
		case "turn":
			turn, err := decodeTurn(id, seq, data)
			turn.Prompt = string(text)
			tree.Turns = append(tree.Turns, turn)
			return err
		case "item":
			item, err := decodeItem(id, seq, data, text)
			tree.Items = append(tree.Items, item)
			return err
		case "request":
			r := new(decide.Request)
			tree.Requests = append(tree.Requests, r)
			return decode(data, r, "a request of thread %s", id)
		default:
			op := new(decide.Operation)
			tree.Operations = append(tree.Operations, op)
			return decode(data, op, "an operation of thread %s", id)
		}
	})
	slices.SortStableFunc(tree.Turns, func(a, b *decide.Turn) int { return cmp.Compare(a.Seq, b.Seq) })
	slices.SortStableFunc(tree.Items, func(a, b *decide.Item) int { return cmp.Compare(a.Seq, b.Seq) })
	slices.SortStableFunc(tree.Requests, func(a, b *decide.Request) int { return cmp.Compare(a.Call, b.Call) })
	return err
}

var errMissing = errors.New("it is missing")

func (c *conn) turnAt(id thread.ID, seq thread.Seq) (*decide.Turn, error) {
	var data []byte
	found, err := c.one(`SELECT record FROM turns WHERE thread_id = $1 AND seq = $2`, []any{string(id), int64(seq)}, &data)
	if !found {
		return nil, cmp.Or(err, unreadable(errMissing, "the turn at %d in thread %s", seq, id))
	}
	return decodeTurn(id, seq, data)
}

func (c *conn) itemAt(id thread.ID, seq thread.Seq) (*decide.Item, error) {
	var data, detail []byte
	found, err := c.one(`SELECT record, detail FROM items WHERE thread_id = $1 AND seq = $2`, []any{string(id), int64(seq)}, &data, &detail)
	if !found {
		return nil, cmp.Or(err, unreadable(errMissing, "the item at %d in thread %s", seq, id))
	}
	return decodeItem(id, seq, data, detail)
}
