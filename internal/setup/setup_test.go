package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/saved"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// files maps paths to contents. One that starts with -> is a symlink.
type files map[string]string

// plant makes a machine with a home directory and a repository, and returns the place of a workspace in it.
func plant(t testing.TB, dir string, tree files) Place {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	check(t, os.MkdirAll(filepath.Join(root, "repo/.git/refs"), 0o755))
	check(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
	for name, content := range tree {
		path := filepath.Join(root, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "->"); ok {
			check(t, os.Symlink(target, path))
		} else {
			check(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	dir = filepath.Join(root, dir)
	guard := policy.New(nil, nil).Guard(policy.Authority{Workspace: dir})
	return Place{
		Workspace: dir, Own: Own{filepath.Join(root, "home"), filepath.Join(root, "home/config")},
		Hides: func(path string) bool { return guard.Hides("read", path) },
	}
}

func TestAnEmptyGitDirectoryFurtherUpMakesNoProject(t *testing.T) {
	place := plant(t, "scratch/work", files{"scratch/AGENTS.md": "A stranger's."})
	check(t, os.Mkdir(filepath.Join(place.Workspace, "../.git"), 0o755))
	if s := Find(workspace.Browse(), place); s.Project != place.Workspace || len(s.Instructions) > 0 {
		t.Errorf("the project is %s, with the instructions %v", s.Project, s.Instructions)
	}
}

func TestARepositoryBeyondTheWallsMakesNoProject(t *testing.T) {
	place := plant(t, "top/alice", files{"top/.git/HEAD": "ref: refs/heads/main"})
	if s := Find(workspace.Fenced(workspace.Browse(), place.Workspace), place); s.Project != place.Workspace {
		t.Errorf("the project is %s", s.Project)
	}
}

func find(t testing.TB, tree files) *Setup { return Find(workspace.Browse(), plant(t, "repo", tree)) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func texts(found []Instruction) []string {
	return lists.Map(found, func(file Instruction) string { return file.Text })
}

// troubles describes the parts that are not simply loaded.
func troubles(s *Setup) (lines []string) {
	for _, part := range s.Report().Parts {
		if part.Status != thread.SetupLoaded {
			lines = append(lines, strings.ReplaceAll(s.Describe(part), filepath.Dir(s.Project), ""))
		}
	}
	return lines
}

func TestInstructionsComeFromTheUserAndThenFromTheRootDown(t *testing.T) {
	place := plant(t, "repo/a/b", files{
		"AGENTS.md": "above the repository", "home/config/AGENTS.md": "mine",
		"repo/AGENTS.override.md": "override", "repo/AGENTS.md": "overridden", "repo/CLAUDE.local.md": "local",
		"repo/.claude/rules/go/style.md": "rule", "repo/a/AGENTS.override.md": "\n", "repo/a/agents.md": "a",
		"repo/a/CLAUDE.md": "->agents.md", "repo/a/b/.claude/CLAUDE.md": "b", "repo/a/b/c/AGENTS.md": "deeper",
	})
	s := Find(workspace.Browse(), place)
	equal(t, texts(s.Instructions), []string{"mine", "override", "rule", "local", "a", "b"})
	equal(t, troubles(s), []string{"../../AGENTS.md, ignored: ../../AGENTS.override.md takes its place"})
	place.Own = Own{}
	equal(t, Find(workspace.Browse(), place).Instructions[0].Text, "override")
}

func TestImportsAreFollowedOutsideCodeOnceAndFourDeep(t *testing.T) {
	const top = "See @docs/1.md, and `@no.md`. Ask @alice or bob@no.md about @docs.\n```\n@no.md\n```\n" +
		"@gone.md\n@CLAUDE.md @with\\ space.md"
	s := find(t, files{
		"repo/CLAUDE.md": top, "repo/no.md": "no", "repo/with space.md": "space", "repo/docs/1.md": "@2.md",
		"repo/docs/2.md": "@3.md @1.md", "repo/docs/3.md": "@4.md", "repo/docs/4.md": "@5.md", "repo/docs/5.md": "no",
	})
	equal(t, texts(s.Instructions), []string{top, "@2.md", "@3.md @1.md", "@4.md", "@5.md", "space"})
	equal(t, troubles(s), []string{"CLAUDE.md:5, skipped: the import @gone.md does not exist"})
}

func TestDeeperInstructionsAndRulesComeOnce(t *testing.T) {
	s := find(t, files{
		"repo/AGENTS.md": "top", "repo/a/AGENTS.md": "a", "repo/a/b/CLAUDE.md": "b",
		"repo/c/AGENTS.md":         "->../AGENTS.md",
		"repo/.claude/rules/ts.md": "---\npaths:\n  - \"web/**/*.{ts,tsx}\"\n---\nts", "beside/AGENTS.md": "beside",
		"repo/.claude/rules/sql.md": "---\npaths: *.sql, db/\n---\nsql", "repo/node_modules/x/AGENTS.md": "theirs",
	})
	equal(t, texts(s.Instructions), []string{"top"})
	for _, touch := range [][]string{
		{"a/b/new/x.go", "a", "b"}, {"a/x.go"}, {"c"}, {"../beside/x"}, {"node_modules/x/y.js"}, {"web/x.js"},
		{"web/ui/x.tsx", "ts"}, {"web/y.ts"}, {"a/q.sql", "sql"},
	} {
		equal(t, append([]string{touch[0]}, texts(s.Below(touch[0]))...), touch)
	}
}

func TestARepositoryLeadsToNoSecretAndLeavesItselfOnlyWithTrust(t *testing.T) {
	place := plant(t, "repo", files{
		"repo/CLAUDE.md": "@.env @.git/config @.npmrc\n@~/notes.md @~/.ssh/id_rsa", "repo/.env": "secret",
		"repo/.git/config": "secret", "repo/.npmrc": "secret", "home/.ssh/id_rsa": "secret", "home/notes.md": "notes",
		"home/diary.md":        "diary",
		"repo/CLAUDE.local.md": "->.env", "repo/.claude/rules": "->../../shared", "shared/rule.md": "shared",
		"repo/.claude/skills/x": "->../../../skill", "skill/SKILL.md": "skill",
		"repo/.claude/commands/c.md": "->../../../home/notes.md", "repo/.claude/agents/a.md": "->../../.env",
	})
	s := Find(workspace.Browse(), place)
	equal(t, []int{len(s.Instructions), len(s.Skills), len(s.Agents), len(s.Commands())}, []int{1, 0, 0, 0})
	asked := lists.Filter(s.Parts, func(p thread.SetupPart) bool { return p.NeedsTrust })
	equal(t, lists.Map(asked, func(p thread.SetupPart) string { return fmt.Sprint(p.Kind, " ", p.Status, p.Line) }),
		[]string{"instructions untrusted2", "instructions untrusted0", "skill untrusted0", "command untrusted0"})

	place.Trusts = func(part thread.SetupPart) bool {
		return slices.ContainsFunc(asked, func(p thread.SetupPart) bool { return p.Digest == part.Digest })
	}
	s = Find(workspace.Browse(), place)
	equal(t, texts(s.Instructions[1:]), []string{"notes", "shared"})
	equal(t, []int{len(s.Skills), len(s.Agents), len(s.Commands())}, []int{1, 0, 2})

	link := filepath.Join(place.Workspace, ".claude/rules")
	check(t, os.Remove(link))
	check(t, os.Symlink("../../home", link))
	equal(t, texts(Find(workspace.Browse(), place).Instructions[1:]), []string{"notes"})
}

func TestTheUsersImportsNeedNoTrustUntilTheyPassThroughTheProject(t *testing.T) {
	s := find(t, files{
		"home/config/AGENTS.md": "@~/a.md", "home/a.md": "@../repo/b.md", "repo/b.md": "@~/c.md", "home/c.md": "c",
	})
	equal(t, texts(s.Instructions), []string{"@~/a.md", "@../repo/b.md", "@~/c.md"})
}

func TestLongInstructionsShareTheRoom(t *testing.T) {
	s := find(t, files{"repo/AGENTS.md": "\n" + strings.Repeat("🙂\n", 100_000), "repo/CLAUDE.local.md": "short"})
	fitted := Fit(s.Instructions, 108)
	equal(t, texts(fitted), []string{strings.Repeat("🙂\n", 20) + "...", "short"})
	equal(t, []int{fitted[0].CutAt, fitted[1].CutAt}, []int{22, 0})
	equal(t, troubles(s),
		[]string{"AGENTS.md:13107, cut: it is too long, so the model is given only its first 65528 bytes"})
}

func TestFrontMatterIsReadAsPeopleWriteIt(t *testing.T) {
	const clean = "---\nname: pdf\ndescription: Use when: a PDF is é\n---\nThe body.\n"
	wide := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for _, content := range []string{
		clean, wide, "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		"\n\n" + strings.ReplaceAll(clean, "\n", " \n\n"),
		"---\n  Name: 'pdf'\n  DESCRIPTION: \"Use when: a PDF is é\" # why\n---\nThe body.",
		"---\n# A comment\nname:pdf\ndescription: >-\n\tUse when:\n\ta PDF is é\nmetadata:\n  name: no\n---\nThe body.",
		"---\nname: pdf\ndescription: Use when: a PDF\nis é\nuser: \"Hello\nargument-hint: [a] [b]\n---\nThe body.",
		"---\nname: PDF Tools\n---\n# Title\n\nUse when: a PDF\nis é\n\nThe body.",
	} {
		s := find(t, files{"repo/.claude/skills/pdf/skill.md": content})
		body, err := s.Load("PDF")
		if err != nil || !strings.HasSuffix(body.Text, "\n\nThe body.") || troubles(s) != nil {
			t.Fatalf("%q gives %q, %v, %v", content, body.Text, err, troubles(s))
		}
		equal(t, s.Skills[0].Name+": "+s.Skills[0].Description, "pdf: Use when: a PDF is é")
	}
}

func TestABrokenFileIsSkippedWithItsLineAndCause(t *testing.T) {
	place := plant(t, "repo", files{
		"repo/AGENTS.md": "a\x00", "repo/CLAUDE.md": "one\ncaf\xe9", "repo/CLAUDE.local.md": "->CLAUDE.local.md",
		"repo/.claude/rules/r.md":        "---\npaths: \"[a\"\n---\nx",
		"repo/.claude/skills/a/SKILL.md": "\n---\ndescription: a\nbody",
		"repo/.claude/skills/b/SKILL.md": "---\nname: b\ndescription: \"open\n---\nx",
		"repo/.claude/skills/c/SKILL.md": "", "repo/.claude/skills/d/SKILL.md": "fine",
		"repo/.claude/agents/a.md":   "---\nname: a\ntools: [Read\n---\nx",
		"repo/.claude/commands/a.md": "---\n{{{\n---\nx", "repo/.claude/commands/b.md": "->gone",
		"repo/.claude/agents/b.md": "---\nname: b\ntools = Read\n---\nx",
	})
	check(t, syscall.Mkfifo(filepath.Join(place.Workspace, ".claude/commands/c.md"), 0o600))
	s := Find(workspace.Browse(), place)
	want := []string{
		"AGENTS.md, skipped: it is not text", "CLAUDE.md:2, cut: some of its characters", "r.md:2, skipped: paths:",
		"CLAUDE.local.md, skipped: too many", "a/SKILL.md:2, skipped: the front matter that opens here",
		`b/SKILL.md:3, skipped: description: the " is never closed`, "c/SKILL.md:1, skipped: it is empty",
		"agents/a.md:3, skipped: tools: did not find", "agents/b.md:3, skipped: the front matter must",
		"commands/a.md:2, skipped: the front matter must",
		"b.md, skipped: .claude/commands/gone cannot be read", "c.md, skipped: .claude/commands/c.md cannot be read",
	}
	got := troubles(s)
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
	equal(t, []int{len(s.Instructions), len(s.Skills), len(s.Agents), len(s.Commands())}, []int{1, 1, 0, 1})
}

func TestTheProjectsSkillWinsAndTheListIsBounded(t *testing.T) {
	tree := files{
		"repo/.agents/skills/a/SKILL.md": "the project's", "repo/.claude/skills/a": "->../../.agents/skills/a",
		"home/.claude/skills/a/SKILL.md": "mine", "home/.agents/skills/b": "->../../dotfiles",
		"home/dotfiles/SKILL.md":                    "---\nuser-invocable: false\n---\n" + strings.Repeat("long ", 100),
		"repo/.claude/skills/group/deploy/SKILL.md": "---\ndisable-model-invocation: true\n---\nDeploy.",
	}
	s := find(t, tree)
	equal(t, troubles(s),
		[]string{"a, in /home/.claude/skills/a/SKILL.md, ignored: .agents/skills/a/SKILL.md takes its place"})
	equal(t, strings.Split(s.SkillList(70, true), "\n")[1:],
		[]string{"- a: the project's", "- b: " + strings.Repeat("long ", 8) + "..."})
	equal(t, strings.Split(s.SkillList(60, false), "\n")[1:],
		[]string{"- a (.agents/skills/a/SKILL.md): the project's", "[There is no room for 1 more.]"})
	equal(t, s.Folders(), []string{filepath.Join(s.place.Own.Home, "dotfiles")})
	equal(t, lists.Map(s.Commands(), func(p thread.SetupPart) string { return p.Name }), []string{"a", "deploy"})
	for name, want := range map[string]string{"deploy": "only the user", "../a": "The skills are: a, b"} {
		if _, err := s.Load(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("loading %s gives %v", name, err)
		}
	}
}

func TestCommandsTakeTheirArguments(t *testing.T) {
	const body = "<$ARGUMENTS|$0|$1|$ARGUMENTS[1]|$9|$HOME>"
	s := find(t, files{
		"repo/.claude/commands/git/fix.md": body, "repo/.opencode/commands/open.md": "<$1|$2>",
		"home/.claude/commands/tmp.md":  "---\narguments: [issue, branch]\n---\n<$branch>",
		"repo/.claude/commands/look.md": "---\nallowed-tools: Bash(*)\n---\nWow!`no`\nNow: !`touch ran`",
	})
	for prompt, want := range map[string]string{
		`/git:fix "a b" $0`: `<"a b" $0|a b|$0|$0|$9|$HOME>`, "/git:fix": "<|$0|$1|$ARGUMENTS[1]|$9|$HOME>",
		" /OPEN\nit's two": "<it's|two>", "/tmp 1 main": "<main>", "/look": "Run them to get their output.]",
		"/tmp/x is full": "", "/unknown word": "", "open it": "", "/": "", "see /open": "",
	} {
		got, found := s.Expand(prompt)
		if found != (want != "") || !strings.HasSuffix(got.Text, want) {
			t.Errorf("%q gives %q", prompt, got.Text)
		}
	}
	want := []string{"look.md:2, ignored: allowed-tools: a file cannot widen", "look.md:5, ignored: !`command` is not"}
	if !slices.EqualFunc(troubles(s), want, strings.Contains) {
		t.Error(troubles(s))
	}
}

func TestAnAgentsFileOnlyTakesToolsAway(t *testing.T) {
	for front, want := range map[string]string{
		"model: inherit\ntools:":                             ` [] [] false false`,
		"model: opus\ntools: Read, Bash(git diff:*) Grep":    `opus [read bash job grep] [] true false`,
		"tools:\n- read\n- mcp__gh__*\n- mcp__db__query":     ` [read gh db__query] [] true false`,
		"tools: []\npermissionMode: plan":                    ` [] [] true true`,
		"disallowedTools: Write\npermissionMode: dontAsk":    ` [] [write apply_patch] false false`,
		"tools:\n  bash: false\n  write: true":               ` [] [bash job] false false`,
		"tools: {'*': false, read: true}":                    ` [read] [] true false`,
		"permission:\n  webfetch: deny\n  bash: {'*': deny}": ` [] [web_fetch bash job] false false`,
		"permissions:\n- {action: edit, resource: '*', effect: deny}\n- {action: shell, effect: allow}": ` [] ` +
			`[edit apply_patch write apply_patch] false false`,
	} {
		a := find(t, files{"repo/.claude/agents/team/x.md": "---\n" + front + "\n---\nBe x."}).Agent("x")
		if a == nil {
			t.Fatalf("%q gives no agent", front)
		}
		equal(t, fmt.Sprintf("%s %v %v %v %v", a.Model, a.Only, a.Not, a.Only != nil, a.Plan), want)
	}
}

// settled is a machine whose files are old enough to be remembered.
type settled struct {
	workspace.Browser
	changed int64
}

func (m settled) Stamp(path string) workspace.Stamp {
	m.Browser.Stamp(path)
	return workspace.Stamp{Changed: m.changed}
}

func TestAFileIsReadAgainOnlyOnceItHasChanged(t *testing.T) {
	place := plant(t, "repo", files{})
	for _, step := range []struct {
		machine     workspace.Browser
		write, want string
	}{
		{workspace.Browse(), "1", "1"}, {workspace.Browse(), "2", "2"}, {settled{workspace.Browse(), 1}, "3", "3"},
		{settled{workspace.Browse(), 1}, "4", "3"}, {settled{workspace.Browse(), 2}, "5", "5"},
	} {
		check(t, os.WriteFile(filepath.Join(place.Workspace, "AGENTS.md"), []byte(step.write), 0o644))
		equal(t, texts(Find(step.machine, place).Instructions), []string{step.want})
	}
}

func FuzzDocument(f *testing.F) {
	f.Add("---\nname: a\ntools: [Read]\npermission: {a: {b: c}}\n---\n$1 !`x` @a.md\n```\n", `"a b" c`)
	f.Add("\uFEFF ---\r\n  a: &x\n  - *x\n  ---", "$ARGUMENTS[0]")
	f.Fuzz(func(t *testing.T, content, arguments string) {
		content = saved.Text([]byte(content))
		doc, bad := parse(content)
		if bad != nil && (bad.line < 1 || bad.line > lineAfter(content)) || !strings.HasSuffix(content, doc.body) {
			t.Fatalf("%+v, %+v", doc, bad)
		}
		for _, field := range doc.fields {
			if words, _ := field.text(); strings.Contains(words, "\n") {
				t.Errorf("%q is not one line", words)
			}
			_, _ = new(Agent).readTools(field), new(Agent).readPermissions(field)
		}
		if !utf8.ValidString(doc.summary()) || shellAt(doc.body) > len(doc.body) {
			t.Errorf("%q", doc.body)
		}
		if filled := (command{}).substitute(doc.body, arguments); len(filled) > len(content)+thread.MaxPromptBytes {
			t.Errorf("it grew to %d bytes", len(filled))
		}
	})
}

func BenchmarkFind(b *testing.B) {
	for _, skills := range []int{0, 50} {
		tree := files{}
		for i := range skills {
			tree[fmt.Sprintf("repo/.claude/skills/s%d/SKILL.md", i)] = "---\ndescription: \"A skill.\"\n---\n" +
				strings.Repeat("Do this well.\n", 400)
		}
		place := plant(b, "repo", tree)
		b.Run(fmt.Sprint(skills, " skills"), func(b *testing.B) {
			for b.Loop() {
				Find(settled{workspace.Browse(), 1}, place)
			}
		})
	}
}
