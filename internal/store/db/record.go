package db

import (
	"errors"
	"fmt"

	json2 "github.com/go-json-experiment/json"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A row's truth is its record, in JSON. Its other columns are there to find it.

// Encode leaves <, > and & alone, so a tool call's input goes back to the model as the model wrote it.
func (tx *Tx) Encode(record any) []byte {
	encoded, err := rawjson.Encode(record)
	tx.Fail(err)
	return encoded
}

// Decode reads a record. The format and its arguments name it, should it be unreadable.
func (tx *Tx) Decode(data []byte, record any, format string, args ...any) {
	if err := json2.Unmarshal(data, record, rawjson.Decoding); err != nil {
		tx.Fail(Unreadable(err, format, args...))
	}
}

// ErrMissing is why a record that others refer to is unreadable.
var ErrMissing = errors.New("it is missing")

// Unreadable reports damage to the record that the format and its arguments name.
func Unreadable(cause error, format string, args ...any) error {
	return thread.Errorf(thread.CodeDamaged, "the stored record of %s is unreadable: %v",
		fmt.Sprintf(format, args...), cause)
}

// Decode reads the record that a query for one column finds, and reports whether there is one.
func (q Query) Decode(record any, format string, args ...any) bool {
	var data []byte
	if !q.Scan(&data) {
		return false
	}
	q.tx.Decode(data, record, format, args...)
	return q.tx.OK()
}

// Tolerate runs work, and reports whether it met an unreadable record. The transaction goes on all the same.
func (tx *Tx) Tolerate(work func()) (damaged bool) {
	if !tx.OK() {
		return false
	}
	if work(); thread.CodeOf(tx.err) == thread.CodeDamaged {
		tx.err, damaged = nil, true
	}
	return damaged
}
