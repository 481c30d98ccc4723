package app

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/agent/acp"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/tool/mcp"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
)

// programEnviron is what the config gives a program beyond the usual few.
func programEnviron(p config.Program, getenv func(string) string) (environ []string) {
	for _, name := range p.PassEnv {
		if value := getenv(name); value != "" {
			environ = append(environ, name+"="+value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		environ = append(environ, name+"="+p.Env[name])
	}
	return environ
}

// mcpServers also returns the servers' secrets. One that would get something
// that own redacts is unusable.
func mcpServers(cfg config.Config, getenv func(string) string, own text.Redactor,
) (servers map[string]mcp.Server, secrets []string) {
	servers = map[string]mcp.Server{}
	for name, entry := range cfg.MCPServers {
		server := mcp.Server{
			Name: name, Command: entry.Command, Env: programEnviron(entry.Program, getenv),
			URL: entry.URL, Header: http.Header{}, Timeout: entry.Timeout,
		}
		for header, value := range entry.Headers {
			server.Header.Set(header, value)
		}
		if variable := entry.BearerTokenEnv; variable != "" {
			if server.Header.Set("Authorization", "Bearer "+getenv(variable)); getenv(variable) == "" {
				server.Unusable = fmt.Errorf("%s: the daemon has no %s in its environment",
					cfg.Position(entry.Line), variable)
			}
		}
		for _, variable := range append(slices.Clone(entry.PassEnv), entry.BearerTokenEnv) {
			if value := getenv(variable); opensTheRuntime(variable) || own.Redact(value) != value {
				server.Unusable = fmt.Errorf("%s: %s holds one of the daemon's own secrets, which no server gets",
					cfg.Position(entry.Line), variable)
			}
		}
		servers[name], secrets = server, append(secrets, server.Secrets()...)
	}
	return servers, secrets
}

// agentSecrets returns the keys that the config gives to external agents. An agent
// may be given a provider's key by name, but nothing that opens the runtime.
func agentSecrets(cfg config.Config, getenv func(string) string) (secrets []string, err error) {
	for _, entry := range cfg.Agents {
		if i := slices.IndexFunc(entry.PassEnv, opensTheRuntime); i >= 0 {
			return nil, fmt.Errorf("%s: no agent gets %s: remove it from pass_env", cfg.Position(entry.Line),
				entry.PassEnv[i])
		}
		secrets = append(secrets, text.SecretValues(programEnviron(entry.Program, getenv)...)...)
		secrets = append(secrets, text.SecretArguments(entry.Command)...)
	}
	return secrets, nil
}

func opensTheRuntime(variable string) bool {
	return variable == TokenVariable || variable == DatabaseVariable || variable == "PGPASSWORD" ||
		variable == EncryptionVariable || variable == PreviousEncryptionVariable
}

func (a *App) agentSettings() acp.Settings {
	current := a.live.Load().current
	cfg := current.routes.Config()
	return acp.Settings{
		Agents: cfg.Agents, Gate: decide.Gate{Policy: current.policy, ApprovalTimeout: cfg.ApprovalTimeout},
		IdleTimeout: cfg.ModelIdleTimeout,
	}
}

// agentEnvironment takes pass_env from the turn's caller, and then from the daemon. One
// that a client started has that client's variables, of which only keys are for everyone.
func (a *App) agentEnvironment(name string, claimed agent.Turn) acp.Environment {
	turn, env := claimed.View(), claimed.Environment()
	cfg, opts := a.live.Load().current.routes.Config(), a.opts
	daemons := slices.DeleteFunc(slices.Clone(opts.Environ), func(entry string) bool {
		return opts.OnDemand && turn.Environment != nil && !a.barred(entry)
	})
	entry := cfg.Agents[name].Program
	own := programEnviron(entry, environ.Getenv(slices.Concat(daemons, env.Open, env.Withheld)))
	given := slices.Concat(turn.Settings.Granted.Env, cfg.Granted.Env, environ.Names(own))
	env.Open = env.With(given)
	env.Withheld = slices.DeleteFunc(slices.Clone(env.Withheld), func(entry string) bool {
		return slices.Contains(env.Open, entry)
	})
	return acp.Environment{Environment: env, Own: own}
}
