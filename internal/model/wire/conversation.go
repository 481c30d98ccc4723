package wire

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/media"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/thread"
)

// What the history says where a service demands a message that nobody wrote.
const (
	FillerUser    = "Continue."
	EmptyResult   = "(no output)"
	MissingResult = "Error: this call has no recorded result. It may not have run."
	UnseenImage   = "[An image was left out: this model cannot read it.]"
	RefusedImage  = "[An image was left out: the model service refused it.]"
	UnreadPDF     = "[This PDF was left out, since this model cannot read it. Tell the user.]"
)

// Conversation repairs a transcript into a history that a service accepts. It
// is the only place that does. The result depends on the messages alone, not on
// how they were batched or on which requests were made between them.
type Conversation struct {
	model   *Model
	history History
	// tail is what came after that, which later messages may still change.
	tail    Tail
	usedIDs idSet
	// unread says that the tail has lost a PDF, which the model is known not to take.
	unread bool
}

// Reply is an assistant message with text, calls or both.
type Reply struct {
	Text string
	// Reasoning is empty unless this model wrote the message.
	Reasoning []transcript.Block
	// Calls are fit to send. Each has its Opaque only if this model made it.
	Calls []model.Call
}

// Tail is the answer to one assistant message: a result for each call, in call
// order, and then the parts of at most one user message.
type Tail struct {
	Results []Result
	User    []Part
}

// Result answers a call. Its text is never blank.
type Result struct {
	CallID thread.CallID
	Text   string
	Failed bool
	Images []Part

	storedID thread.CallID
	answered bool
}

// Part is a piece of a user message: text, an image's URL, or a PDF's base64 with its name.
type Part struct {
	Text, Image string
	PDF, Name   string
}

// IsText reports whether the part is neither an image nor a PDF.
func (p Part) IsText() bool { return p.Image == "" && p.PDF == "" }

// PDFURL is a PDF as a data URL.
func (p Part) PDFURL() string { return "data:" + thread.MediaPDF + ";base64," + p.PDF }

// UserWithImages returns the user's parts after the results' images, for the
// wires on which a result is only text.
func (t Tail) UserWithImages() []Part {
	var parts []Part
	for _, result := range t.Results {
		if len(result.Images) > 0 {
			parts = append(parts, Part{Text: "Images from tool call " + string(result.CallID) + ":"})
			parts = append(parts, result.Images...)
		}
	}
	if parts == nil {
		return t.User
	}
	return append(parts, t.User...)
}

func (t Tail) size() int {
	return lists.Sum(t.Results, func(r Result) int { return len(r.Text) }) +
		lists.Sum(t.UserWithImages(), func(p Part) int { return len(p.Text) + len(p.Image) + len(p.PDF) })
}

// Append implements [model.Conversation].
func (c *Conversation) Append(messages ...transcript.Message) {
	for _, message := range messages {
		if message.Clears > 0 && c.model.endpoint.Quirks.BoundReasoning {
			c.history = c.history.without(Reasoning)
		}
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

// Size implements [model.Conversation].
func (c *Conversation) Size() int {
	const bytesPerID, bytesPerEdit = 64, 48
	return cap(c.history.Buffer) + len(c.history.edits)*bytesPerEdit + c.tail.size() + len(c.usedIDs)*bytesPerID
}

// Blank reports whether text is only white space.
func Blank(text string) bool { return strings.TrimSpace(text) == "" }

func (c *Conversation) addUser(block transcript.Block) {
	if !Blank(block.Text) {
		c.tail.User = append(c.tail.User, Part{Text: block.Text})
	}
	c.tail.User = append(c.tail.User, lists.Map(block.Images, c.model.imagePart)...)
	if block.PDF != "" && c.model.endpoint.Quirks.TextOnly {
		c.tail.User, c.unread = append(c.tail.User, Part{Text: UnreadPDF}), true
	} else if block.PDF != "" {
		c.tail.User = append(c.tail.User, Part{PDF: block.PDF, Name: block.Name})
	}
}

// addResult drops a result that no open call waits for.
func (c *Conversation) addResult(block transcript.Block) {
	i := slices.IndexFunc(c.tail.Results, func(r Result) bool { return r.storedID == block.CallID && !r.answered })
	if i < 0 {
		return
	}
	result := &c.tail.Results[i]
	result.answered, result.Text, result.Failed = true, block.Text, block.IsError
	if Blank(result.Text) {
		result.Text = EmptyResult
	}
	// Most wires have no error flag, so the text must carry it.
	if block.IsError && !strings.EqualFold(result.Text[:min(len(result.Text), len("error"))], "error") {
		result.Text = "Error: " + result.Text
	}
	for _, url := range block.Images {
		if p := c.model.imagePart(url); p.Image == "" {
			result.Text += "\n" + p.Text
		} else {
			result.Images = append(result.Images, p)
		}
	}
}

// addAssistant closes the tail, unless the message has nothing to say.
func (c *Conversation) addAssistant(message transcript.Message) {
	own := message.Origin == c.model.origin
	var reply Reply
	var next Tail
	for _, block := range message.Blocks {
		switch {
		case block.Type == transcript.Text && !Blank(block.Text):
			if reply.Text != "" {
				reply.Text += separator
			}
			reply.Text += block.Text
		case block.Type == transcript.Reasoning && own:
			reply.Reasoning = append(reply.Reasoning, block)
		case block.Type == transcript.Call:
			call := c.fitCall(block, own)
			reply.Calls = append(reply.Calls, call)
			next.Results = append(next.Results,
				Result{CallID: call.ID, Text: MissingResult, Failed: true, storedID: block.CallID})
		}
	}
	if reply.Text != "" || len(reply.Calls) > 0 {
		c.close(reply)
		c.tail, c.unread = next, false
	}
}

// close encodes the tail and the reply to it.
func (c *Conversation) close(reply Reply) {
	if len(c.history.edits) > 0 || c.tail.hasImages() {
		// What the request for this reply had to leave out would be refused again.
		c.history, c.tail = reply.layout().appliedTo(c.history, c.tail)
	}
	h := &c.history
	from := len(h.Buffer)
	c.model.writeTail(&h.Buffer, c.tail)
	if h.lastReply = len(h.Buffer); c.tail.hasImages() {
		var blind rawjson.Buffer
		c.model.writeTail(&blind, c.tail.blind())
		h.edits = append(h.edits, edit{from, h.lastReply, images, string(blind)})
	}
	c.model.protocol.WriteReply(h, c.model.endpoint.Quirks, reply)
}

func (c *Conversation) fitCall(block transcript.Block, own bool) model.Call {
	id := string(block.CallID)
	fits := Plain(id, MaxNameBytes)
	if takes := c.model.protocol.TakesID; takes != nil {
		fits = takes(c.model.endpoint.Quirks, id, own)
	}
	call := model.Call{ID: c.usedIDs.claimForWire(id, fits), Name: wireName(block.Name)}
	// Arguments that do not parse would fail every later request: send {}.
	call.Input, _ = model.CleanInput(block.Input)
	if own {
		call.Opaque = block.Opaque
	}
	return call
}

// writeTail never writes nothing, so no history starts or ends with an
// assistant message or has two in a row.
func (m *Model) writeTail(out *rawjson.Buffer, tail Tail) {
	if len(tail.Results) == 0 && len(tail.User) == 0 {
		tail.User = []Part{{Text: FillerUser}}
	}
	m.protocol.WriteTail(out, m.endpoint.Quirks, tail)
}

// imagePart turns an image that the service would refuse, in this request and
// in every later one, into a note.
func (m *Model) imagePart(url string) Part {
	inline := strings.HasPrefix(url, "data:image/")
	switch {
	case m.endpoint.Quirks.TextOnly:
	case strings.HasPrefix(url, "https://"), strings.HasPrefix(url, "http://"), inline && m.protocol.MaxImageBytes == 0:
		return Part{Image: url}
	case inline:
		// It goes by the bytes, since a wrong label is refused too.
		_, data, _ := Inline(url)
		image, err := base64.StdEncoding.DecodeString(data)
		fits := err == nil && len(data) <= m.protocol.MaxImageBytes && !strings.ContainsAny(data, "\r\n")
		if mediaType, common := media.Image(image); fits && common {
			return Part{Image: "data:" + mediaType + ";base64," + data}
		}
	}
	return Part{Text: UnseenImage}
}

// Inline takes a base64 data URL apart.
func Inline(url string) (mediaType, data string, ok bool) {
	rest, isData := strings.CutPrefix(url, "data:")
	mediaType, data, ok = strings.Cut(rest, ";base64,")
	return mediaType, data, ok && isData
}

// hasImages counts a PDF as one, since services show a model its pages.
func (t Tail) hasImages() bool {
	return slices.ContainsFunc(t.UserWithImages(), func(p Part) bool { return !p.IsText() })
}

// withoutPDFs returns a copy with a note for each.
func (t Tail) withoutPDFs() Tail {
	t.User = slices.Clone(t.User)
	for i, part := range t.User {
		if part.PDF != "" {
			t.User[i] = Part{Text: UnreadPDF}
		}
	}
	return t
}

// blind returns a copy with a note for each image and PDF.
func (t Tail) blind() Tail {
	t = Tail{Results: slices.Clone(t.Results), User: t.withoutPDFs().User}
	for i, result := range t.Results {
		t.Results[i].Text += strings.Repeat("\n"+RefusedImage, len(result.Images))
		t.Results[i].Images = nil
	}
	for i, part := range t.User {
		if part.Image != "" {
			t.User[i] = Part{Text: RefusedImage}
		}
	}
	return t
}
