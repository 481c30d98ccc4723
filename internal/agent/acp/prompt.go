package acp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxHistoryBytes = 128 << 10
	maxRetoldBytes  = 2 << 10

	historyLead = "Here is an earlier part of this conversation, which you have not seen. " +
		"It is only context: act on the message that follows it.\n\n"
	briefLead = "Standing instructions for this conversation, in place of any earlier ones:\n\n"
	planBrief = "This is plan mode. Read and plan, but change no file and run no command: that would be denied."

	withheldBrief = "These variables look like secrets, and are withheld from your environment: %s. " +
		"If you need one, ask the user to grant it, with --grant NAME or under [granted] in holdfast's config."
)

// history retells, as text, the newest of the messages that a session has missed.
type history struct {
	// whole says that the session is new. Any other has missed only user messages,
	// of turns that ended before they were sent.
	whole bool
	texts []string
	size  int
	cut   bool
}

func (h *history) read(message transcript.Message) {
	if message.Role != transcript.User && !h.whole {
		return
	}
	for _, b := range message.Blocks {
		switch {
		case message.Summary:
			h.add("", b.Text, maxHistoryBytes/2)
		case message.Role == transcript.User:
			h.add("User: ", b.Text, maxHistoryBytes/4)
			for _, file := range b.Files {
				h.add("Left out here: ", agent.Attached(file), maxRetoldBytes)
			}
		case b.Type == transcript.Text:
			h.add("Assistant: ", b.Text, maxHistoryBytes/4)
		case b.Type == transcript.Call:
			h.add("Tool call "+b.Name+": ", string(b.Input), maxRetoldBytes)
		case b.Type == transcript.Result:
			h.add("Result: ", b.Text, maxRetoldBytes)
		}
	}
}

func (h *history) add(label, said string, limit int) {
	said = label + text.Clip(said, limit)
	h.texts, h.size = append(h.texts, said), h.size+len(said)
	for h.size > maxHistoryBytes {
		h.texts, h.size, h.cut = h.texts[1:], h.size-len(h.texts[0]), true
	}
}

func (h *history) String() string {
	retold := strings.Join(h.texts, "\n\n")
	if h.cut {
		retold = "[Earlier messages are left out.]\n\n" + retold
	}
	return historyLead + "<history>\n" + retold + "\n</history>\n\n"
}

// compose returns the next prompt, and the session as it is once that is sent. The
// request is the transcript's last user message: the turn's prompt, or its steers.
func (r *run) compose(ctx context.Context) ([]sdk.ContentBlock, decide.Session, error) {
	session := r.agent.session
	all := history{whole: session.Told == 0}
	var missed history
	var request transcript.Message
	err := r.turn.Transcript(ctx, session.Told, func(message transcript.Message) {
		if message.Role == transcript.User {
			missed, request, session.Told = all, message, message.N
		}
		all.read(message)
	})
	var blocks []sdk.ContentBlock
	if len(missed.texts) > 0 {
		blocks = append(blocks, sdk.TextBlock(missed.String()))
	}
	if brief, digest := briefOf(r.turn.View().Settings, r.withheld); digest != session.Brief {
		blocks, session.Brief = append(blocks, sdk.TextBlock(briefLead+brief+"\n\n")), digest
	}
	// The user's words come last, since they are looked for at the end of a replayed history.
	said, _ := contentOf(request)
	unfolded, unreadable := agent.Unfold(ctx, r.turn, request)
	_, images := contentOf(unfolded)
	if blocks = append(blocks, r.documents(unfolded)...); said != "" {
		blocks = append(blocks, sdk.TextBlock(said))
	}
	return r.attach(blocks, images), session, cmp.Or(err, unreadable)
}

// documents returns the texts and PDFs of a message that has been unfolded.
func (r *run) documents(request transcript.Message) (blocks []sdk.ContentBlock) {
	for _, b := range request.Blocks {
		switch {
		case b.Name == "":
		case b.PDF == "":
			blocks = append(blocks, sdk.TextBlock(b.Text+"\n\n"))
		case r.agent.about.AgentCapabilities.PromptCapabilities.EmbeddedContext:
			blocks = append(blocks, sdk.TextBlock(b.Text+"\n\n"), sdk.ResourceBlock(sdk.EmbeddedResourceResource{
				BlobResourceContents: &sdk.BlobResourceContents{
					Uri: "attachment:" + url.PathEscape(b.Name), MimeType: new(thread.MediaPDF), Blob: b.PDF,
				},
			}))
		default:
			r.notify(fmt.Sprintf("The agent takes no PDFs, so it gets only the name of %q.", b.Name))
			blocks = append(blocks, sdk.TextBlock(b.Text+", which is left out, since you take no PDFs.\n\n"))
		}
	}
	return blocks
}

func contentOf(request transcript.Message) (said string, images []string) {
	texts := make([]string, len(request.Blocks))
	for i, b := range request.Blocks {
		texts[i], images = b.Text, append(images, b.Images...)
	}
	return strings.Join(texts, "\n\n"), images
}

// attach adds a prompt's images, which are data or web URLs.
func (r *run) attach(blocks []sdk.ContentBlock, images []string) []sdk.ContentBlock {
	if len(images) > 0 && !r.agent.about.AgentCapabilities.PromptCapabilities.Image {
		r.notify("The agent takes no images, so it gets only the text.")
		return blocks
	}
	for _, image := range images {
		if kind, data, inline := strings.Cut(image, ";base64,"); inline && strings.HasPrefix(kind, "data:") {
			blocks = append(blocks, sdk.ImageBlock(data, strings.TrimPrefix(kind, "data:")))
		} else {
			blocks = append(blocks, sdk.ResourceLinkBlock("image", image))
		}
	}
	return blocks
}

// briefOf stands in for a system prompt, which an agent takes from nobody. The
// digest is empty if there are no instructions.
func briefOf(settings thread.Thread, withheld []string) (brief, digest string) {
	if brief = settings.SystemPrompt; settings.Mode == thread.ModePlan {
		brief += "\n\n" + planBrief
	}
	if len(withheld) > 0 {
		brief += "\n\n" + fmt.Sprintf(withheldBrief, text.Summary(strings.Join(withheld, ", "), maxLabelBytes))
	}
	if brief = strings.TrimSpace(brief); brief == "" {
		return "None.", ""
	}
	return brief, fmt.Sprintf("%.8x", sha256.Sum256([]byte(brief)))
}
