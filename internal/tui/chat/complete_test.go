package chat

import "testing"

func TestTabCompletesAsFarAsIsCertain(t *testing.T) {
	c := newChat(Config{})
	c.files.paths = []string{"docs/", "src/", "docs/my notes.md", "src/parse.go", "src/parse_test.go"}
	c.own = []command{{name: "fix-issue"}, {name: "fix-lint"}}
	for typed, want := range map[string]string{
		"see @s": "see @src/", "@src/p": "@src/parse", "@src/parse": "@src/parse.go ",
		"(@_TEST": "(@src/parse_test.go ",
		"@notes":  `@"docs/my notes.md" `, `@"docs/my n`: `@"docs/my notes.md" `, "me@s": "me@s", "@none": "@none",
		"/fi": "/fix-", "/fix-i": "/fix-issue ", "/bt": "/btw ", "/etc/h": "/etc/h",
	} {
		c.draft.set(typed)
		if changed := c.completeMention() || c.completeCommand(); c.draft.text() != want || changed != (typed != want) {
			t.Errorf("%q became %q, want %q", typed, c.draft.text(), want)
		}
	}
}
