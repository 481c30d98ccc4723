package trust

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Server is an MCP server that is in force.
type Server struct {
	thread.MCPServer
	// Dir is its project's directory, and Digest stands for the entry and its scripts.
	Dir, Digest string
	scripts     []thread.Script
	runner      string
}

// fetchers run a package from a registry, and need nothing of the project for it.
var fetchers = []string{"npx", "pnpx", "bunx"}

// Local reports whether its code is the project's, so that it must start there.
func (s Server) Local() bool { return len(s.scripts) > 0 || s.runner != "" }

// Check fails if its scripts are no longer those that were trusted.
func (s Server) Check() error {
	if path := inspectServer(s.Dir, s.MCPServer).Changed(s.scripts); path != "" {
		return fmt.Errorf("%s has changed since it was trusted: run holdfast trust", path)
	}
	return nil
}

var variable = text.Lazy(`\$\{(\w+)(?::-([^}]*))?\}`)

func inspectServer(dir string, server thread.MCPServer) Code {
	// Any variable may stand for the project's directory.
	code := Inspect(dir, shellLine(lists.Map(server.Command, func(word string) string {
		return variable().ReplaceAllStringFunc(word, func(reference string) string {
			parts := variable().FindStringSubmatch(reference)
			if parts[1] == "HOME" {
				return "~"
			}
			return cmp.Or(parts[2], "${"+ProjectVariable+"}")
		})
	})))
	if code.Runner == unreadable || len(code.Scripts) == 0 && slices.Contains(fetchers, code.Runner) {
		code.Runner = "" // It is started as the config's servers are, with none of the project's code.
	}
	return code
}

// Expand returns the entry with its ${NAME} and ${NAME:-default} replaced.
func (s Server) Expand(lookup func(string) (string, bool)) (_ thread.MCPServer, err error) {
	expand := func(word string) string {
		return variable().ReplaceAllStringFunc(word, func(reference string) string {
			parts := variable().FindStringSubmatch(reference)
			value, set := lookup(parts[1])
			if parts[1] == ProjectVariable {
				value = s.Dir
			} else if !set && !strings.Contains(reference, ":-") {
				err = fmt.Errorf("%s needs the variable %s, which this thread lacks", ServersFile, parts[1])
			}
			return cmp.Or(value, parts[2])
		})
	}
	values := func(given map[string]string) map[string]string {
		expanded := map[string]string{}
		for name, value := range given {
			expanded[name] = expand(value)
		}
		return expanded
	}
	server := s.MCPServer
	server.Command, server.URL = lists.Map(server.Command, expand), expand(server.URL)
	server.Env, server.Headers = values(server.Env), values(server.Headers)
	return server, err
}
