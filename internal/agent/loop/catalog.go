package loop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/tool/handoff"
	"github.com/holdfast-runtime/holdfast/thread"
)

type entry struct {
	*tool.Tool
	// source is set if one of the [tool.Sources] gave the tool.
	source string
}

func (e entry) selected(setting []string) bool {
	return setting == nil || slices.Contains(setting, e.Spec.Name) ||
		e.source != "" && slices.Contains(setting, e.source)
}

// as copies the tool, which other turns share.
func (e entry) as(spec model.ToolSpec) entry {
	e.Tool = new(*e.Tool)
	e.Spec = spec
	return e
}

type catalog []entry

func newCatalog(lists ...[]tool.Tool) (tools catalog) {
	for _, list := range lists {
		for i := range list {
			t := &list[i]
			tools = slices.DeleteFunc(tools, func(e entry) bool { return e.Yields && e.Spec.Name == t.Spec.Name })
			tools = append(tools, entry{Tool: t})
		}
	}
	// A stable order keeps the provider's cache warm.
	slices.SortFunc(tools, func(a, b entry) int { return cmp.Compare(a.Spec.Name, b.Spec.Name) })
	return tools
}

func (c catalog) find(name string) *entry {
	if i := slices.IndexFunc(c, func(e entry) bool { return e.Spec.Name == name }); i >= 0 {
		return &c[i]
	}
	return nil
}

func (r *run) selects(view *decide.View, e entry) bool {
	replaced := e.Yields && slices.ContainsFunc(view.Settings.ClientTools, func(own thread.ClientTool) bool {
		return own.ModelName() == e.Spec.Name
	})
	return !replaced && e.selected(view.Settings.Tools) && (e.Standalone || r.workspace != "")
}

// enabled returns a tool that the thread may use. Its client tools can change at any step.
func (r *run) enabled(view *decide.View, name string) *entry {
	if !view.Role.Allows(name) {
		return nil
	}
	if e := r.tools.find(name); e != nil && r.selects(view, *e) {
		return e
	}
	for _, t := range view.Settings.ClientTools {
		if t.ModelName() == name {
			return &entry{Tool: new(r.clientTool(t))}
		}
	}
	return nil
}

// offered leaves out the tools whose every call would be refused.
func (r *run) offered(view *decide.View) catalog {
	tools := make(catalog, 0, len(r.tools)+len(view.Settings.ClientTools))
	for _, e := range r.tools {
		suits := e.Suits == nil || e.Suits(view.Route.Model) || slices.Contains(view.Settings.Tools, e.Spec.Name)
		if e.Lists != "" && !r.lists(view, e.Lists) {
			if e.Bare == nil {
				continue
			}
			e = e.as(*e.Bare)
		}
		if e.Walled != nil && view.Settings.Owner != "" {
			walled := e.Spec
			walled.Schema = e.Walled
			e = e.as(walled)
		}
		if suits && r.selects(view, e) {
			tools = append(tools, e)
		}
	}
	for _, own := range view.Settings.ClientTools {
		tools = append(tools, entry{Tool: new(handoff.Client(own, 0))})
	}
	return slices.DeleteFunc(tools, func(e entry) bool {
		mayLook := e.Kind == thread.KindCommand && view.Settings.AllowShell // Even in plan mode.
		return e.Futile || !view.Role.Allows(e.Spec.Name) ||
			!mayLook && !decide.Permits(view.Settings, e.Access)
	})
}

func (c catalog) names() (names []string) {
	for _, e := range c {
		names = append(names, e.Spec.Name)
	}
	return names
}

func (r *run) noSuchTool(view *decide.View, name string) string {
	for _, s := range r.sources {
		if s.Err != nil && len(s.Tools) == 0 && covers(s.Name, name) {
			return "This call did not run: " + s.Err.Error()
		}
	}
	names := cmp.Or(strings.Join(r.offered(view).names(), ", "), "none")
	return fmt.Sprintf("There is no tool named %q. The tools are: %s.", name, names)
}

// NeedsWorkspace implements [agent.Engine].
func (l *Loop) NeedsWorkspace(setting []string) bool {
	return slices.ContainsFunc(l.tools, func(e entry) bool { return !e.Standalone && e.selected(setting) })
}

// toolName is what every model service accepts.
var toolName = text.Lazy(`^[A-Za-z0-9_-]+$`)

const maxToolName = 64

// CheckTools implements [agent.Engine].
func (l *Loop) CheckTools(setting []string, client []thread.ClientTool) error {
	for _, name := range setting {
		sources := l.cfg.Sources.Names()
		if l.tools.find(name) == nil && !slices.ContainsFunc(sources, func(s string) bool { return covers(s, name) }) {
			names := strings.Join(slices.Concat(sources, l.tools.names()), ", ")
			return thread.Errorf(thread.CodeInvalid, "tools: %.80q is not one of %s", name, names)
		}
	}
	if len(client) > thread.MaxClientTools {
		return thread.Errorf(thread.CodeInvalid, "dynamic_tools has %d tools; the limit is %d", len(client),
			thread.MaxClientTools)
	}
	seen := map[string]bool{}
	for i, t := range client {
		if err := l.checkTool(t, seen); err != nil {
			return thread.Errorf(thread.CodeInvalid, "dynamic_tools[%d]: %v", i, err)
		}
	}
	return nil
}

func (l *Loop) checkTool(t thread.ClientTool, seen map[string]bool) error {
	name := t.ModelName()
	switch {
	case t.Name == "" || len(name) > maxToolName || !toolName().MatchString(name):
		return fmt.Errorf("the name %.80q must be 1 to %d letters, digits, _ or -, its namespace included",
			name, maxToolName)
	case l.tools.find(name) != nil && !l.tools.find(name).Yields:
		return fmt.Errorf("the name %q collides with a built-in tool: rename it or give it a namespace", name)
	case seen[name]:
		return fmt.Errorf("the name %q collides with an earlier tool's", name)
	}
	seen[name] = true
	if err := tool.CheckSchema(t.InputSchema); err != nil {
		return fmt.Errorf("the input_schema of %q is invalid: %w", name, err)
	}
	return l.checkTerms(t)
}

// covers reports whether a name stands for a source or for one of its tools.
func covers(source, name string) bool {
	return name == source || strings.HasPrefix(name, source+tool.NamespaceMark)
}

// discover finds the loop's own tools, and those of the sources that the thread selects. A source
// that fails costs the turn only its tools.
func (r *run) discover(ctx context.Context) error {
	view := r.turn.View()
	r.tools = newCatalog(r.cfg.Tools(view), r.cfg.Extra)
	r.settings.Gate.Bashless = r.enabled(view, "bash") == nil
	if view.Settings.Mode == thread.ModePlan {
		return nil // None of their tools could run, so no server is started.
	}
	setting, dir := view.Settings.Tools, view.Settings.Workspace
	if view.Settings.Owner != "" {
		// Servers run outside the walls, so an owner gets only those that are named, and they get no path of theirs.
		setting, dir = append([]string{}, setting...), ""
	}
	selected := slices.DeleteFunc(slices.Clone(r.project.Sources.Names()), func(source string) bool {
		return setting != nil && !slices.ContainsFunc(setting, func(name string) bool { return covers(source, name) })
	})
	r.sources = tool.Discover(ctx, r.project.Sources, selected, dir)
	if err := ctx.Err(); err != nil {
		return err
	}
	for i, s := range r.sources {
		if s.Err != nil && view.Settings.Owner != "" { // It may quote the config, or the server's own output.
			s.Err = fmt.Errorf("some tools of %s are unavailable", s.Name)
			r.sources[i] = s
		}
		// What a source says of its tools goes to the model, and into no commit.
		for _, t := range text.Redacted(r.turn.Redactor(), s.Tools) {
			// Services refuse two tools of one name.
			named := func(c thread.ClientTool) bool { return c.ModelName() == t.Spec.Name }
			if !slices.ContainsFunc(view.Settings.ClientTools, named) && r.tools.find(t.Spec.Name) == nil {
				r.tools = append(r.tools, entry{Tool: &t, source: s.Name})
			}
		}
		// A failure shows once in a turn, not after each wait.
		if s.Err != nil && !view.Called {
			if err := r.turn.Commit(notify("Note: " + s.Err.Error())); err != nil {
				return err
			}
		}
	}
	return nil
}
