package setup

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

// document is a Markdown file with optional front matter.
type document struct {
	fields []field
	body   string
	// bodyLine is the line at which the body begins.
	bodyLine int
}

// field is a key of the front matter. Each is parsed by itself and only when it is wanted,
// since real files are often not YAML as a whole: their descriptions hold colons and dialogues.
type field struct {
	key, raw string
	line     int
}

// fault is what is wrong with a line.
type fault struct {
	line  int
	cause string
}

var (
	fieldStart = text.Lazy(`^["']?([A-Za-z_][\w-]*)["']?\p{Zs}*:[\p{Zs}\t]*`)
	yamlLead   = text.Lazy(`^yaml: (line \d+: )?`)
)

func parse(content string) (doc document, _ *fault) {
	rest := strings.TrimLeft(content, " \t\n\uFEFF")
	opening, rest, _ := strings.Cut(rest, "\n")
	if strings.TrimSpace(opening) != "---" {
		return document{body: content, bodyLine: 1}, nil
	}
	blank, _, _ := strings.Cut(content, "---")
	first := lineAfter(blank)
	indent, number, start := "", first, 0
	for at := 0; at < len(rest); {
		line, _, _ := strings.Cut(rest[at:], "\n")
		end, trimmed := at+len(line), strings.TrimSpace(line)
		if number++; len(doc.fields) == 0 {
			indent = line[:len(line)-len(strings.TrimLeft(line, " \t"))]
		}
		switch match := fieldStart().FindStringSubmatch(strings.TrimPrefix(line, indent)); {
		case strings.TrimRight(strings.TrimPrefix(line, indent), " \t") == "---":
			doc.body, doc.bodyLine = rest[min(end+1, len(rest)):], number+1
			return doc, nil
		case match != nil:
			start = end - len(strings.TrimPrefix(line, indent)) + len(match[0])
			doc.fields = append(doc.fields, field{match[1], rest[start:end], number})
		case trimmed == "" || trimmed[0] == '#':
		case len(doc.fields) == 0 || doc.fields[len(doc.fields)-1].isWhole():
			return doc, &fault{number, "the front matter must have lines such as name: value"}
		default:
			doc.fields[len(doc.fields)-1].raw = rest[start:end]
		}
		at = end + 1
	}
	return doc, &fault{first, "the front matter that opens here has no closing ---"}
}

// isWhole reports whether no further line can belong to the field. Such a line is a key that was mistyped.
func (f field) isWhole() bool {
	return (fold(f.key) == "name" || fold(f.key) == "model") && strings.Trim(f.raw, "|>- ") != ""
}

// fold makes disallowedTools and Disallowed-Tools the same name.
func fold(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(name), "-", ""), "_", "")
}

// field returns the zero value for a key that is missing.
func (d document) field(key string) field {
	if i := slices.IndexFunc(d.fields, func(f field) bool { return fold(f.key) == fold(key) }); i >= 0 {
		return d.fields[i]
	}
	return field{}
}

func (f field) fault(format string, args ...any) *fault {
	return &fault{f.line, f.key + ": " + fmt.Sprintf(format, args...)}
}

// value returns nil if the field is missing or empty.
func (f field) value() (*yaml.Node, *fault) {
	if f.raw == "" {
		return nil, nil
	}
	var root yaml.Node
	if err := yaml.Unmarshal([]byte("key: "+strings.ReplaceAll(f.raw, "\t", "  ")), &root); err != nil {
		return nil, f.fault("%s", yamlLead().ReplaceAllString(err.Error(), ""))
	}
	if node := root.Content[0].Content[1]; node.ShortTag() != "!!null" {
		return node, nil
	}
	return nil, nil
}

// text returns a value as one line. What is not a YAML scalar is taken as it is written, unless it is left open.
func (f field) text() (string, *fault) {
	words := strings.TrimSpace(f.raw)
	if words == "" || !strings.ContainsAny(words, "\"'[{|>#") {
		return oneLine(words), nil
	}
	node, bad := f.value()
	i := strings.IndexByte(`"'[{`, words[0])
	switch {
	case bad != nil && i >= 0 && strings.IndexByte(words[1:], `"']}`[i]) < 0:
		return "", f.fault("the %c is never closed", words[0])
	case bad == nil && node == nil:
		return "", nil
	case bad == nil && node.Kind == yaml.ScalarNode:
		words = node.Value
	}
	return oneLine(words), nil
}

func oneLine(words string) string { return strings.Join(strings.Fields(words), " ") }

// is reports whether the field has one of the values, in any letter case.
func (f field) is(values ...string) bool {
	words, _ := f.text()
	return slices.Contains(values, strings.ToLower(words))
}

var yes, no = []string{"true", "yes", "on", "1"}, []string{"false", "no", "off", "0"}

// list reads a YAML list, or names with commas or spaces between them.
func (f field) list() (items []string, _ *fault) {
	node, bad := f.value()
	switch {
	case bad != nil && strings.HasPrefix(f.raw, "*"): // It is a pattern, and no alias.
		return splitList(f.raw), nil
	case node == nil:
		return nil, bad
	case node.Kind == yaml.ScalarNode:
		return splitList(node.Value), nil
	}
	items = []string{}
	for _, item := range node.Content {
		if node.Kind != yaml.SequenceNode || item.Kind != yaml.ScalarNode {
			return nil, f.fault("it must be a list")
		}
		items = append(items, item.Value)
	}
	return items, nil
}

// splitList keeps Bash(git diff:*) and *.{ts,tsx} whole.
func splitList(words string) []string {
	return listItem().FindAllString(words, -1)
}

var listItem = text.Lazy(`(?:\([^)]*\)|\{[^}]*\}|[^\s\p{Zs},;])+`)

// summary is the body's first paragraph, or its heading if it has nothing else.
func (d document) summary() (heading string) {
	var paragraph []string
	for _, line := range prose(d.body, false) {
		switch line = strings.TrimSpace(line); {
		case line != "" && line[0] != '#':
			paragraph = append(paragraph, line)
		case len(paragraph) > 0:
			return oneLine(strings.Join(paragraph, " "))
		case heading == "":
			heading = strings.TrimLeft(line, "# ")
		}
	}
	if len(paragraph) > 0 {
		return oneLine(strings.Join(paragraph, " "))
	}
	return heading
}

var codeSpan = text.Lazy("``.+?``|`[^`]*`")

// prose yields the lines that lie outside fenced code, with their numbers from 0, and perhaps without code spans.
func prose(content string, dropSpans bool) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		fence := ""
		for number, line := range strings.Split(content, "\n") {
			switch trimmed := strings.TrimSpace(line); {
			case fence != "":
				if strings.HasPrefix(trimmed, fence) && strings.Trim(trimmed, fence[:1]) == "" {
					fence = ""
				}
			case strings.HasPrefix(trimmed, "~~~"),
				strings.HasPrefix(trimmed, "```") && !strings.Contains(strings.TrimLeft(trimmed, "`"), "`"):
				fence = trimmed[:len(trimmed)-len(strings.TrimLeft(trimmed, trimmed[:1]))]
			case dropSpans && strings.Contains(line, "`"):
				line = codeSpan().ReplaceAllString(line, " ")
				fallthrough
			default:
				if !yield(number, line) {
					return
				}
			}
		}
	}
}

// open takes a file and reads its front matter.
func (s *Setup) open(at spot, part thread.SetupPart) (doc document, resolved string, ok bool) {
	content, resolved, ok := s.take(at, part)
	if ok {
		var bad *fault
		doc, bad = parse(content)
		ok = s.sound(part, bad)
	}
	return doc, resolved, ok
}

// sound skips a part for the first of its faults, and reports whether it has none.
func (s *Setup) sound(part thread.SetupPart, faults ...*fault) bool {
	for _, bad := range faults {
		if bad != nil {
			s.note(part, thread.SetupSkipped, bad.line, bad.cause)
			return false
		}
	}
	return true
}
