package markdown

import (
	"bytes"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	gfm "github.com/yuin/goldmark/v2/extension/ast"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/text"
	"github.com/yuin/goldmark/v2/util"

	basetext "github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
)

// inlines takes any text for one paragraph, and knows no HTML.
var inlines = sync.OnceValue(func() parser.Parser {
	return parser.New(parser.WithDefaultParsers(false), parser.WithExtensions(extension.NewStrikethroughParser()),
		parser.WithBlockParsers(util.Prioritized(parser.NewParagraphParser(), 0)),
		parser.WithInlineParsers(
			util.Prioritized[parser.InlineParser](literals{}, 0), util.Prioritized(parser.NewCodeSpanParser(), 1),
			util.Prioritized(parser.NewLinkParser(), 2), util.Prioritized(parser.NewEmphasisParser(), 3)))
})

var added = map[ast.NodeKind]tty.Style{
	ast.KindEmphasis: tty.Italic, ast.KindStrong: tty.Bold, gfm.KindStrikethrough: tty.Struck,
}

// inline styles a line's code, emphasis and links.
func inline(source string, style tty.Style) tty.Line {
	return spans(inlines().ParseStringSource(source), []byte(source), style)
}

func spans(parent ast.Node, source []byte, style tty.Style) (line tty.Line) {
	for node := range parent.Children() {
		switch n := node.(type) {
		case *ast.Text:
			line = append(line, style.Text(n.Value.Value(source))...)
		case *ast.CodeSpan:
			line = append(line, style.With(tty.Cyan).Text(n.Value.Value(source))...)
		case *ast.Link:
			label := spans(n, source, style.With(tty.Underlined))
			line = append(line, link(label, n.Destination.Value(source), n.Title.Value(source))...)
		case *ast.Image:
			label := spans(n, source, style.With(tty.Underlined))
			line = append(line, link(label, n.Destination.Value(source), n.Title.Value(source))...)
		default:
			line = append(line, spans(n, source, style.With(added[n.Kind()]))...)
		}
	}
	return line
}

// link always shows its address, so that a label cannot stand in for another.
func link(label tty.Line, address, title string) tty.Line {
	if title != "" {
		address += ` "` + title + `"`
	}
	if label.String() == address {
		return label
	}
	return label.And(tty.Dim, " (%s)", address)
}

// literals keeps as text the marks that are more likely code: those of f[i](x), 2*3, (*), a/*, __init__, ~/a~,
// a\.b and &lt;.
type literals struct{}

func (literals) Trigger() []byte { return []byte(`[*~&_\`) }

func (literals) Parse(_ ast.Node, block text.Reader, _ parser.Context) ast.Node {
	rest, _ := block.PeekLine()
	kept := string(rest[:literalBytes(block.PrecedingCharacter(), rest)])
	if kept == "" {
		return nil
	}
	block.Advance(len(kept))
	return ast.NewText(text.NewSingleLineValueFromString(kept, text.IdentityDecoder))
}

var dunder = basetext.Lazy(`^__\w{1,64}__`)

// literalBytes counts the bytes at the start of rest that are no markup.
func literalBytes(before rune, rest []byte) int {
	mark := rest[0]
	run := len(rest) - len(bytes.TrimLeft(rest, string(mark)))
	next, _ := utf8.DecodeRune(rest[run:])
	// Scripts without spaces have their bold text between letters.
	between := isWord(before) && isWord(next) && (run == 1 || before < utf8.RuneSelf)
	switch {
	case mark == '_':
		return len(dunder().Find(rest))
	case mark == '&', mark == '[' && isWord(before):
		return 1
	case mark == '~' && (run == 1 || between),
		mark == '*' && (between || run == 1 && (before == '/' || before == '(' && next == ')')),
		mark == '\\' && !strings.ContainsRune("*_`~|#<>", next):
		return run
	}
	return 0
}

func isWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
