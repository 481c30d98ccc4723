package wires_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// sendPDF sends one with an image, and says how many of each its requests had.
func (r *rig) sendPDF(content string) string {
	r.T.Helper()
	_, requests := r.complete(harness.JSON(thread.Prompt{Prompt: "read", Files: []thread.Attachment{
		{Data: []byte("%PDF-1.7\n" + content + "\n%%EOF")}, {URL: picture(3, 3)},
	}}))
	last, pdfs := requests[len(requests)-1], 0
	for _, message := range last.Messages {
		pdfs += len(message.PDFs)
	}
	return fmt.Sprintf("%d PDFs, %d images", pdfs, len(widths(last)))
}

func TestAPDFReachesEachWireAndARefusedOneIsLeftOutForGood(t *testing.T) {
	r := newRigWith(t, func(request *scripted.Request) scripted.Reply {
		for _, message := range request.Messages {
			if strings.Contains(strings.Join(message.PDFs, ""), "/Encrypt") {
				return scripted.Reply{Status: 400, Body: `{"error":{"message":"Could not process PDF"}}`}
			}
		}
		return scripted.Say("Read.")
	})
	for kind := range wires {
		r.on(kind, `"tools":[]`)
		got := []string{r.sendPDF("one"), r.sendPDF("/Encrypt"), r.sendPDF("two")}
		if want := "[1 PDFs, 1 images 1 PDFs, 2 images 2 PDFs, 3 images]"; fmt.Sprint(got) != want {
			t.Errorf("%s got %v, want %s", kind, got, want)
		}
		r.wantNotices(1)
	}
	r.use("blind")
	if got := r.sendPDF("three"); got != "0 PDFs, 0 images" {
		t.Errorf("a model for text got %s", got)
	}
	r.wantNotices(2)
}

func (r *rig) wantNotices(count int) {
	r.T.Helper()
	if shown := harness.JSON(r.Snapshot(r.thread)); strings.Count(shown, `"detail":"The model cannot read`) != count {
		r.T.Errorf("the thread shows %s", shown)
	}
}
