package archive

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Markdown writes records for a person to read. It cannot be imported.
type Markdown struct {
	// out keeps its first error for Close.
	out   *bufio.Writer
	turns int
}

// NewMarkdown writes nothing yet.
func NewMarkdown(to io.Writer) *Markdown { return &Markdown{out: bufio.NewWriterSize(to, bufferBytes)} }

// Close writes what is left.
func (m *Markdown) Close() error { return m.out.Flush() }

// Write adds a record, if it says something that a reader wants.
func (m *Markdown) Write(record Record) error {
	switch record.Type {
	case TypeThread:
		m.thread(record.Thread)
	case TypeTurn:
		m.turn(record.Turn)
	case TypeItem:
		m.item(record.Item)
	case TypeMessage:
		m.private(record.Message)
	}
	return nil
}

func (m *Markdown) paragraph(format string, args ...any) {
	_, _ = m.out.WriteString(printable(fmt.Sprintf(format, args...)) + "\n\n")
}

func (m *Markdown) thread(th *thread.Thread) {
	title := cmp.Or(inline(th.Title), "Thread "+string(th.ID))
	facts := []string{"- Thread: " + code(string(th.ID)), "- Created: " + moment(th.CreatedAt)}
	if th.ParentThreadID != "" {
		title = "Child agent " + string(th.ID)
		facts = append(facts, "- Parent: "+code(string(th.ParentThreadID)))
	}
	if th.Model != "" {
		facts = append(facts, "- Model: "+code(th.Model))
	}
	m.turns = 0
	m.paragraph("# %s\n\n%s\n- Workspace: %s", title, strings.Join(facts, "\n"), code(th.Workspace))
	if th.SystemPrompt != "" {
		m.paragraph("**System prompt**\n\n%s", quote(th.SystemPrompt))
	}
}

func (m *Markdown) turn(turn *thread.Turn) {
	m.turns++
	facts := []string{moment(turn.CreatedAt), status(turn.Status)}
	if turn.DurationMS != nil {
		facts = append(facts, (time.Duration(*turn.DurationMS) * time.Millisecond).String())
	}
	if u := turn.Usage; u != nil {
		facts = append(facts, fmt.Sprintf("%d tokens in, %d out", u.InputTokens, u.OutputTokens))
	}
	m.paragraph("## Turn %d\n\n*%s*", m.turns, strings.Join(facts, ", "))
	if len(turn.ItemIDs) == 0 {
		m.paragraph("**User**\n\n%s", quote(turn.InputSummary))
	}
}

var speakers = map[thread.ItemKind]string{
	thread.KindUserMessage: "User", thread.KindAgentMessage: "Agent", thread.KindAgentReasoning: "Reasoning",
	thread.KindError: "Error",
}

func (m *Markdown) item(item *thread.Item) {
	var ending string
	if item.Status != thread.Completed && item.Kind != thread.KindError {
		ending = " (" + status(item.Status) + ")"
	}
	switch meta := item.Metadata; {
	case meta.Superseded:
	case speakers[item.Kind] != "":
		m.paragraph("**%s**%s\n\n%s", speakers[item.Kind], ending, quote(item.Detail))
		for _, file := range meta.Files {
			m.paragraph("Attached: %s", code(file.Name))
		}
	case meta.AgentID != "":
		m.paragraph("**Child agent** %s%s", code(string(meta.AgentID)), ending)
	case item.Kind == thread.KindStatus || item.Kind == thread.KindCompaction:
		m.paragraph("*%s*%s", inline(cmp.Or(item.Summary, string(item.Kind))), ending)
	default:
		m.paragraph("**Tool** %s%s", code(cmp.Or(meta.ToolName, "result")), ending)
		if meta.Diff != "" {
			m.fence("diff", meta.Diff)
		} else if input := new(bytes.Buffer); json.Indent(input, meta.Input, "", "  ") == nil {
			m.fence("json", input.String())
		}
		m.fence("text", item.Detail)
	}
}

// private shows what only the model was told.
func (m *Markdown) private(message *transcript.Message) {
	for _, block := range message.Blocks {
		switch {
		case block.Text == "" || message.Role == transcript.Assistant:
			continue
		case message.Summary:
			m.paragraph("**Private: summary**")
		case block.Type == transcript.Result:
			m.paragraph("**Private: result of call** %s", code(string(block.CallID)))
		default:
			m.paragraph("**Private: note to the model**")
		}
		m.fence("text", block.Text)
	}
}

func (m *Markdown) fence(language, content string) {
	if content = printable(content); content != "" {
		m.paragraph("%s%s\n%s\n%[1]s", text.Fence(content, 3), language, strings.TrimSuffix(content, "\n"))
	}
}

// quote keeps a message's own Markdown, and ends whatever that leaves open.
func quote(text string) string {
	return "> " + strings.ReplaceAll(strings.TrimRight(printable(text), "\n"), "\n", "\n> ")
}

func code(content string) string {
	content = strings.Join(strings.Fields(printable(content)), " ")
	fence := text.Fence(content, 1)
	if len(fence) > 1 {
		content = " " + content + " "
	}
	return fence + content + fence
}

var escapeMarkup = strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "<", `\<`)

func inline(text string) string { return escapeMarkup.Replace(strings.Join(strings.Fields(text), " ")) }

// printable keeps escape sequences from a terminal that shows the export.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case unicode.IsControl(r) && r != '\n' && r != '\t':
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func status(s thread.Status) string { return strings.ReplaceAll(string(s), "_", " ") }

func moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
