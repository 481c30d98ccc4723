// Package thread defines the records, events and errors that holdfast shows
// to its clients. Their JSON form is the wire format of the HTTP API.
//
// A thread is a conversation. It has one active turn at a time, and a turn
// is made of items: messages, reasoning and tool calls. Every change to them
// is an [Event] in the thread's log, and a [Snapshot] is that log's effect up
// to one point.
package thread
