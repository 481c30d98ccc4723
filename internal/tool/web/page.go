package web

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/holdfast-runtime/holdfast/internal/base/media"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/base/webpage"
	"github.com/holdfast-runtime/holdfast/internal/tool"
)

// read turns an answer into what the model can use. A body past its limit has been cut.
func read(ctx context.Context, response *http.Response, body []byte) (result tool.Result) {
	declared := response.Header.Get("Content-Type")
	sniffed, isImage := media.Image(body)
	kind, _, _ := mime.ParseMediaType(cmp.Or(declared, sniffed))
	cut := len(body) > maxBodyBytes
	if isImage && !cut {
		return tool.Result{Output: "The image follows.",
			Images: []string{"data:" + sniffed + ";base64," + base64.StdEncoding.EncodeToString(body)}}
	} else if !strings.HasPrefix(kind, "text/") && !strings.HasPrefix(sniffed, "text/") {
		return tool.Result{Failed: true, Output: fmt.Sprintf("It is %.80q, and neither text nor an image of up to "+
			"%d MiB. To work with the file, download it with a command.", kind, maxBodyBytes>>20)}
	}
	content := decode(body, declared)
	if kind == "text/html" || kind == "application/xhtml+xml" {
		converted, err := webpage.Markdown(ctx, content, response.Request.URL.String())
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
