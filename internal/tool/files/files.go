// Package files has the tools with which a model reads, searches and changes
// files: read, write, edit, apply_patch, grep and glob.
package files

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// outputBudget leaves room in a result for its notices.
const outputBudget = tool.MaxResultBytes - 2<<10

// Tools returns the file tools.
func Tools(files workspace.Files) (tools []tool.Tool) {
	for _, d := range []definition{readTool, writeTool, editTool, patchTool, grepTool, globTool} {
		d.files = files
		kind, schema := thread.KindToolCall, `{"type":"object",`+d.schema+`,"additionalProperties":false}`
		if d.access == policy.Write {
			kind = thread.KindFileChange
		}
		tools = append(tools, tool.Tool{
			Spec: model.ToolSpec{Name: d.name, Description: d.description, Schema: json.RawMessage(schema)},
			Kind: kind, Access: d.access, Paged: true, Suits: d.suits, Yields: d.suits != nil,
			Describe: d.describeCall, Plan: d.planCall, Run: d.runCall,
		})
	}
	return tools
}

// definition is what sets one file tool apart from the others.
type definition struct {
	name, description, schema string
	access                    policy.Access
	suits                     func(model string) bool
	describe                  func(args arguments) string
	plan                      func(c *call) error
	run                       func(ctx context.Context, c *call) (tool.Result, error)
	files                     workspace.Files
}

// arguments are those of all the file tools. A call has passed [tool.Normalize],
// so it has the ones that its schema requires and no others.
type arguments struct {
	Path       string  `json:"path"`
	Offset     float64 `json:"offset"`
	Limit      float64 `json:"limit"`
	Content    string  `json:"content"`
	OldText    string  `json:"old_text"`
	NewText    string  `json:"new_text"`
	ReplaceAll bool    `json:"replace_all"`
	Pattern    string  `json:"pattern"`
	Glob       string  `json:"glob"`
	IgnoreCase bool    `json:"ignore_case"`
	OutputMode string  `json:"output_mode"`
	Context    float64 `json:"context"`
	Before     float64 `json:"before"`
	After      float64 `json:"after"`
	Patch      string  `json:"patch"`
}

// work is what a checked call will do.
type work struct {
	Args arguments
	// Change has the target of every call, and the contents for a write or an edit.
	workspace.Change
	// Changes are a patch's, one for each file.
	Changes []workspace.Change
	// Result is that of a change. If it has failed already, nothing is changed.
	Result tool.Result
}

// call is a tool's call while it is planned or runs.
type call struct {
	*definition
	work
	at tool.Scope
	// sights are what the model knows of files, and shown what a person sees of a change.
	sights *tool.Sights
	shown  tool.Plan
}

func (d *definition) describeCall(input json.RawMessage) string {
	var args arguments
	_ = json.Unmarshal(input, &args) // Whatever did decode is worth showing.
	return d.describeArguments(args)
}

func (d *definition) describeArguments(args arguments) string {
	return text.Cut(strings.Join(strings.Fields(d.describe(args)), " "), 200)
}

func (d *definition) planCall(_ context.Context, at tool.Scope, input json.RawMessage) (tool.Plan, error) {
	var args arguments
	if json.Unmarshal(input, &args) != nil {
		return tool.Plan{}, errors.New("an argument is out of range")
	}
	return d.planArguments(at, args)
}

func (d *definition) planArguments(at tool.Scope, args arguments) (tool.Plan, error) {
	c := &call{definition: d, at: at, work: work{Args: args}}
	err := d.plan(c)
	if _, forbidden := errors.AsType[policy.ForbiddenError](err); forbidden {
		return tool.Plan{}, policy.ForbiddenError(failure(err).Output)
	} else if err != nil {
		return tool.Plan{}, errors.New(failure(err).Output)
	}
	plan, targets, cautions := c.shown, c.targets(), ""
	for _, t := range targets {
		caution := c.caution(t)
		if caution != "" && len(targets) > 1 {
			caution = text.Cut(t.Name, 200) + ": " + caution
		}
		cautions = strings.TrimSpace(cautions + " " + caution)
	}
	plan.Action, plan.Caution, plan.Work = c.Target.Action, strings.TrimSpace(cautions+" "+plan.Caution), c.work
	plan.Also = lists.Map(targets[1:], func(t workspace.Target) policy.Action { return t.Action })
	return plan, nil
}

// targets begin with the call's own.
func (c *call) targets() []workspace.Target {
	if c.Changes == nil {
		return []workspace.Target{c.Target}
	}
	return lists.Map(c.Changes, func(change workspace.Change) workspace.Target { return change.Target })
}

func (c *call) caution(t workspace.Target) (caution string) {
	if t.Escapes {
		caution = "The file is outside the workspace."
	} else if t.Exposes != "" {
		caution = "Take care: " + t.Exposes + "."
	}
	if len(t.Links) > 0 && !c.Result.Failed {
		caution += text.Cut(" By hard links, this also changes "+strings.Join(t.Links, ", ")+".", 400)
	}
	return strings.TrimSpace(caution)
}

func (d *definition) runCall(ctx context.Context, at tool.Scope, plan tool.Plan, _ func(string)) tool.Result {
	result, err := d.run(ctx, &call{definition: d, at: at, work: plan.Work.(work)})
	if err != nil {
		return failure(err)
	}
	result.Output = text.Valid(result.Output)
	return result
}

// failure makes an error fit for the model, whatever names and file content went into it.
func failure(err error) tool.Result {
	return tool.Result{Output: text.Cut(err.Error(), outputBudget), Failed: true}
}

func (c *call) locate(name string) (err error) {
	c.Target, err = c.files.Locate(c.at.Scope, c.name, c.access, name)
	return err
}

// page gathers lines of output up to a count and the byte budget.
type page struct {
	strings.Builder
	lines, limit int
	// full says that a line was left out.
	full bool
}

func (p *page) add(line string) bool {
	line = text.Valid(line)
	if p.full = p.full || p.lines >= p.limit || p.Len()+len(line) >= outputBudget; !p.full {
		p.lines++
		p.WriteString(line + "\n")
	}
	return !p.full
}

// notice adds a remark of the tool's own, if it applies.
func (p *page) notice(applies bool, format string, values ...any) {
	if applies {
		p.WriteString("[" + text.Cut(fmt.Sprintf(format, values...), 400) + "]\n")
	}
}
