package files

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sandbox"
	"github.com/holdfast-runtime/holdfast/thread"
)

// input is a call's fields, of which any may be left out.
type input struct {
	Path       string  `json:"path,omitempty"`
	Offset     int     `json:"offset,omitempty"`
	Limit      int     `json:"limit,omitempty"`
	Content    *string `json:"content,omitempty"`
	OldText    *string `json:"old_text,omitempty"`
	NewText    *string `json:"new_text,omitempty"`
	ReplaceAll bool    `json:"replace_all,omitempty"`
	Pattern    string  `json:"pattern,omitempty"`
	Glob       string  `json:"glob,omitempty"`
}

type request struct{ tool, input string }

func (in input) to(tool string) request {
	encoded, err := json.Marshal(in)
	if err != nil {
		panic(err)
	}
	return request{tool, string(encoded)}
}

func readOf(path string) request { return input{Path: path}.to("read") }

func writeOf(path, content string) request { return input{Path: path, Content: &content}.to("write") }

func editOf(path, from, to string) request {
	return input{Path: path, OldText: &from, NewText: &to}.to("edit")
}

func editAllOf(path, from, to string) request {
	return input{Path: path, OldText: &from, NewText: &to, ReplaceAll: true}.to("edit")
}

func grepOf(pattern, path string) request { return input{Pattern: pattern, Path: path}.to("grep") }

func globOf(pattern string) request { return input{Pattern: pattern}.to("glob") }

// bench is a workspace, with the directories "../outside" and "../data" (the
// daemon's own) beside it.
type bench struct {
	t     testing.TB
	scope tool.Scope
	// sights get each call's result, as from a history.
	sights  *tool.Sights
	machine workspace.Workspace
}

func newBench(t testing.TB, rules ...thread.Rule) *bench {
	top := fspath.Real(t.TempDir())
	dir := filepath.Join(top, "work")
	must(t, os.Mkdir(dir, 0o755))
	must(t, os.Mkdir(top+"/data", 0o700))
	// As the daemon's home, all that is beside the workspace is closed to commands.
	options := sandbox.Options{Temp: top, Private: []string{top + "/data"}}
	machine, err := workspace.Open(t.Context(), workspace.Config{
		LockPath: top + "/data/lock", Env: []string{"HOME=" + top}, Options: options,
	})
	must(t, err)
	t.Cleanup(machine.Close)
	guard, sights := policy.New(rules, options.Private).Guard(shellIn(dir)), new(tool.Sights)
	return &bench{t: t, sights: sights, machine: machine, scope: tool.Scope{
		Scope: workspace.Scope{Turn: "turn_1", Workspace: dir, Guard: &guard},
		Seen:  func() (*tool.Sights, error) { return sights, nil },
	}}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *bench) path(name string) string { return filepath.Join(b.scope.Workspace, name) }

func (b *bench) put(name, content string) {
	must(b.t, os.MkdirAll(filepath.Dir(b.path(name)), 0o755))
	must(b.t, os.WriteFile(b.path(name), []byte(content), 0o644))
}

// putKnown makes a file as if the model had written it.
func (b *bench) putKnown(name, content string) {
	b.put(name, content)
	b.record(tool.Result{Saw: transcript.FileVersion{Path: b.path(name), Hash: workspace.Digest(content)}})
}

func (b *bench) record(result tool.Result) {
	block := transcript.Block{Type: transcript.Result, Text: result.Output, Saw: result.Saw}
	b.sights.Add(transcript.Message{Role: transcript.User, Blocks: []transcript.Block{block}})
}

func (b *bench) link(name, destination string) { must(b.t, os.Symlink(destination, b.path(name))) }

func (b *bench) get(name string) string {
	content, err := os.ReadFile(b.path(name))
	must(b.t, err)
	return string(content)
}

func (b *bench) has(name, want string) {
	b.t.Helper()
	if got := b.get(name); got != want {
		b.t.Errorf("%s holds %.200q, want %.200q", name, got, want)
	}
}

// names lists all that lies below a directory.
func (b *bench) names(dir string) string {
	var names []string
	must(b.t, fs.WalkDir(os.DirFS(b.path(dir)), ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	}))
	return strings.Join(names[1:], " ")
}

func (b *bench) named(name string) tool.Tool {
	tools := Tools(b.machine)
	return tools[slices.IndexFunc(tools, func(t tool.Tool) bool { return t.Spec.Name == name })]
}

// prepare plans a call as the loop does.
func (b *bench) prepare(c request) (tool.Plan, error) {
	called := b.named(c.tool)
	input, err := tool.Normalize(called.Spec.Schema, json.RawMessage(c.input))
	if err != nil {
		return tool.Plan{}, err
	}
	return called.Plan(b.t.Context(), b.scope, input)
}

func (b *bench) plan(c request) tool.Plan {
	b.t.Helper()
	b.sights.Add(transcript.Message{Role: transcript.Assistant})
	plan, err := b.prepare(c)
	must(b.t, err)
	return plan
}

func (b *bench) run(ctx context.Context, plan tool.Plan) tool.Result {
	// A plan is plain data, so it means the same after a journey.
	var encoded bytes.Buffer
	var decoded work
	must(b.t, errors.Join(gob.NewEncoder(&encoded).Encode(plan.Work), gob.NewDecoder(&encoded).Decode(&decoded)))
	plan.Work = decoded
	return b.named(plan.Action.Tool).Run(ctx, b.scope, plan, nil)
}

// try makes a call in a reply of its own.
func (b *bench) try(c request) tool.Result {
	b.t.Helper()
	b.sights.Add(transcript.Message{Role: transcript.Assistant})
	return b.also(c)
}

// also makes one more call in the last reply, and holds its result to the bounds on output.
func (b *bench) also(c request) tool.Result {
	b.t.Helper()
	var result tool.Result
	if plan, err := b.prepare(c); err != nil {
		result = tool.Result{Output: err.Error(), Failed: true}
	} else if verdict := policy.New(nil, nil).Judge(b.fullAccess(), plan.Action); verdict.Effect != thread.EffectAllow {
		result = tool.Result{Output: verdict.Reason, Failed: true}
	} else {
		result = b.run(b.t.Context(), plan)
	}
	b.record(result)
	if text := result.Output + result.Note; len(text) > tool.MaxResultBytes || !utf8.ValidString(text) {
		b.t.Errorf("%.100s: the result has %d bytes, valid UTF-8: %t", c, len(text), utf8.ValidString(text))
	}
	return result
}

func (b *bench) fullAccess() policy.Authority {
	authority := shellIn(b.scope.Workspace)
	authority.Posture, authority.TrustMode = thread.FullAccess, b.scope.Trusted
	return authority
}

func (b *bench) ok(c request) string {
	b.t.Helper()
	result := b.try(c)
	if result.Failed {
		b.t.Fatalf("%.200s failed: %s", c, result.Output)
	}
	return result.Output
}

func (b *bench) gives(c request, want string) {
	b.t.Helper()
	if got := b.ok(c); got != want {
		b.t.Errorf("%.200s gave\n%.1000s\nwant\n%s", c, got, want)
	}
}

func (b *bench) fails(c request, wants ...string) string {
	b.t.Helper()
	result := b.try(c)
	if !result.Failed {
		b.t.Errorf("%.200s did not fail", c)
	}
	contains(b.t, result.Output, wants...)
	return result.Output
}

func contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%.600q lacks %q", text, want)
		}
	}
}

func TestToolsDeclareWhatTheyDo(t *testing.T) {
	b := newBench(t)
	b.putKnown("a", "x")
	for _, c := range []request{readOf("a"), writeOf("a", "y"), editOf("a", "x", "y"), grepOf("x", "a"),
		globOf("a/*")} {
		declared := b.named(c.tool)
		access, kind := policy.Read, thread.KindToolCall
		if c.tool == "write" || c.tool == "edit" {
			access, kind = policy.Write, thread.KindFileChange
		}
		want := policy.Action{Tool: c.tool, Access: access, Path: b.path("a")}
		if got := b.plan(c).Action; !reflect.DeepEqual(got, want) || declared.Access != access ||
			declared.Kind != kind {
			t.Errorf("%s: action %+v, access %s, kind %s", c.tool, got, declared.Access, declared.Kind)
		}
		var schema struct{ Required []string }
		must(t, json.Unmarshal(declared.Spec.Schema, &schema))
		for _, field := range schema.Required {
			b.fails(request{c.tool, "{}"}, field+" is required")
		}
		for _, raw := range []string{c.input, "", "[1]", `{"path":7}`, `{"path":"a\nb","pattern":"a\nb"}`} {
			if line := declared.Describe(json.RawMessage(raw)); line == "" || strings.Contains(line, "\n") {
				t.Errorf("%s describes %s as %q", c.tool, raw, line)
			}
		}
	}
}

func TestSmallSlipsAreForgivenAndOthersNamed(t *testing.T) {
	b := newBench(t)
	b.put("a", "x\nx\nx\n")
	contains(t, b.ok(request{"read", `{"path":"a","offset":"2","limit":1.0}`}), "2\tx\n[", "offset=3")
	contains(t, b.ok(request{"read", `{"path":"a","offset":null,"limit":1e99}`}), "1\tx\n2\tx\n3\tx\n")
	b.ok(request{"edit", `{"file_path":"a","old_string":"x","new_string":"y","replace_all":"true"}`})
	b.fails(request{"grep", `{"pattern":"y","multiline":true}`}, `no argument "multiline"`)
	b.fails(request{"write", `{"path":"a","content":"z","append":true}`}, `no argument "append"`)
	b.fails(request{"read", `{"path":7,"offset":"two"}`}, "path must be a string, not 7", "offset must be")
	b.fails(request{"read", `{"path":"a","limit":-1}`}, "must not be negative")
	b.fails(request{"read", `{"path":"a","limit":1e999}`}, "out of range")
	b.fails(request{"read", `{"path":""}`}, "path must not be empty")
	b.fails(request{"read", `[]`}, "must be a JSON object")
	b.fails(request{"write", `{"path":"a","content":null}`}, "content is required")
	b.fails(request{"write", `{"path":"a","content":{"k":1}}`}, "content must be a string")
	b.fails(request{"edit", `{"path":"a","old_text":"y","new_text":"z","replace_all":"some"}`}, "true or false")
	b.fails(readOf("a\x00"), "NUL")
	b.fails(readOf("~/a"), "not expanded")
	b.fails(grepOf("f(", ""), "missing closing )", "before a literal")
	b.fails(globOf("a["), "not a valid glob")
	b.fails(globOf(strings.Repeat("{a,b}", 30)), "too many")
	b.has("a", "y\ny\ny\n")
}

// endsAfter is a context that ends once it has been asked a number of times.
type endsAfter struct {
	context.Context
	checks int
}

func (c *endsAfter) Err() error {
	if c.checks--; c.checks < 0 {
		return context.Canceled
	}
	return nil
}

func TestCallsStopWhenTheContextEnds(t *testing.T) {
	b := newBench(t)
	b.putKnown("a", strings.Repeat("x\n", 1000))
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []request{readOf("a"), writeOf("a", "y"), grepOf("y", "a"), grepOf("y", "."), globOf("**")} {
		// The one check that passes is the one before the call starts.
		for _, ctx := range []context.Context{canceled, &endsAfter{Context: canceled, checks: 1}} {
			if result := b.run(ctx, b.plan(c)); !result.Failed || !strings.Contains(result.Output, "canceled") {
				t.Errorf("%s went on: %.100s", c, result.Output)
			}
		}
	}
	if b.get("a") == "y" || b.names(".") != "a" {
		t.Errorf("a canceled write left %s", b.names("."))
	}
}

func shellIn(dir string) policy.Authority { return policy.Authority{Workspace: dir, AllowShell: true} }
