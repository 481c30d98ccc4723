package hook

import (
	"context"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Project is what a turn gets of its user's hooks, and of its workspace's hooks, permissions and servers.
type Project struct {
	workspace.InForce
	// Sources are the config's servers and the project's.
	Sources tool.Sources
}

// Load reads a turn's project anew. The directory has no symlinks, and is empty if the turn works on no files.
type Load func(ctx context.Context, turn agent.Turn, dir string) (Project, error)

// Has reports whether any hook waits for one of the events.
func (p Project) Has(events ...thread.HookEvent) bool {
	return slices.ContainsFunc(p.Hooks, func(h workspace.Hook) bool { return slices.Contains(events, h.Event) })
}

// Guards reports whether hooks have a say before calls.
func (p Project) Guards() bool { return p.Blind != "" || p.Has(thread.HookPreTool) }

// Stands reports whether anything is in force, which a change of the files or of trust could affect.
func (p Project) Stands() bool { return p.Blind != "" || len(p.Hooks)+len(p.Rules) > 0 }
