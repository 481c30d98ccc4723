package agents_test

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAnAgentGetsATextAndOnlyTheNameOfAPDFThatItCannotTake(t *testing.T) {
	r := once(t)
	const files = `"files":[{"name":"a.txt","url":"data:,WORDS"},{"name":"b.pdf","url":"data:,%25PDF-1%25%25EOF"}]`
	id := r.thread()
	turn := r.Ends(r.startWith(id, "say hi", files), thread.Completed)
	r.contains(r.items(turn)[1].Detail, `takes no PDFs, so it gets only the name of "b.pdf"`)
	r.contains(r.journal(r.who(id)), "WORDS", "b.pdf", "since you take no PDFs")
}
