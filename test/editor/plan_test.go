package editor_test

import "testing"

func TestTheToDoListIsTheEditorsPlan(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	e := d.editor(t).begin()
	const plan = `plan: [{"content":"Fix it","priority":"medium","status":"in_progress"}]`
	e.say(`todo {"items":[{"text":"Fix it","status":"in_progress"}]}`)
	expect(t, e.screen(), plan)
	again := d.editor(t)
	again.load(e.id)
	expect(t, again.screen(), plan)
}
