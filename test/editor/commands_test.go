package editor_test

import "testing"

func TestAnEditorIsOfferedTheRepositorysCommands(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.Write(".claude/commands/fix.md", "---\nargument-hint: [issue]\n---\nMend issue $0.")
	const offer = `commands: [{"description":"Mend issue $0.","input":{"hint":"[issue]"},"name":"fix"}`
	e := d.editor(t).begin()
	e.await(offer + "]")
	d.Write(".claude/skills/new/SKILL.md", "A skill.")
	e.say("/fix 12")
	e.await(`"name":"new"`)
	expect(t, e.screen(), "user: /fix 12\n", "Mend issue 12.")

	other := d.editor(t)
	other.load(e.id)
	other.await(`"name":"fix"`)
}
