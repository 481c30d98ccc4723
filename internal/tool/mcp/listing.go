package mcp

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxNamespace        = 32
	maxName             = 64
	maxDescriptionChars = 8 << 10
	maxSchemaBytes      = 64 << 10
	// maxOfferBytes bounds a server's descriptions and schemas in all, which go into every request.
	maxOfferBytes   = 512 << 10
	maxSummaryChars = 200
)

// newListing returns a server's tools as the model gets them, with what is wrong with each of the rest.
func (in *instance) newListing(offered []*sdk.Tool, instructions string) *tool.Found {
	offered = slices.DeleteFunc(offered, func(t *sdk.Tool) bool { return t.Name == "" })
	// A stable order keeps the provider's cache warm.
	slices.SortStableFunc(offered, func(a, b *sdk.Tool) int { return strings.Compare(a.Name, b.Name) })
	offered = slices.CompactFunc(offered, func(a, b *sdk.Tool) bool { return a.Name == b.Name })
	own := lists.Map(offered, func(t *sdk.Tool) string { return t.Name })
	clean := func(s string) string { return text.Summary(s, maxDescriptionChars) }
	l, prefix, room := new(tool.Found), in.name+tool.NamespaceMark, maxOfferBytes
	var faults []string
	instructions = clean(strings.TrimSpace(instructions))
	for _, t := range offered {
		schema, err := readSchema(t)
		spec := model.ToolSpec{Name: prefix + fitName(t.Name, maxName-len(prefix), own), Schema: schema,
			Description: clean(t.Description)}
		switch size := len(spec.Schema) + len(spec.Description); {
		case err != nil:
			faults = append(faults, fmt.Sprintf("the input schema of %.80q is invalid: %v", t.Name, err))
		case size > room:
			faults = append(faults,
				fmt.Sprintf("%.80q is past the limit of %d KiB for all its tools", t.Name, maxOfferBytes>>10))
		default:
			l.Tools, room = append(l.Tools, in.newTool(t.Name, spec, instructions)), room-size
		}
	}
	if faults != nil {
		all := strings.Join(faults, "; ")
		l.Err = fmt.Errorf("some tools of the MCP server %s are left out: %.2000s", in.name, all)
	}
	return l
}

func schemaOf(t *sdk.Tool) string {
	schema, _ := t.Meta[rawSchema].(string)
	return schema
}

// readSchema refuses what would make a model service refuse the whole request.
func readSchema(t *sdk.Tool) (json.RawMessage, error) {
	raw := text.ValidJSON([]byte(schemaOf(t)))
	if tool.NoSchema(raw) {
		return json.RawMessage(tool.EmptySchema), nil
	}
	// It came inside a message, and so is valid JSON.
	if raw = rawjson.Of(json.RawMessage(raw)); len(raw) > maxSchemaBytes {
		return nil, fmt.Errorf("it is larger than %d KiB", maxSchemaBytes>>10)
	}
	return raw, tool.CheckSchema(raw)
}

// fitName makes a name one that every model service accepts. A digest keeps it
// apart from its siblings where it had to be cut, or came to resemble one.
func fitName(name string, limit int, siblings []string) string {
	plain := plainName(name)
	resembles := func(other string) bool { return other != name && plainName(other) == plain }
	if len(plain) <= limit && plain != "" && (plain == name || !slices.ContainsFunc(siblings, resembles)) {
		return plain
	}
	sum := sha256.Sum256([]byte(name))
	digest := fmt.Sprintf("_%x", sum[:4])
	return plain[:min(len(plain), limit-len(digest))] + digest
}

var notPlain = text.Lazy(`[^A-Za-z0-9-]`)

func plainName(name string) string { return notPlain().ReplaceAllString(name, "_") }

// newTool takes no hint from the server that a tool only reads: a wrong one
// would run it unasked, and twice after a crash.
func (in *instance) newTool(own string, spec model.ToolSpec, instructions string) tool.Tool {
	p, at, server := in.pool, in.place, in.server // The tool may outlast the instance.
	return tool.Tool{
		Spec: spec, Kind: thread.KindToolCall, Access: policy.Act, Standalone: true, Instructions: instructions,
		Describe: func(input json.RawMessage) string {
			return text.Summary(spec.Name+" "+string(input), maxSummaryChars)
		},
		Plan: func(_ context.Context, _ tool.Scope, input json.RawMessage) (tool.Plan, error) {
			return tool.Plan{Action: policy.Action{Tool: spec.Name, Access: policy.Act}, Work: input}, nil
		},
		Run: func(ctx context.Context, _ tool.Scope, plan tool.Plan, _ func(string)) tool.Result {
			return p.call(ctx, at, server, own, plan.Work.(json.RawMessage))
		},
	}
}
