package route

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/model/price"
	"github.com/holdfast-runtime/holdfast/thread"
)

// listing is a server's latest answer to the question of what it serves.
type listing struct {
	models []thread.ModelInfo
	err    error
}

// Discover asks a local server for its models, if the selection leaves the
// choice to it. [Table.Select] then gives the first, or says why there is none.
func (t *Table) Discover(ctx context.Context, s Selection) {
	if e, err := t.selected(s); err == nil && automatic(s.Model) && e.choosesModel() {
		t.list(ctx, e)
	}
}

func automatic(name string) bool {
	name = strings.TrimSpace(name)
	return name == "" || strings.EqualFold(name, "auto")
}

func (e *endpoint) choosesModel() bool {
	return e.settings.Model == "" && IsLoopback(e.settings.BaseURL)
}

func (t *Table) list(ctx context.Context, e *endpoint) {
	var models []thread.ModelInfo
	client, err := t.client(e, "", "")
	if err == nil {
		models, err = client.List(ctx)
	}
	// An embedding model cannot chat, and some servers list one first.
	models = slices.DeleteFunc(models, func(m thread.ModelInfo) bool {
		return m.ID == "" || strings.Contains(strings.ToLower(m.ID), "embed")
	})
	if ctx.Err() == nil {
		e.listed.Store(&listing{models, err})
	}
}

func (t *Table) defaultModel(e *endpoint) (string, error) {
	why := ";"
	switch answer := e.listed.Load(); {
	case e.settings.Model != "":
		return e.settings.Model, nil
	case answer == nil || !e.choosesModel():
	case len(answer.models) > 0:
		return answer.models[0].ID, nil
	case answer.err != nil:
		why = ", and its list of models cannot be had (" + answer.err.Error() + "); start the server, or"
	default:
		why = ", and its server lists none; load one there, or"
	}
	return "", refuse(`%s has no default model%s name one with --model or the thread's model, or set model = "..." `+
		`in %s`, e.label, why, t.cfg.Position(0))
}

// names lists the models that the config or the server has named, the default first.
func (e *endpoint) names() []string {
	names := slices.Concat([]string{e.settings.Model},
		lists.Map(e.served(), func(served thread.ModelInfo) string { return served.ID }),
		lists.Map(e.models, func(entry config.Model) string { return entry.Model }))
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// unalias returns the name that a stored label stands for, if it is known.
func (e *endpoint) unalias(label string) (string, bool) {
	if !strings.HasPrefix(label, aliasPrefix) {
		return label, true
	}
	name := lists.Find(e.names(), func(name string) bool { return Label(name) == label })
	return cmp.Or(name, label), name != ""
}

// served is the server's latest list of models, if it has been asked.
func (e *endpoint) served() []thread.ModelInfo { return cmp.Or(e.listed.Load(), new(listing)).models }

// Describe lists the providers, those of the config first. It asks the local
// servers that the config names for their models and, if probe is set, also
// the built-in ones that it does not name.
func (t *Table) Describe(ctx context.Context, probe bool) thread.Providers {
	var asking sync.WaitGroup
	for _, e := range t.ordered {
		if e.problem == nil && e.choosesModel() && (probe || e == t.preferred || e.provider == config.CustomProvider) {
			asking.Go(func() { t.list(ctx, e) })
		}
	}
	asking.Wait()
	all := thread.Providers{Agents: []thread.AgentInfo{}}
	for _, e := range t.ordered {
		described := t.describe(e)
		if e == t.preferred {
			all.Default = described.ID
		}
		all.Providers = append(all.Providers, described)
	}
	return all
}

func (t *Table) describe(e *endpoint) thread.Provider {
	p := thread.Provider{
		ID: cmp.Or(e.id, e.provider), Kind: string(e.settings.Kind),
		BillingMode: e.billing.mode, KeyEnv: e.settings.APIKeyEnv, Models: e.describeModels(),
	}
	if t.isBuiltin(e.id) || e.id == config.CustomProvider {
		p.ID, p.ProviderID = config.CustomProvider, e.id
	}
	name, noModel := t.modelName(e, "")
	switch p.DefaultModel = name; {
	case e.problem != nil:
		p.Reason = e.problem.Error()
	case noModel != nil && e.choosesModel() && e.listed.Load() == nil:
		p.Reason = "its server has not been asked; choose it, or list the providers with probe=true"
	case noModel != nil && e.choosesModel():
		p.Reason = noModel.Error()
	}
	p.Available = p.Reason == ""
	return p
}

func (e *endpoint) describeModels() []thread.ModelInfo {
	names := e.names()
	for _, entry := range slices.Concat(e.profile.newer, price.Models(e.profile.name)) {
		names = append(names, entry.ID)
	}
	listed := map[string]int{}
	for _, served := range e.served() {
		listed[served.ID] = served.ContextWindow
	}
	models, seen := []thread.ModelInfo{}, map[string]bool{}
	for _, name := range names {
		if !seen[name] {
			seen[name] = true
			window, _ := e.limits(name)
			q := e.factsOf(name).Quirks
			models = append(models, thread.ModelInfo{
				ID: Label(name), ContextWindow: cmp.Or(window, listed[name]), ReasoningEfforts: q.Efforts,
				TextOnly: q.TextOnly,
			})
		}
	}
	return models
}
