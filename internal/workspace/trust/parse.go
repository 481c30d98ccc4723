package trust

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"mvdan.cc/sh/v3/syntax"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	defaultHookSeconds = 600
	maxHookSeconds     = 3600
	maxCommandBytes    = 32 << 10
	maxEntries         = 1000
	maxPrograms        = 64
)

var events = []thread.HookEvent{
	thread.HookSessionStart, thread.HookPrompt, thread.HookPreTool, thread.HookPostTool, thread.HookToolFailure,
	thread.HookPreCompact, thread.HookStop, thread.HookChildStop,
}

// document is what one file holds.
type document struct {
	name, text string
	entries    []thread.TrustEntry
	skipped    []thread.SetupPart
	// broken says that some of it could not be read, so entries may be missing.
	broken bool
	// noHooks and noServers are what it switches off in all the files of its directory.
	noHooks   bool
	noServers []string
}

func parse(name, content string) *document {
	d := &document{name: name, text: content}
	if strings.TrimSpace(content) == "" {
		return d
	}
	if err := json.Unmarshal([]byte(content), new(json.RawMessage)); err != nil {
		at := gjson.Result{}
		if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
			at.Index = int(bad.Offset) - 1
		}
		d.refuse(at, "", fmt.Errorf("it is not valid JSON: %w", err))
		return d
	}
	root := gjson.Parse(content)
	root.Index = strings.Index(content, root.Raw)
	d.members(root, "the file", func(key string, value gjson.Result) {
		switch is := func(known string) bool { return strings.EqualFold(key, known) }; {
		case is("$schema"), is("description"), is("enableAllProjectMcpServers"), is("enabledMcpjsonServers"):
		case name == ServersFile && is("mcpServers"):
			d.members(value, key, d.server)
		case name == ServersFile:
			d.refuse(value, key, errors.New(`servers belong under "mcpServers"`))
		case is("hooks"):
			d.members(value, key, d.event)
		case is("permissions"):
			d.members(value, key, d.permissions)
		case is("disableAllHooks"):
			d.noHooks = value.Bool()
		case is("disabledMcpjsonServers"):
			d.noServers = lists.Map(value.Array(), gjson.Result.String)
		case eventNamed(key) != "":
			d.refuse(value, key, errors.New(`events belong under "hooks"`))
		default:
			d.skip(value, thread.SetupIgnored, key, "holdfast has no use for this setting")
		}
	})
	return d
}

func unreadableDocument(name string) *document {
	d := &document{name: name}
	d.refuse(gjson.Result{}, "", errors.New("it is not a readable file of at most 1 MiB"))
	return d
}

func (d *document) line(at gjson.Result) int {
	return 1 + strings.Count(d.text[:min(max(at.Index, 0), len(d.text))], "\n")
}

func (d *document) skip(at gjson.Result, status thread.SetupStatus, name, cause string) {
	kind := thread.SetupSettings
	if d.name == ServersFile {
		kind = thread.SetupServer
	}
	if len(d.skipped) < maxPrograms {
		d.skipped = append(d.skipped, thread.SetupPart{
			Kind: kind, Name: fmt.Sprintf("%.200s", name), File: d.name, Line: d.line(at), Status: status,
			Cause: fmt.Sprintf("%.500s", cause),
		})
	}
}

// refuse skips what is written wrongly.
func (d *document) refuse(at gjson.Result, name string, cause error) {
	d.broken = true
	d.skip(at, thread.SetupSkipped, name, cause.Error())
}

func (d *document) add(at gjson.Result, entry thread.TrustEntry) {
	limit := maxPrograms
	if entry.Permission != nil {
		limit = maxEntries
	}
	alike := func(e thread.TrustEntry) bool { return (e.Permission == nil) == (entry.Permission == nil) }
	if len(d.entries) >= limit && len(lists.Filter(d.entries, alike)) >= limit {
		d.refuse(at, "", fmt.Errorf("a file may have %d hooks or servers, and %d permissions", maxPrograms, maxEntries))
		return
	}
	entry.File, entry.Line = d.name, d.line(at)
	d.entries = append(d.entries, entry)
}

func (d *document) members(object gjson.Result, name string, each func(string, gjson.Result)) {
	if object.IsObject() {
		object.ForEach(func(key, value gjson.Result) bool {
			each(strings.TrimSpace(key.Str), value)
			return len(d.skipped) < maxPrograms || !d.broken
		})
	} else if object.Type != gjson.Null || name == "the file" {
		d.refuse(object, "", fmt.Errorf("%s must be an object, in { }", name))
	}
}

func (d *document) elements(array gjson.Result, name string, each func(gjson.Result)) {
	if array.IsArray() {
		array.ForEach(func(_, value gjson.Result) bool {
			each(value)
			return len(d.skipped) < maxPrograms || !d.broken
		})
	} else if array.Type != gjson.Null {
		d.refuse(array, "", fmt.Errorf("%s must be a list, in [ ]", name))
	}
}

// decode reads an object's fields in any letter case.
func decode(object gjson.Result, into any) error {
	if !object.IsObject() {
		return errors.New("it must be an object, in { }")
	}
	err := json.Unmarshal([]byte(object.Raw), into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("its %s cannot be a JSON %s", strings.ToLower(mismatch.Field), mismatch.Value)
	}
	return err
}

// idleEvents are common ones whose hooks cannot guard anything, so that no thread need be told of them.
var idleEvents = []string{"notification", "sessionend", "postcompact"}

func eventNamed(name string) thread.HookEvent {
	return lists.Find(events, func(e thread.HookEvent) bool { return strings.EqualFold(string(e), name) })
}

func (d *document) event(name string, groups gjson.Result) {
	event := eventNamed(name)
	if event == "" {
		status := thread.SetupSkipped
		if slices.Contains(idleEvents, strings.ToLower(name)) {
			status = thread.SetupIgnored
		}
		d.skip(groups, status, name, "holdfast does not have this event")
		return
	}
	d.elements(groups, name, func(group gjson.Result) {
		var head struct {
			Matcher string
			Hooks   json.RawMessage
		}
		err := decode(group, &head)
		if head.Matcher = strings.TrimSpace(head.Matcher); err == nil && head.Hooks == nil {
			err = errors.New(`it needs a list of "hooks"`)
		}
		if _, bad := compileMatcher(head.Matcher); cmp.Or(err, bad) != nil {
			d.refuse(group, name, cmp.Or(err, bad))
			return
		}
		d.members(group, name, func(key string, hooks gjson.Result) {
			if strings.EqualFold(key, "hooks") {
				d.elements(hooks, key, func(one gjson.Result) { d.hook(one, event, head.Matcher) })
			}
		})
	})
}

func (d *document) hook(at gjson.Result, event thread.HookEvent, matcher string) {
	var given struct {
		Type, Command, If string
		Args              []string
		Timeout           json.RawMessage
		Async             bool
	}
	err := decode(at, &given)
	seconds, badTimeout := strconv.ParseFloat(cmp.Or(gjson.ParseBytes(given.Timeout).String(), "0"), 64)
	hook := thread.Hook{
		Event: event, Matcher: matcher, If: strings.TrimSpace(given.If), Command: strings.TrimSpace(given.Command),
		TimeoutSeconds: min(cmp.Or(seconds, defaultHookSeconds), maxHookSeconds),
	}
	if given.Args != nil && hook.Command != "" {
		hook.Command = shellLine(append([]string{hook.Command}, given.Args...))
	}
	if err == nil && hook.If != "" {
		_, err = translate(thread.Permission{Effect: thread.EffectAsk, Text: hook.If}, "/", "/")
	}
	switch name, kind := string(event), strings.ToLower(strings.TrimSpace(given.Type)); {
	case err != nil:
		d.refuse(at, name, err)
	case kind != "" && kind != "command":
		d.skip(at, thread.SetupSkipped, name, fmt.Sprintf("holdfast runs hooks of the type command, not %q", kind))
	case given.Async:
		d.skip(at, thread.SetupSkipped, name, "holdfast does not run hooks in the background: remove async")
	case hook.Command == "" || len(hook.Command) > maxCommandBytes || strings.ContainsRune(hook.Command, 0):
		d.refuse(at, name, fmt.Errorf("it needs a command, of at most %d KiB and with no NUL", maxCommandBytes>>10))
	case badTimeout != nil || seconds < 0 || math.IsNaN(seconds):
		d.refuse(at, name, errors.New("its timeout must be a positive number of seconds"))
	default:
		d.add(at, thread.TrustEntry{Hook: &hook})
	}
}

// shellLine quotes words for a shell, which then expands only the project's directory in them.
func shellLine(words []string) string {
	const project = "${" + ProjectVariable + "}"
	quote := func(piece string) string {
		quoted, _ := syntax.Quote(piece, syntax.LangBash) // No program can be given a NUL.
		return quoted
	}
	return strings.Join(lists.Map(words, func(word string) string {
		return strings.Join(lists.Map(strings.Split(word, project), quote), `"`+project+`"`)
	}), " ")
}

func (d *document) permissions(key string, list gjson.Result) {
	effect := thread.Effect(strings.ToLower(key))
	if !slices.Contains([]thread.Effect{thread.EffectAllow, thread.EffectAsk, thread.EffectDeny}, effect) {
		d.skip(list, thread.SetupIgnored, "permissions."+key, "holdfast has no use for this setting")
		return
	}
	d.elements(list, key, func(at gjson.Result) {
		permission := thread.Permission{Effect: effect, Text: strings.Join(strings.Fields(at.String()), " ")}
		_, err := translate(permission, "/", "/")
		switch name := permission.String(); {
		case err == nil:
			d.add(at, thread.TrustEntry{Permission: &permission})
		case effect == thread.EffectAllow: // To do without one is safe, and lists have many.
			d.skip(at, thread.SetupIgnored, name, err.Error())
		default:
			d.skip(at, thread.SetupSkipped, name, err.Error())
		}
	})
}

func (d *document) server(name string, at gjson.Result) {
	var given struct {
		Type, Command, URL string
		Args               []string
		Env, Headers       map[string]string
		Disabled           bool
		OAuth              struct {
			ClientID, Scopes string
			CallbackPort     int
		}
	}
	err := decode(at, &given)
	server := thread.MCPServer{
		Name: name, Env: given.Env, URL: strings.TrimSpace(given.URL), Headers: given.Headers,
		OAuth: thread.MCPOAuth{
			ClientID: given.OAuth.ClientID, CallbackPort: given.OAuth.CallbackPort, Scopes: given.OAuth.Scopes,
		},
	}
	if program := strings.TrimSpace(given.Command); program != "" {
		server.Command = append([]string{program}, given.Args...)
	}
	switch kind := strings.ToLower(strings.TrimSpace(given.Type)); {
	case err != nil:
		d.refuse(at, name, err)
	case given.Disabled:
		d.skip(at, thread.SetupIgnored, name, "it is disabled")
	case !slices.Contains([]string{"", "stdio", "http", "streamable-http"}, kind):
		d.skip(at, thread.SetupSkipped, name, fmt.Sprintf("holdfast speaks stdio and http, not %q", kind))
	case name == "" || (server.Command == nil) == (server.URL == ""):
		d.refuse(at, name, errors.New("it needs a name, and exactly one of command and url"))
	default:
		d.add(at, thread.TrustEntry{Server: &server})
	}
}
