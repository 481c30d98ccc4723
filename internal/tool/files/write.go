package files

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/policy"
)

var writeTool = definition{
	name: "write",
	description: "Create a text file, with any missing directories, or replace all of one. " +
		"To change part of a file, use edit.",
	schema: `{"type":"object","properties":{` +
		`"path":{"type":"string","description":"Relative to the workspace, or absolute."},` +
		`"content":{"type":"string","description":"The whole file."}},"required":["path","content"]}`,
	access:   policy.Write,
	describe: func(args *arguments) string { return "Write " + args.optional("path") },
	plan:     planWrite,
}

func planWrite(at scope, args *arguments) (job, error) {
	name, content := args.nonEmpty("path"), args.text("content")
	switch {
	case args.err != nil:
		return job{}, args.err
	case strings.HasSuffix(name, "/"):
		return job{}, fmt.Errorf("%s names a directory: give a file, and its directories are made", name)
	case len(content) > maxFileBytes:
		return job{}, errTooLarge
	}
	t, err := at.locate(name)
	if err != nil {
		return job{}, err
	}
	before, err := t.load()
	if err != nil {
		return job{}, err
	}
	after := inStyleOf(before.content, content)
	report := fmt.Sprintf("Replaced %s (%s).", t, plural(countLines(after), "line"))
	if before.info == nil {
		report = fmt.Sprintf("Created %s (%s).", t, plural(countLines(after), "line"))
	} else if after == before.content {
		report = fmt.Sprintf("%s already has this content.", t)
	}
	planned, err := planChange(t, before, after, report)
	if !utf8.ValidString(before.content) {
		planned.caution = "The file has bytes that are not UTF-8, and this replaces them."
	}
	return planned, err
}

// inStyleOf gives content the byte-order mark and line endings of the file that
// it replaces: the model sees neither. Content with a CRLF has chosen its own.
func inStyleOf(existing, content string) string {
	body, marked := strings.CutPrefix(existing, bom)
	if marked {
		content = strings.TrimPrefix(content, bom)
	}
	if strings.Contains(body, "\r\n") && !strings.Contains(content, "\r\n") {
		content = splice(body, []int{0}, narrowEdits(toLF(body), content))
	}
	if marked {
		return bom + content
	}
	return content
}

func countLines(text string) int {
	count := strings.Count(text, "\n")
	if text != "" && !strings.HasSuffix(text, "\n") {
		count++
	}
	return count
}
