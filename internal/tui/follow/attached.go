package follow

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
)

// Attachment is text that goes to the model after what a person has typed, such as a file.
type Attachment struct {
	// Name is one line, such as a path or a command.
	Name, Text string
}

const attachedLead = "\n\nAttached: "

// Attach makes one prompt of them all. Each is fenced, so that none can pass for the person's words.
func Attach(typed string, attachments ...Attachment) string {
	var prompt strings.Builder
	prompt.WriteString(typed)
	for _, a := range attachments {
		fence := text.Fence(a.Text, 3)
		fmt.Fprintf(&prompt, "%s%q\n%s\n%s\n%[3]s", attachedLead, a.Name, fence, a.Text)
	}
	return prompt.String()
}

// Detach undoes [Attach]. Any other prompt is all typed.
func Detach(prompt string) (typed string, attachments []Attachment) {
	at := strings.Index(prompt, attachedLead+`"`)
	if at < 0 {
		return prompt, nil
	}
	for rest := prompt[at:]; rest != ""; {
		head, led := strings.CutPrefix(rest, attachedLead)
		quoted, head, _ := strings.Cut(head, "\n")
		fence, body, _ := strings.Cut(head, "\n")
		name, err := strconv.Unquote(quoted)
		body, after, closed := strings.Cut(body, "\n"+fence)
		if !led || err != nil || !closed || !strings.HasPrefix(fence, "```") {
			return prompt, nil
		}
		attachments, rest = append(attachments, Attachment{name, body}), after
	}
	return prompt[:at], attachments
}
