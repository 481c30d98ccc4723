// Package transcript defines a thread's private record: the conversation as
// the model sees it. It is append-only and independent of any model wire.
package transcript

import (
	"encoding/json"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Role says who wrote a message.
type Role string

// The roles. A [Tool] message holds only [Result] blocks.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// Message is one entry of the transcript. The results of one reply's calls
// may be spread over several messages, in the order that they finished.
type Message struct {
	Role   Role    `json:"role"`
	Blocks []Block `json:"blocks"`
	// Origin names the route that wrote an assistant message. Signatures and
	// Opaque data are replayed only to that route.
	Origin string `json:"origin,omitempty"`
	// Summary marks a user message that stands for all the messages before it.
	Summary bool `json:"summary,omitempty"`
	// Aside marks the runtime's own words. As the assistant's, they close a turn that
	// did not complete, after what the model had said. As the user's, they are a
	// remark that asks for nothing.
	Aside bool `json:"aside,omitempty"`
	// AfterStop marks a prompt that follows a turn which did not complete. A history
	// that was written elsewhere may lack that turn's aside.
	AfterStop bool `json:"after_stop,omitempty"`
	// LeavesOut marks a message that is not sent itself. Its text stands in for what
	// was said in some earlier ones.
	LeavesOut Gap `json:"leaves_out,omitzero"`
	// Clears marks a message that is not sent itself either. It takes the output of calls out of the
	// model's view, up to the message that is so far back.
	Clears int `json:"clears,omitempty"`
	// TakesBack, on a prompt, counts the messages just before it that are as if they had never been.
	TakesBack int `json:"takes_back,omitempty"`
	// Facts, on a history's first reply, are those in the system prompt that it answered. On a later
	// remark they are the changes that it tells of.
	Facts []Fact `json:"facts,omitempty"`
	// Expands marks a message that says what the commands in the prompts before it stand for.
	Expands bool `json:"expands,omitempty"`
	// N is the message's place in its transcript, from 1. The store sets it.
	N int `json:"-"`
}

// Fact is one part of the model's instructions that may change. One with no text is withdrawn.
type Fact struct {
	// Key is also its heading.
	Key  string `json:"key"`
	Text string `json:"text,omitempty"`
}

// Gap is a run of messages, from First to Last. Both count back from the message
// that names them, for which the one just before is 1.
type Gap struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// BlockType says what a block holds.
type BlockType string

// The block types.
const (
	Text      BlockType = "text"
	Reasoning BlockType = "reasoning"
	Call      BlockType = "call"
	Result    BlockType = "result"
)

// Block is one part of a message.
type Block struct {
	Type BlockType `json:"type"`
	// Item, in a stored block, points to the public item that already holds
	// the start of Text or, for a call, its id, name and input. The store
	// fills those in and clears Item when it loads the block.
	Item thread.Seq `json:"item,omitempty"`
	Text string     `json:"text,omitempty"`

	CallID thread.CallID `json:"call_id,omitempty"`
	Name   string        `json:"name,omitempty"`
	// Input is always a JSON object.
	Input   json.RawMessage `json:"input,omitempty"`
	IsError bool            `json:"is_error,omitempty"`
	// Images are the http(s) or data URLs that a result or a prompt carries.
	Images []string `json:"images,omitempty"`
	// Files are a prompt's uploads. PDF is never stored: it is the base64 of one, called Name, on its way to a model.
	Files []thread.File `json:"files,omitempty"`
	PDF   string        `json:"-"`

	// Form says how much of a result's text the model gets. Packed, if set, is the deflated output of
	// which Text is already an excerpt.
	Form   Form   `json:"form,omitempty"`
	Packed []byte `json:"packed,omitempty"`

	// Saw is the content of a file that a result made known to the model.
	Saw FileVersion `json:"saw,omitzero"`
	// Memos follow Text, and outlast it.
	Memos []Memo `json:"memos,omitempty"`
	// Lasting marks a result that is never cleared, such as a person's answer.
	Lasting bool `json:"lasting,omitempty"`

	Signature string `json:"signature,omitempty"`
	// Opaque is provider data that must go back unchanged with this block.
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// Memo is text that goes on governing the work, such as a skill or a to-do list. It is never clipped or
// cleared, and the newest of each key is repeated after every summary.
type Memo struct {
	Key string `json:"key,omitempty"`
	// Text says in its first line what it is. If it is empty, the key is forgotten.
	Text string `json:"text,omitempty"`
	// Quiet says that the model knows it already, and so gets it only after a summary.
	Quiet bool `json:"quiet,omitempty"`
}

// Form is the kind of a result's text. The zero value is for one that its tool has cut to size.
type Form string

// The forms. The model gets an excerpt of a long one, and a program's output as a terminal would show it.
const (
	Long     Form = "long"
	Terminal Form = "terminal"
)

// FileVersion names a file's content at one time.
type FileVersion struct {
	// Path is absolute, with symlinks resolved.
	Path string `json:"path"`
	Hash string `json:"hash"`
	// Lines are the first and last that a read showed in full. They are zero if the model wrote the content.
	Lines [2]int `json:"lines,omitzero"`
}
