package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

const defaultUploadMB = 256

// Profile returns one by its name. The default one exists even if the file does not have it.
func (c Config) Profile(name string) (decide.Profile, bool) {
	profile, found := c.Profiles[name]
	if !found && name == thread.DefaultProfile {
		return emptyProfile(), true
	}
	return profile, found
}

var emptyProfile = sync.OnceValue(func() decide.Profile {
	profile := readProfile((&value{doc: &document{}}).table(""))
	profile.Name, profile.Revision = thread.DefaultProfile, "empty"
	return profile
})

func readProfiles(v *value) map[string]decide.Profile {
	profiles := entries(v, "customers", readProfile)
	for name, profile := range profiles {
		profile.Name = name
		profile.Revision = fmt.Sprintf("%.8x", sha256.Sum256(rawjson.Of(profile)))
		profiles[name] = profile
	}
	return profiles
}

// plainSettings are those that a profile writes as the top of the file would.
var plainSettings = []string{"mode", "permission_posture", "reasoning_effort", "allow_shell", "network", "on_restart"}

func readProfile(t *value) decide.Profile {
	text := func(v *value) string { return v.text("...") }
	profile := decide.Profile{
		Models:      list(t.get("models"), "some-model", (*value).text),
		Budget:      readBudget(t.section("budget", "{ max_cost_usd = 0.5 }")),
		Limits:      readOwnerLimits(t.section("limits", `{ max_cost_usd = 5, period = "month" }`)),
		FileBytes:   cmp.Or(count[int64](t.get("max_upload_mb")), defaultUploadMB) << 20,
		OwnKeys:     t.get("own_keys").flag(),
		SelfApprove: t.get("self_approve").flag(),
		OwnTools:    !t.has("own_tools") || t.get("own_tools").flag(),
		Settings: thread.Patch{
			ModelProvider: ifGiven(t.get("provider"), text),
			SystemPrompt:  ifGiven(t.get("system_prompt"), text),
			Tools:         list(t.get("tools"), "request_user_input", (*value).text),
			Rules:         tables(t.get("rules"), readRule),
			Overrides: thread.Overrides{
				Model:       ifGiven(t.get("model"), text),
				Fallback:    list(t.get("fallback"), "openai/some-model", readFallback),
				ClientTools: tables(t.get("dynamic_tools"), readClientTool),
			},
		},
	}
	if t.has("workspace") {
		if profile.Workspaces = readWorkspaces(t.get("workspace")); !t.has("tools") {
			profile.Settings.Tools = strings.Fields(workspaceTools)
		}
	}
	// Left unset, the network would follow the operator's own default, or come with full access.
	_ = setting.Named("network").Set(&profile.Settings, "false")
	for _, name := range plainSettings {
		if t.has(name) {
			readSetting(t.get(name), setting.Named(name), &profile.Settings)
		}
	}
	var err error
	if profile.Settings, err = setting.Clean(profile.Settings); err != nil {
		t.fail("is not valid", err.Error())
	}
	return profile
}

// workspaceTools are those of a profile that has a workspace, and lists none.
const workspaceTools = "read write edit grep glob bash job"

// readWorkspaces returns the directory that holds each owner's.
func readWorkspaces(v *value) string {
	const example = "/srv/customers/" + decide.OwnerMark
	dir, last := filepath.Split(readPath(v, example))
	if last != decide.OwnerMark || strings.ContainsAny(dir, "{\x00") {
		v.fail("must end in /"+decide.OwnerMark+", so that each owner has one", v.like(strconv.Quote(example)))
	}
	return filepath.Clean(dir)
}

func readFallback(v *value, example string) thread.Fallback {
	provider, model, _ := strings.Cut(v.text(example), "/")
	return thread.Fallback{ModelProvider: provider, Model: model}
}

func readClientTool(t *value) thread.ClientTool {
	if !t.has("name") {
		t.fail("has no name", `add name = "refund"`)
	}
	return thread.ClientTool{
		Namespace: t.get("namespace").text("shop"), Name: t.get("name").text("refund"),
		Description: t.get("description").text("Refund an order."), InputSchema: readSchema(t.get("input_schema")),
		NeedsApproval: t.get("needs_approval").flag(), ShowResult: t.get("show_result").flag(),
		InBrowser: t.get("in_browser").flag(), Webhook: t.get("webhook").text("backend"),
		TimeoutSeconds: float64(count[int](t.get("timeout_seconds"))),
	}
}

// readSchema takes a table, or JSON as text.
func readSchema(v *value) json.RawMessage {
	written, isText := v.raw.(string)
	schema := json.RawMessage(written)
	if !isText {
		schema, _ = json.Marshal(v.raw) // What JSON cannot hold is no object either.
	}
	schema, err := setting.Object("it", schema, thread.MaxPromptBytes)
	if err != nil || schema == nil && v.given() {
		v.fail("is not a JSON Schema", v.like(`'{"type": "object", "properties": {}}'`)+", or as a table")
	}
	return schema
}
