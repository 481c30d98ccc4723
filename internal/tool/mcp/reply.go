package mcp

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tool"
)

// These keep a result within what every model service takes.
const (
	maxImages     = 8
	maxImageBytes = 3 << 20
)

// rendering is a reply on its way to being a result.
type rendering struct {
	parts      []string
	images     []string
	imageBytes int
	// given holds each text, and the base64 of each binary, that the content had.
	given []string
}

func readReply(reply *sdk.CallToolResult) tool.Result {
	if reply.NeedsInput() {
		return tool.Result{Failed: true,
			Output: "The server wants more input for this call, which holdfast cannot give it."}
	}
	var r rendering
	for _, content := range reply.Content {
		r.add(content)
	}
	structured, _ := reply.StructuredContent.(string)
	if rest := unsaid(structured, r.given); rest != "" {
		r.parts = append(r.parts, rest)
	}
	output := cmp.Or(strings.Join(r.parts, "\n"), "[The tool returned nothing.]")
	output = text.Clip(text.Valid(output), tool.MaxOutputBytes)
	return tool.Result{Output: output, Images: r.images, Failed: reply.IsError}
}

func (r *rendering) say(format string, args ...any) {
	r.parts = append(r.parts, fmt.Sprintf(format, args...))
}

func (r *rendering) add(content sdk.Content) {
	switch c := content.(type) {
	case *sdk.TextContent:
		r.parts, r.given = append(r.parts, c.Text), append(r.given, c.Text)
	case *sdk.ImageContent:
		r.addBytes("Image", c.MIMEType, c.Data)
	case *sdk.AudioContent:
		r.addBytes("Audio", c.MIMEType, c.Data)
	case *sdk.ResourceLink:
		r.say("%s", strings.TrimSpace(fmt.Sprintf("[Link to %s: %s] %s", c.Name, c.URI, c.Description)))
	case *sdk.EmbeddedResource:
		switch resource := cmp.Or(c.Resource, &sdk.ResourceContents{}); {
		case resource.Blob == nil:
			r.say("[Resource %s]\n%s", resource.URI, resource.Text)
			r.given = append(r.given, resource.Text)
		case strings.HasPrefix(resource.MIMEType, "text/"):
			r.say("[Resource %s]\n%s", resource.URI, resource.Blob)
			r.given = append(r.given, base64.StdEncoding.EncodeToString(resource.Blob))
		default:
			r.addBytes("Resource "+resource.URI, resource.MIMEType, resource.Blob)
		}
	default:
		r.say("[Content of a kind that cannot be shown]")
	}
}

// addBytes attaches an image, and only mentions anything else.
func (r *rendering) addBytes(what, label string, data []byte) {
	fate, encoded := "not shown", base64.StdEncoding.EncodeToString(data)
	r.given = append(r.given, encoded)
	if mediaType := http.DetectContentType(data); strings.HasPrefix(mediaType, "image/") {
		fate = "over the limit, and not shown"
		if len(r.images) < maxImages && r.imageBytes+len(data) <= maxImageBytes {
			r.images = append(r.images, "data:"+mediaType+";base64,"+encoded)
			fate, r.imageBytes = "attached", r.imageBytes+len(data)
		}
	}
	r.say("[%s, %s, %d bytes: %s]", what, cmp.Or(label, "of unknown type"), len(data), fate)
}

const (
	// minRepeatBytes is the length from which a repeated string is worth a mention in its place.
	minRepeatBytes = 80
	// maxWrappers is how deep a copy is looked for.
	maxWrappers = 4
	// maxValues bounds what is taken apart, which takes many times its size in memory.
	maxValues = 100_000
)

var jsonStrings = text.Lazy(`"(\\.|[^"\\])*"`)

// unsaid returns a result's structured content without what its other content gave,
// or "" if that is all of it. Servers repeat themselves there: as the same JSON, in
// a wrapper such as {"result": ...}, or as a copy of the content's blocks.
func unsaid(structured string, given []string) string {
	switch {
	case structured == "" || structured == "null" || slices.Contains(given, structured):
		return ""
	case strings.Count(structured, ",") >= maxValues:
		return structured
	}
	whole, s := rawjson.Canonical([]byte(structured)), said{}
	for _, part := range given {
		s[rawjson.Canonical(rawjson.Of(part))] = true
		if strings.Count(part, ",") < maxValues {
			s[rawjson.Canonical([]byte(part))] = true
		}
	}
	if s.covers([]byte(whole), maxWrappers) {
		return ""
	}
	return jsonStrings().ReplaceAllStringFunc(whole, func(quoted string) string {
		if len(quoted) >= minRepeatBytes && s[quoted] {
			return `"[as above]"`
		}
		return quoted
	})
}

// said holds values as [rawjson.Canonical] writes them.
type said map[string]bool

func (s said) covers(value json.RawMessage, depth int) bool {
	if depth == 0 || s[string(value)] {
		return s[string(value)]
	}
	members := rawjson.Read(value)
	if len(members) > 1 {
		members.Delete("type", "mimeType", "uri")
	}
	if members != nil {
		// If there are several, their keys say which is which.
		return len(members) == 1 && s.covers(members[0].Value, depth-1)
	}
	items := rawjson.As[[]json.RawMessage](value)
	return len(items) > 0 && !slices.ContainsFunc(items, func(i json.RawMessage) bool { return !s.covers(i, depth-1) })
}
