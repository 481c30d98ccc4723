package editor

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
	acp "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// maxLiveBytes is small, since each update sends the output again.
	maxLiveBytes   = 4 << 10
	maxOutputBytes = 32 << 10
)

// call is an item that the editor shows as a tool call. Only tail changes.
type call struct {
	thread.Item
	// path is the file that it is about, if any.
	path string
	tail string
}

func isCall(item thread.Item) bool {
	return item.Metadata.AgentID != "" || slices.Contains(
		[]thread.ItemKind{thread.KindToolCall, thread.KindFileChange, thread.KindCommand, thread.KindCompaction},
		item.Kind)
}

func (c *call) id() acp.ToolCallId { return acp.ToolCallId(c.ID) }

func (c *call) kind() acp.ToolKind {
	switch name := c.Metadata.ToolName; {
	case c.Kind == thread.KindFileChange || name == "write" || name == "edit":
		return acp.ToolKindEdit
	case c.Kind == thread.KindCommand || name == "bash":
		return acp.ToolKindExecute
	case name == "read":
		return acp.ToolKindRead
	case name == "grep" || name == "glob":
		return acp.ToolKindSearch
	case c.Kind == thread.KindCompaction || c.Metadata.AgentID != "" || name == "todo":
		return acp.ToolKindThink
	}
	return acp.ToolKindOther
}

func (v *view) call(id thread.ItemID) *call {
	return lists.Find(v.calls, func(c *call) bool { return c.ID == id })
}

func (v *view) startCall(item thread.Item) *call {
	c := &call{Item: item}
	if c.Detail = ""; item.Kind == thread.KindCompaction {
		c.Summary = "Compact the history"
	}
	var input struct {
		Path   string `json:"path"`
		Offset int64  `json:"offset"`
	}
	var locations []acp.ToolCallLocation
	// Any other tool's "path" could mean anything.
	if c.kind() != acp.ToolKindOther && json.Unmarshal(item.Metadata.Input, &input) == nil && input.Path != "" {
		if c.path = input.Path; !filepath.IsAbs(c.path) {
			c.path = filepath.Join(v.thread.Workspace, c.path)
		}
		if locations = []acp.ToolCallLocation{{Path: c.path}}; input.Offset > 0 {
			locations[0].Line = &input.Offset
		}
	}
	v.calls, v.fresh = append(v.calls, c), true
	v.send(acp.SessionUpdate{ToolCall: &acp.SessionUpdateToolCall{
		ToolCallId: c.id(), Title: cmp.Or(c.Summary, c.Metadata.ToolName, "Tool call"), Kind: c.kind(),
		Status: acp.ToolCallStatusInProgress, RawInput: item.Metadata.Input, Locations: locations,
	}})
	return c
}

func (v *view) showOutput(c *call, delta string) {
	if c.tail += delta; len(c.tail) > maxLiveBytes {
		c.tail = strings.ToValidUTF8(c.tail[len(c.tail)-maxLiveBytes:], "")
	}
	v.showProgress(c, c.tail)
}

func (v *view) showProgress(c *call, text string) {
	v.send(acp.UpdateToolCall(c.id(), acp.WithUpdateContent([]acp.ToolCallContent{codeBlock(text)})))
}

func (v *view) endCall(c *call, item thread.Item) {
	v.calls = slices.DeleteFunc(v.calls, func(other *call) bool { return other == c })
	status := acp.ToolCallStatusCompleted
	if item.Status != thread.Completed {
		status = acp.ToolCallStatusFailed
	}
	content, locations := c.change(item.Metadata.Diff)
	if output := strings.Trim(item.Detail+"\n"+item.Metadata.Error, "\n"); output != "" && len(content) == 0 {
		content = append(content, codeBlock(text.Clip(output, maxOutputBytes)))
	}
	v.send(acp.UpdateToolCall(c.id(),
		acp.WithUpdateStatus(status), acp.WithUpdateContent(content), acp.WithUpdateLocations(locations)))
}

// codeBlock keeps a tool's text from being read as Markdown.
func codeBlock(content string) acp.ToolCallContent {
	fence := text.Fence(content, 3)
	return acp.ToolContent(acp.TextBlock(fence + "\n" + strings.TrimSuffix(content, "\n") + "\n" + fence))
}

// change shows a unified diff as ACP wants it: text before and after. It gives
// one pair for each hunk, since the log does not hold whole files.
func (c *call) change(diff string) (content []acp.ToolCallContent, locations []acp.ToolCallLocation) {
	if diff == "" {
		return nil, nil
	}
	// A diff that was cut, or too large to make, has a notice in brackets.
	files, _, err := gitdiff.Parse(strings.NewReader(diff))
	if err != nil || len(files) != 1 || c.path == "" || strings.Contains(diff, "\n[") {
		return []acp.ToolCallContent{codeBlock(diff)}, nil
	}
	for _, hunk := range files[0].TextFragments {
		shown := acp.ToolDiffContent(c.path, side(hunk, gitdiff.Line.New))
		if !files[0].IsNew {
			shown.Diff.OldText = new(side(hunk, gitdiff.Line.Old))
		}
		content = append(content, shown)
		locations = append(locations, acp.ToolCallLocation{Path: c.path, Line: new(max(hunk.NewPosition, 1))})
	}
	return content, locations
}

func side(hunk *gitdiff.TextFragment, has func(gitdiff.Line) bool) string {
	var lines strings.Builder
	for _, line := range hunk.Lines {
		if has(line) {
			lines.WriteString(line.Line)
		}
	}
	return lines.String()
}
