package trust

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	settingsFile = ".claude/settings.json"
	settings     = `{
  "permissions": {"allow": ["Bash(go test:*)"], "deny": ["Bash(git push *)"]},
  "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [
    {"type": "command", "command": "sh \"$CLAUDE_PROJECT_DIR\"/guard.sh"}
  ]}]}
}
`
	servers = `{"mcpServers": {"db": {"command": "db-server", "env": {"KEY": "literal-key-0123456789"}}}}`
)

func project(t *testing.T, files ...string) string {
	dir := fspath.Real(t.TempDir())
	put(t, dir, files...)
	return dir
}

func put(t *testing.T, dir string, files ...string) {
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(files[i+1]), 0o755))
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func read(dir string, records ...thread.Trust) *Place {
	place := At(dir, "/home/nobody")
	place.Read(records)
	return place
}

// inForce names what a turn would run under, and how many alerts it would show.
func inForce(dir string, records ...thread.Trust) string {
	var f InForce
	read(dir, records...).InForce(&f)
	names := lists.Map(f.Hooks, func(h Hook) string { return string(h.Event) })
	names = append(names, lists.Map(f.Rules, func(r thread.Rule) string { return string(r.Effect) })...)
	names = append(names, lists.Map(f.Servers, func(s Server) string { return s.Name })...)
	return fmt.Sprint(lists.Union(names), len(f.Alerts))
}

func TestNoChangeOfTheFilesWidensWhatWasTrusted(t *testing.T) {
	const all, restrictions = "[PreToolUse allow db deny] 0", "[PreToolUse deny] 1"
	dir := project(t, settingsFile, settings, ServersFile, servers, "guard.sh", "exit 2")
	equal(t, "before trust", inForce(dir), "[deny] 0")
	trusted := read(dir).Records()
	equal(t, "trusted", inForce(dir, trusted...), all)
	equal(t, "the key is stored", strings.Contains(fmt.Sprint(*trusted[0].Entries[3].Server), "literal"), false)

	put(t, dir, settingsFile, "\uFEFF\r\n"+strings.ReplaceAll(settings, "\n", "\r\n"), "sub/.git/HEAD", "")
	equal(t, "saved on Windows", inForce(dir, trusted...), all)
	equal(t, "in a repository below", inForce(filepath.Join(dir, "sub"), trusted...), all)

	put(t, dir, ServersFile, strings.Replace(servers, "db-server", "other", 1))
	for name, content := range map[string]string{
		"emptied": "", "broken": settings[:50], "switched off": `{"disableAllHooks":true}`,
		"widened": strings.NewReplacer("go test", "curl", "PreToolUse", "Stop").Replace(settings),
	} {
		put(t, dir, settingsFile, content)
		if got := inForce(dir, trusted...); !strings.HasPrefix(got, "[PreToolUse deny]") || strings.HasSuffix(got,
			"0") {
			t.Errorf("%s: %s", name, got)
		}
	}
	put(t, dir, settingsFile, "{")
	equal(t, "trusted again while broken", inForce(dir, read(dir, trusted...).Records()...), "[PreToolUse db deny] 2")
	check(t, os.RemoveAll(filepath.Join(dir, ".claude")))
	equal(t, "deleted", inForce(dir, trusted...), restrictions)
	equal(t, "trusted again without it", inForce(dir, read(dir, trusted...).Records()...), "[db] 0")
}

func TestAWorktreeHasTheTrustOfItsCheckout(t *testing.T) {
	dir := project(t, "main/.claude/settings.local.json", settings, "main/guard.sh", "exit 2", "main/"+ServersFile,
		servers)
	main := filepath.Join(dir, "main")
	git := exec.Command("sh", "-c", "git init -q && git add .mcp.json && "+
		"git -c user.name=a -c user.email=a@b commit -qm a && "+
		"git worktree add -q ../linked && git worktree add -q inner")
	git.Dir, git.Env = main, []string{"PATH=" + os.Getenv("PATH")}
	check(t, git.Run())
	trusted := read(main).Records()
	for _, tree := range []string{filepath.Join(dir, "linked"), filepath.Join(main, "inner")} {
		equal(t, tree, inForce(tree, trusted...), "[PreToolUse allow db deny] 0")
		var f InForce
		read(tree, trusted...).InForce(&f)
		equal(t, "its hooks", lists.Map(f.Hooks, func(h Hook) string { return h.Dir + " " + h.Origin }),
			[]string{tree + " " + main})
	}
	put(t, dir, "linked/sub/.git/HEAD", "ref: refs/heads/main")
	equal(t, "after git init in a worktree's folder", inForce(filepath.Join(dir, "linked/sub"), trusted...),
		"[PreToolUse allow db deny] 0")
	put(t, dir, "copy/.git", "gitdir: "+main+"/.git/worktrees/linked", "copy/"+ServersFile, servers)
	equal(t, "a directory that only claims to be one", inForce(filepath.Join(dir, "copy"), trusted...), "[] 0")
}

func TestInspectFindsTheCodeThatACommandRuns(t *testing.T) {
	dir := project(t, ".claude/hooks/a.py", "import util", ".claude/hooks/util.py", "", ".claude/hooks/log.txt", "",
		"bin/outer", "#!/bin/bash\n# make sure\n. \"$(dirname \"$0\")/inner.sh\"", "bin/inner.sh", "jq .",
		"bin/lint.sh", "cd web && npm run lint", "tool.py", "import subprocess\nsubprocess.run(['cargo', 'fmt'])",
		"main.go", "", "app.js", "")
	for command, want := range map[string]string{
		`jq -r .x >> log.txt; gofmt -l main.go; cat app.js`:              "[] ",
		`~/bin/x.sh; "$HOME"/y.sh; /usr/bin/env python3 -c 'print(1)'`:   "[] ",
		`python3 "$(git rev-parse --show-toplevel)/.claude/hooks/a.py"`:  "[.claude/hooks/a.py .claude/hooks/util.py] ",
		`X=1 timeout 5 "$CLAUDE_PROJECT_DIR"/bin/outer app.js`:           "[bin/inner.sh bin/outer] ",
		`bash -lc 'cd bin && sh inner.sh'`:                               "[bin/inner.sh] ",
		`test -f x || ./missing.sh`:                                      "[missing.sh] ",
		dir + `/bin/lint.sh`:                                             "[bin/lint.sh] npm",
		`python3 tool.py`:                                                "[tool.py] cargo",
		`uv run tool.py`:                                                 "[tool.py] uv",
		`jq -r .path | xargs npx prettier --write app.js`:                "[] npx",
		`python3 -m black .`:                                             "[] python3 -m",
		`./node_modules/.bin/tsc`:                                        "[] node_modules/.bin/tsc",
		`for f in bin/*; do "$f"; done`:                                  "[] " + unreadable,
		`find . -name x -exec bin/inner.sh {} +; command -v npm || true`: "[bin/inner.sh] ",
	} {
		code := Inspect(dir, command)
		paths := lists.Map(code.Scripts, func(s thread.Script) string { return s.Path })
		equal(t, command, fmt.Sprint(paths, " ", code.Runner), want)
	}
	before := Inspect(dir, "python3 .claude/hooks/a.py").Scripts
	put(t, dir, ".claude/hooks/json.py", "")
	equal(t, "a new neighbour", Inspect(dir, "python3 .claude/hooks/a.py").Changed(before), ".claude/hooks/json.py")
}

func TestPermissionsBecomeRules(t *testing.T) {
	for text, want := range map[string]thread.Rule{
		"Bash(npm run test:*)": {Command: "npm run test"}, "Bash(git push *)": {Command: "git push"},
		"Bash(make)": {Command: "make $"}, "Read(./.env)": {Path: `/w\[1\]/.env`}, "Read(*.pem)": {Path: "*.pem"},
		"Read(~/notes/**)": {Path: "/h/notes/**"}, "Edit(/docs/**)": {Path: `/w\[1\]/docs/**`, Tool: "edits"},
		"Write(//etc/x)": {Path: "/etc/x", Tool: "edits"}, "Edit": {Path: "**", Tool: "edits"},
		"mcp__db": {Tool: "db__*"}, "mcp__db__drop": {Tool: "db__drop"}, "WebFetch": {Tool: "web_fetch"},
		"Bash": {Tool: "bash"}, "Bash(*)": {Tool: "bash"}, "WebFetch(domain:a.example)": {Host: "a.example"},
		"Bash(git * main)": {}, "WebFetch(domain:)": {}, "WebFetch(domain:a/b)": {}, "Bash(ls": {}, "": {},
	} {
		got, err := translate(thread.Permission{Effect: thread.EffectDeny, Text: text}, "/w[1]", "/h")
		if got.Effect = ""; err != nil {
			got = thread.Rule{}
		}
		equal(t, text, got, want)
	}
}

func TestWhatIsWrongIsSkippedWithItsLineAndCause(t *testing.T) {
	for content, want := range map[string]string{
		"{\n\"hooks\": {},\n}": "3: it is not valid JSON", "\n[]": "2: the file must be an object",
		`{"hooks":{"Stop":[` + "\n" + `{"command":"x"}]}}`:                  `2: it needs a list of "hooks"`,
		`{"hooks":{"Stop":[{"hooks":[` + "\n\n" + `{"command":["x"]}]}]}}`:  "3: its command cannot be a JSON array",
		`{"hooks":{"Stop":[{"hooks":[{"type":"prompt"}]}]}}`:                "1: holdfast runs hooks of the type",
		`{"hooks":{"Stop":[{"matcher":"(?!x)","hooks":[]}]}}`:               "1: its matcher cannot be read",
		`{"hooks":{"Notification":[]}}`:                                     "1: holdfast does not have this event",
		`{"hooks":{"Stop":[{"hooks":[{"command":"x","timeout":"soon"}]}]}}`: "1: its timeout must be",
		`{"PreToolUse":[]}`: `1: events belong under "hooks"`,
	} {
		d := parse(settingsFile, content)
		if len(d.entries) > 0 || len(d.skipped) != 1 ||
			!strings.HasPrefix(fmt.Sprint(d.skipped[0].Line, ": ", d.skipped[0].Cause), want) {
			t.Errorf("%s gave %+v and %+v, want %s", content, d.entries, d.skipped, want)
		}
	}
}

func TestAShellScriptSavedWithCRLFIsNamed(t *testing.T) {
	skipped := read(project(t, settingsFile, settings, "guard.sh", "#!/bin/sh\r\nexit 2\r\n")).Review().Skipped
	if len(skipped) != 1 || skipped[0].Name != "guard.sh" || !strings.Contains(skipped[0].Cause, "CRLF") {
		t.Errorf("got %+v", skipped)
	}
}

func TestAServersVariablesAreExpandedAndItsScriptsChecked(t *testing.T) {
	dir := project(t, "s.js", "1", ServersFile, `{"mcpServers": {
		"own": {"command": "node", "args": ["${CLAUDE_PROJECT_DIR}/s.js", "${SET}", "${UNSET:-two}", "$SET"]},
		"fetched": {"command": "npx", "args": ["-y", "some-server"], "env": {"A": "${UNSET}"}}}}`)
	var f InForce
	read(dir, read(dir).Records()...).InForce(&f)
	lookup := func(name string) (string, bool) { return map[string]string{"SET": "one"}[name], name == "SET" }
	own, fetched := f.Servers[0], f.Servers[1]
	equal(t, "command", must.Get(own.Expand(lookup)).Command, []string{"node", dir + "/s.js", "one", "two", "$SET"})
	equal(t, "local", []bool{own.Local(), fetched.Local(), own.Check() == nil}, []bool{true, false, true})
	_, err := fetched.Expand(lookup)
	put(t, dir, "s.js", "2")
	equal(t, "errors", fmt.Sprint(err, "; ", own.Check()),
		".mcp.json needs the variable UNSET, which this thread lacks; "+
			"s.js has changed since it was trusted: run holdfast trust")
}

func FuzzParse(f *testing.F) {
	f.Add(settings, false)
	f.Add(servers, true)
	f.Add(`{"hooks":{"stop":[{"hooks":[{"command":"a","args":["${CLAUDE_PROJECT_DIR}/b"],"if":"Bash(c *)"}]}]}}`, false)
	f.Fuzz(func(t *testing.T, content string, isServers bool) {
		d := parse(map[bool]string{false: settingsFile, true: ServersFile}[isServers], content)
		for _, entry := range d.entries {
			if entry.Line < 1 || entry.Line > 1+strings.Count(content, "\n") {
				t.Fatalf("%+v is on no line", entry)
			}
			if entry.Hook != nil {
				Inspect("/no/such/project", entry.Hook.Command)
			} else if entry.Server != nil {
				inspectServer("/no/such/project", *entry.Server)
			}
		}
		if d.broken && len(d.skipped) == 0 {
			t.Fatal("it is broken for no cause")
		}
	})
}
