package web

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tool"
)

var images = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// read turns an answer into what the model can use. A body past its limit has been cut.
func read(ctx context.Context, response *http.Response, body []byte) (result tool.Result) {
	declared, sniffed := response.Header.Get("Content-Type"), http.DetectContentType(body)
	kind, _, _ := mime.ParseMediaType(cmp.Or(declared, sniffed))
	cut := len(body) > maxBodyBytes
	if slices.Contains(images, sniffed) && !cut {
		return tool.Result{Output: "The image follows.",
			Images: []string{"data:" + sniffed + ";base64," + base64.StdEncoding.EncodeToString(body)}}
	} else if !strings.HasPrefix(kind, "text/") && !strings.HasPrefix(sniffed, "text/") {
		return tool.Result{Failed: true, Output: fmt.Sprintf("It is %.80q, and neither text nor an image of up to "+
			"%d MiB. To work with the file, download it with a command.", kind, maxBodyBytes>>20)}
	}
	content := decode(body, declared)
	if kind == "text/html" || kind == "application/xhtml+xml" {
		converted, err := markdown(ctx, content, response.Request.URL.String())
		if err != nil {
			return tool.Result{Failed: true, Output: fmt.Sprintf("Its HTML cannot be read: %v.", err)}
		}
		content = converted
	}
	if result.Output = text.Cut(content, maxTextBytes); cut || len(content) > maxTextBytes {
		result.Note = "It is too long, so this is only its start."
	} else if strings.TrimSpace(content) == "" {
		result.Note = "It has no text. Scripts are not run."
	}
	return result
}

// decode goes by the byte order mark, the header or the page's own word, as a browser does.
func decode(body []byte, contentType string) string {
	encoding, name, certain := charset.DetermineEncoding(body, contentType)
	// That is also the library's guess for any page whose first kilobyte is plain ASCII.
	if whole, _ := text.CutPartial(string(body)); name == "windows-1252" && !certain && utf8.ValidString(whole) {
		encoding = unicode.UTF8
	}
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(encoding.NewDecoder()), body) // It replaces what is not valid.
	return string(decoded)
}

func markdown(ctx context.Context, page, address string) (string, error) {
	document, err := html.Parse(strings.NewReader(page))
	if err != nil {
		return "", err
	}
	title := tidy(document, 0)
	convert := converter.NewConverter(converter.WithPlugins(base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(),
		table.NewTablePlugin(table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal))))
	for _, tag := range []string{"nav", "svg", "template", "button", "select"} {
		convert.Register.TagType(tag, converter.TagTypeRemove, converter.PriorityStandard)
	}
	converted, err := convert.ConvertNode(document, converter.WithDomain(address), converter.WithContext(ctx))
	if title != "" && len(converted) > 0 {
		return "Title: " + title + "\n\n" + string(converted), err
	}
	return string(converted), err
}

// tidy takes out what would make the Markdown far larger than its page, and returns the title.
func tidy(node *html.Node, nested int) (title string) {
	const maxNested, maxSpan = 12, 16
	if node.Data == "title" && node.Namespace == "" && node.FirstChild != nil {
		return strings.Join(strings.Fields(node.FirstChild.Data), " ")
	}
	if node.Type == html.ElementNode && slices.Contains([]string{"blockquote", "ul", "ol", "table"}, node.Data) {
		if nested++; nested > maxNested {
			node.Data = "div"
		}
	}
	node.Attr = slices.DeleteFunc(node.Attr, func(a html.Attribute) bool {
		span, _ := strconv.Atoi(strings.TrimSpace(a.Val))
		return strings.HasPrefix(a.Val, "data:") || strings.HasSuffix(a.Key, "span") && span > maxSpan
	})
	for child := range node.ChildNodes() {
		title = cmp.Or(title, tidy(child, nested))
	}
	return title
}
