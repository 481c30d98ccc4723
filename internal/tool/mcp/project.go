package mcp

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/tool"
)

// joined is a pool with the servers of one project.
type joined struct {
	*Pool
	own map[string]Server
	all []string
}

// With returns the pool's servers and a project's, which share its limits. Of two with one name, the pool's wins.
func (p *Pool) With(servers map[string]Server) tool.Sources {
	j := joined{Pool: p, own: map[string]Server{}, all: slices.Clone(p.names)}
	given := slices.Sorted(maps.Keys(servers))
	for _, name := range given {
		if namespace := fitName(name, maxNamespace, given); !slices.Contains(j.all, namespace) {
			j.own[namespace], j.all = servers[name], append(j.all, namespace)
		}
	}
	return j
}

func (j joined) Names() []string { return j.all }

func (j joined) Tools(ctx context.Context, name, workspace string) ([]tool.Tool, error) {
	s, own := j.own[name]
	if !own {
		return j.Pool.Tools(ctx, name, workspace)
	}
	// Threads with other variables get other processes, and one that was trusted anew starts anew.
	launch := fmt.Appendf(nil, "%q %q %q %q %q %v", s.Version, s.Command, s.Env, s.URL, s.Header, s.Unusable)
	return j.tools(ctx, place{name: name, dir: s.Dir, launch: sha256.Sum256(launch)}, s)
}
