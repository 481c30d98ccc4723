package store

import (
	"fmt"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// How many of a turn's newest items are looked at for its latest call, and for its to-do list.
const stepItems, todoItems = 16, 256

// AddTurn gives a summary its latest turn. A turn that cannot be read does not keep its thread from being listed.
func (tx Tx) AddTurn(summary *thread.Summary) {
	if summary.LatestTurnID == "" {
		return
	}
	tx.Tolerate(func() {
		turn, _ := tx.findTurn(tx.Spans(summary.ID), summary.LatestTurnID)
		var call, list decide.Item
		if turn.Status == thread.InProgress {
			call, list = tx.recentItem(turn, stepItems, `"tool_name":`), tx.recentItem(turn, todoItems, `"todos":[`)
		}
		if call.Metadata.Todos != nil {
			call.Summary = "" // The list says more than the call that wrote it.
		}
		if tx.OK() {
			summary.LatestTurn = turn.Summary(call.Summary, list.Metadata.Todos)
		}
	})
}

// recentItem returns the last of an active turn's newest items whose record holds a text, or the zero item.
func (tx Tx) recentItem(turn *decide.Turn, among int, text string) decide.Item {
	for item := range rows(tx, decodeItem, `SELECT thread_id, seq, record, NULL FROM (
			SELECT thread_id, seq, record FROM items WHERE thread_id = $1 AND seq > $2 ORDER BY seq DESC LIMIT $3
		) AS recent WHERE `+tx.RecordHolds(`$4`)+` ORDER BY seq DESC LIMIT 1`,
		turn.ThreadID, turn.Seq, among, []byte(text)) {
		if item.TurnID == turn.ID {
			return *item
		}
	}
	return decide.Item{}
}

// RecordHolds is a condition that a row's record has the bytes in a placeholder. With it the database passes over
// the rows that are not worth decoding.
func (tx Tx) RecordHolds(placeholder string) string {
	return fmt.Sprintf(tx.Pick(`instr(record, %s)`, `position(%s IN record)`), placeholder) + ` > 0`
}
