package chat

import (
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// What the history says where a service demands a message that nobody wrote.
const (
	fillerUser      = "Continue."
	fillerAssistant = "OK."
	fillerReasoning = "(none)"
	emptyResult     = "(no output)"
	missingResult   = "Error: this call has no recorded result. It may not have run."
	unseenImage     = "[An image was left out: this model cannot read it.]"
)

// conversation repairs a transcript into a history that a service accepts. It
// is the only place that does. The result depends on the messages alone, not on
// how they were batched or on which requests were made between them.
type conversation struct {
	model *Model
	// closed is every message up to the latest assistant message, each followed
	// by a comma. It only grows, so a request in flight can share it.
	closed []byte
	// tail is what came after, which later messages may still change.
	tail    tail
	usedIDs idSet
}

// tail is the answer to one assistant message.
type tail struct {
	calls []openCall
	user  []part
}

// openCall is a call and, once it has come, its result.
type openCall struct {
	id       thread.CallID
	wireID   string
	answered bool
	result   string
	images   []part
}

// part is a piece of a user message: text or an image.
type part struct {
	text, image string
}

func (c *conversation) Append(messages ...transcript.Message) {
	for _, message := range messages {
		if message.Role == transcript.Assistant {
			c.addAssistant(message)
			continue
		}
		for _, block := range message.Blocks {
			switch block.Type {
			case transcript.Result:
				c.addResult(block)
			case transcript.Text:
				c.addUser(block)
			}
		}
	}
}

func (c *conversation) Size() int {
	const bytesPerID = 64
	return cap(c.closed) + c.tail.size() + len(c.usedIDs)*bytesPerID
}

func (t tail) size() int {
	size := partsSize(t.user)
	for _, call := range t.calls {
		size += len(call.result) + partsSize(call.images)
	}
	return size
}

func partsSize(parts []part) (size int) {
	for _, p := range parts {
		size += len(p.text) + len(p.image)
	}
	return size
}

func (c *conversation) addUser(block transcript.Block) {
	if !blank(block.Text) {
		c.tail.user = append(c.tail.user, part{text: block.Text})
	}
	c.tail.user = append(c.tail.user, c.imageParts(block.Images)...)
}

// addResult drops a result that no open call waits for.
func (c *conversation) addResult(block transcript.Block) {
	i := slices.IndexFunc(c.tail.calls, func(call openCall) bool { return call.id == block.CallID && !call.answered })
	if i < 0 {
		return
	}
	call := &c.tail.calls[i]
	call.answered, call.result = true, block.Text
	if blank(call.result) {
		call.result = emptyResult
	}
	// The wire has no error flag, so the text must carry it.
	if block.IsError && !strings.EqualFold(call.result[:min(len(call.result), len("error"))], "error") {
		call.result = "Error: " + call.result
	}
	for _, p := range c.imageParts(block.Images) {
		if p.image == "" {
			call.result += "\n" + p.text
		} else {
			call.images = append(call.images, p)
		}
	}
}

func (c *conversation) imageParts(urls []string) []part {
	var parts []part
	for _, url := range urls {
		usable := strings.HasPrefix(url, "data:image/") || strings.HasPrefix(url, "https://") || strings.HasPrefix(url, "http://")
		if usable && !c.model.endpoint.Quirks.TextOnly {
			parts = append(parts, part{image: url})
		} else {
			parts = append(parts, part{text: unseenImage})
		}
	}
	return parts
}

// addAssistant closes the tail, unless the message has nothing to say.
func (c *conversation) addAssistant(message transcript.Message) {
	own := message.Origin == c.model.origin
	var reply assistantMessage
	var calls []openCall
	for _, block := range message.Blocks {
		switch {
		case block.Type == transcript.Text && !blank(block.Text):
			reply.addText(block.Text)
		case block.Type == transcript.Reasoning && own:
			reply.addReasoning(block)
		case block.Type == transcript.Call:
			wireID := c.usedIDs.claimForWire(string(block.CallID), own, c.model.endpoint.Quirks)
			calls = append(calls, openCall{id: block.CallID, wireID: wireID})
			reply.addCall(block, wireID, own)
		}
	}
	if reply.text == "" && len(calls) == 0 {
		return
	}
	c.closed = c.appendTail(c.closed)
	c.closed = reply.appendTo(c.closed, c.model.endpoint.Quirks)
	c.tail = tail{calls: calls}
}

// appendTail encodes the tail as it stands: a result for each call, in call
// order, and then at most one user message. It never encodes nothing, so no
// history starts or ends with an assistant message or has two in a row.
func (c *conversation) appendTail(out []byte) []byte {
	var user []part
	for _, call := range c.tail.calls {
		result := call.result
		if !call.answered {
			result = missingResult
		}
		out = appendToolMessage(out, call.wireID, result)
		// Tool messages hold only text.
		if len(call.images) > 0 {
			user = append(user, part{text: "Images from tool call " + call.wireID + ":"})
			user = append(user, call.images...)
		}
	}
	user = append(user, c.tail.user...)
	afterTool := len(c.tail.calls) > 0
	switch {
	case len(user) == 0 && afterTool:
		return out
	case len(user) == 0:
		return appendTextMessage(out, "user", fillerUser)
	case afterTool && c.model.endpoint.Quirks.NoUserAfterTool:
		out = appendTextMessage(out, "assistant", fillerAssistant)
	}
	return appendUserMessage(out, user)
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
