package files

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/diff"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/patch"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

// maxPatchedBytes bounds the files that one patch holds in memory.
const maxPatchedBytes = 2 * workspace.MaxFileBytes

// trainedOnPatches matches the ids of OpenAI's models since GPT-4.1.
var trainedOnPatches = text.Lazy(`(?i)codex|gpt-?([5-9]|4\.1|oss)|(^|/)o[34]\b`)

var patchTool = definition{
	name: "apply_patch",
	description: "Add, change, move and delete files, all or nothing. The format is:\n*** Begin Patch\n" +
		"*** Add File: PATH\n+each line\n*** Delete File: PATH\n*** Update File: PATH\n*** Move to: PATH (optional)\n" +
		"@@ an earlier line, such as the function's first (optional)\n context\n-old\n+new\n context\n*** End Patch\n" +
		"Begin each hunk with @@, and give it about three lines of context on each side.",
	schema:   `"properties":{"patch":{"type":"string"}},"required":["patch"]`,
	access:   policy.Write,
	suits:    func(model string) bool { return trainedOnPatches().MatchString(model) },
	describe: describePatch,
	plan:     planPatch,
	run: func(ctx context.Context, c *call) (tool.Result, error) {
		if c.Result.Failed {
			return c.Result, nil
		}
		return c.Result, c.files.Apply(ctx, c.at.Scope, c.Changes)
	},
}

func describePatch(args arguments) string {
	sections, _ := patch.Parse(args.Patch)
	names := lists.Map(sections, func(s patch.Section) string { return s.Path })
	return "Patch " + cmp.Or(strings.Join(names, ", "), "files")
}

// WithPatches makes a shell's tool carry out a command that gives apply_patch a here-document as a call of
// apply_patch. Models that know it from Codex take it for a program.
func WithPatches(shell tool.Tool, files workspace.Files) tool.Tool {
	d, plain := patchTool, shell
	d.files = files
	shell.Describe = func(input json.RawMessage) string {
		if args, _ := patchInCommand(input); args.Patch != "" {
			return d.describeArguments(args)
		}
		return plain.Describe(input)
	}
	shell.Plan = func(ctx context.Context, at tool.Scope, input json.RawMessage) (tool.Plan, error) {
		if args, err := patchInCommand(input); err != nil {
			return tool.Plan{}, err
		} else if args.Patch != "" && at.Guard.Shell {
			return d.planArguments(at, args)
		}
		return plain.Plan(ctx, at, input)
	}
	shell.Run = func(ctx context.Context, at tool.Scope, plan tool.Plan, emit func(string)) tool.Result {
		if _, patches := plan.Work.(work); patches {
			return d.runCall(ctx, at, plan, emit)
		}
		return plain.Run(ctx, at, plan, emit)
	}
	return shell
}

// patchInCommand sets Path to where the patch's own paths start.
func patchInCommand(input json.RawMessage) (args arguments, err error) {
	var in struct{ Command, Workdir string }
	_ = json.Unmarshal(input, &in) // The shell says what is wrong with it.
	args.Patch, args.Path, err = patch.InCommand(in.Command)
	args.Path = from(in.Workdir, args.Path)
	return args, err
}

// from is not [path.Join], which would drop "link/.." where the system follows the link.
func from(dir, name string) string {
	first, _, _ := strings.Cut(name, "/")
	if dir == "" || path.IsAbs(name) || workspace.Unexpanded().MatchString(first) {
		return name
	}
	return strings.TrimSuffix(dir+"/"+name, "/")
}

// patching is a patch while its effect is worked out. Each section finds the files as those before have left them.
type patching struct {
	*call
	// places has, for each name, where in Changes its file is.
	places map[string]int
	report []string
}

func planPatch(c *call) error {
	sections, err := patch.Parse(c.Args.Patch)
	p := &patching{call: c, places: map[string]int{}}
	for _, s := range sections {
		if err == nil {
			err = p.locateAll(s)
		}
	}
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	c.Target = c.Changes[0].Target
	if err = p.compose(sections); err != nil {
		err = fmt.Errorf("nothing was changed: %w", err)
	}
	return c.unlessClosed(err)
}

func (p *patching) locateAll(s patch.Section) error {
	for _, name := range []string{s.Path, s.MoveTo} {
		if name == "" {
			continue
		}
		if err := p.locate(from(p.Args.Path, name)); err != nil {
			return err
		} else if strings.HasSuffix(name, "/") {
			return fmt.Errorf("%s names a directory, and a patch is for files", name)
		}
		t := p.Target
		at := slices.IndexFunc(p.Changes, func(c workspace.Change) bool { return c.Target.Path == t.Path })
		if at < 0 {
			at, p.Changes = len(p.Changes), append(p.Changes, workspace.Change{Target: t})
		}
		p.places[name] = at
		if removes := name == s.Path && (s.Verb == patch.Delete || s.MoveTo != ""); removes && t.IsLink {
			return fmt.Errorf("%s is a symlink: use bash to move or delete it", name)
		} else if removes && s.MoveTo != "" && p.at.Guard.Hides(readTool.name, t.Path) {
			return fmt.Errorf("a rule keeps read from %s, so a patch cannot give it another name", name)
		}
	}
	return nil
}

func (p *patching) compose(sections []patch.Section) (err error) {
	held := 0
	for i := range p.Changes {
		c := &p.Changes[i]
		if c.Before, err = p.files.Load(p.at.Scope, c.Target, false); err != nil {
			return err
		}
		c.After, c.Remove, c.Mode = c.Before.Content, !c.Before.Exists, c.Before.Mode
		if held += len(c.After); held > maxPatchedBytes {
			return errors.New("its files are too large for one patch: split it")
		}
	}
	if p.sights, err = p.at.Seen(); err != nil {
		return err
	}
	for _, s := range sections {
		if err := p.section(s); err != nil {
			return err
		} else if len(sections) > 1 && len(p.shown.Diff) > diff.MaxBytes {
			return errors.New("its diff is too long for a person to be shown all its files: split it")
		}
	}
	p.Result.Output = strings.Join(p.report, "\n")
	return nil
}

func (p *patching) section(s patch.Section) (err error) {
	file := &p.Changes[p.places[s.Path]]
	name, before := file.Target.Name, file.After
	// one is the section as a call of write or edit, for their checks.
	one := &call{definition: p.definition, at: p.at, sights: p.sights}
	one.Target, one.Before = file.Target, workspace.File{Exists: !file.Remove, Content: before}
	switch {
	case s.Verb == patch.Add:
		return p.add(s, file, one)
	case file.Remove:
		_, err = p.files.Load(p.at.Scope, file.Target, true) // It suggests other names.
		return cmp.Or(err, fmt.Errorf("%s is gone after an earlier part of the patch", name))
	case s.Verb == patch.Delete:
		file.After, file.Remove = "", true
		p.note("Deleted "+name+".", name, "", before, "")
		return nil
	}
	loose, err := one.applyHunks(s.Hunks)
	if err != nil {
		return err
	}
	to, said := file, "Updated "+name+"."
	if s.MoveTo != "" {
		to = &p.Changes[p.places[s.MoveTo]]
	}
	if to != file {
		if !to.Remove {
			return fmt.Errorf("%s exists already: to replace it, delete it earlier in the patch", to.Target.Name)
		}
		file.After, file.Remove, to.Mode, said = "", true, file.Mode, "Moved "+name+" to "+to.Target.Name+"."
	} else if one.After == before {
		return fmt.Errorf("the hunks for %s change nothing", name)
	}
	if to.After, to.Remove = one.After, false; loose {
		said += " " + looseNote
	}
	p.note(said, name, to.Target.Name, before, to.After)
	return nil
}

func (p *patching) add(s patch.Section, file *workspace.Change, one *call) error {
	name, content := file.Target.Name, ""
	for _, hunk := range s.Hunks {
		content += hunk.New
	}
	old := ""
	if one.Before.Exists {
		if old = name; one.unseen() != "" {
			return fmt.Errorf("%s exists already: update it, or delete it earlier in the patch", name)
		}
	}
	// A file that is deleted and added again is being rewritten.
	before := file.After
	one.Before = file.Before
	one.After = inStyleOf(one.Before.Content, one.unmask(content))
	if err := one.check(content); err != nil {
		return err
	}
	file.After, file.Remove = one.After, false
	p.note("Added "+name+".", old, name, before, one.After)
	return nil
}

func (p *patching) note(said, oldName, newName, before, after string) {
	p.report = append(p.report, text.Cut(said, outputBudget/200-1))
	p.shown.Diff += diff.Between(oldName, newName, before, after)
}

// applyHunks works out and checks the file's new content.
func (c *call) applyHunks(hunks []patch.Hunk) (loose bool, err error) {
	body, written := strings.TrimPrefix(c.Before.Content, workspace.BOM), ""
	for i, hunk := range hunks {
		written += hunk.New
		hunks[i].Old, hunks[i].New = c.unmask(hunk.Old), c.unmask(hunk.New)
	}
	edited, loose, err := patch.Apply(body, hunks)
	if miss, ok := errors.AsType[*patch.MissError](err); ok && !miss.Ambiguous && c.mayQuote() {
		wanted := cmp.Or(miss.Old, strings.Join(miss.Anchors, "\n"))
		return false, fmt.Errorf("%w in %s. %s", err, c.Target.Name,
			explainMiss(diff.ToLF(body), wanted, c.at.Redactor.Redact))
	} else if err != nil {
		return false, fmt.Errorf("cannot update %s: %w", c.Target.Name, err)
	}
	c.After = strings.TrimSuffix(c.Before.Content, body) + edited
	return loose, c.check(written)
}
