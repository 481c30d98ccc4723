package owners_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

const allUploadRows = `SELECT (SELECT count(*) FROM uploads) + (SELECT count(*) FROM upload_parts) +
	(SELECT count(*) FROM upload_uses)`

func pdfOf(words string) string { return "%PDF-1.4\n" + words + "\n%%EOF\n" }

func pixel() string {
	var out bytes.Buffer
	_ = png.Encode(&out, image.NewGray(image.Rect(0, 0, 1, 1)))
	return out.String()
}

func inline(name, content string) thread.Attachment {
	return thread.Attachment{File: thread.File{Name: name}, Data: []byte(content)}
}

func upload(c *harness.Client, name, content string) harness.Response {
	return c.Post("/v1/uploads?name="+url.QueryEscape(name), content, "Content-Type", "application/octet-stream")
}

func uploaded(c *harness.Client, name, content string) thread.Attachment {
	c.T.Helper()
	return thread.Attachment{File: harness.As[thread.File](upload(c, name, content), http.StatusCreated)}
}

func sendFiles(c *harness.Client, id thread.ID, words string, files ...thread.Attachment) harness.Response {
	return c.Post(harness.ThreadPath(id)+"/turns", harness.JSON(thread.Prompt{Prompt: words, Files: files}))
}

func ends(c *harness.Client, started harness.Response) thread.Turn {
	c.T.Helper()
	return c.Ends(harness.As[thread.Started](started, http.StatusCreated).Turn, thread.Completed)
}

func readBack(c *harness.Client, id thread.ID, file thread.FileID) harness.Response {
	return c.Get(harness.ThreadPath(id) + "/uploads/" + string(file))
}

// inventory says what the whole history holds of files.
func inventory(request *scripted.Request) scripted.Reply {
	var images, pdfs, texts int
	for _, m := range request.Messages {
		images, pdfs = images+len(m.Images), pdfs+strings.Count(strings.Join(m.PDFs, ""), "INVOICE")
		texts += strings.Count(m.Content, "```\nNOTES\n```")
	}
	return scripted.Say(fmt.Sprintf("images %d, pdfs %d, texts %d", images, pdfs, texts))
}

func lastAnswer(c *harness.Client, turn thread.Turn) (answer string) {
	for _, item := range c.Snapshot(turn.ThreadID).Items {
		if item.Kind == thread.KindAgentMessage {
			answer = item.Detail
		}
	}
	return answer
}

func (r *rig) remove(path string) {
	r.t.Helper()
	equal(r.t, r.Do(http.MethodDelete, path, "").Status, http.StatusNoContent)
}

func TestAFileIsStoredOnceAndGoesWithItsLastThread(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		site := harness.NewSite(t, inventory, shop)
		r, db := &rig{site.Serve(), t, site}, dbtest.Open(t, site.Data, site.Database)
		const all = "images 1, pdfs 1, texts 1"
		alice, pdf := r.user("alice"), pdfOf("INVOICE"+strings.Repeat("x", 300<<10))
		id, invoice := alice.NewThread(""), uploaded(alice, "invoice.pdf", pdf)
		first := ends(alice, alice.Post(harness.ThreadPath(id)+"/turns", harness.JSON(thread.Prompt{
			Images: []string{"data:image/png;base64," + base64.StdEncoding.EncodeToString([]byte(pixel()))},
			Files:  []thread.Attachment{invoice, inline("notes.txt", "\uFEFFNOTES\r\n")},
		})))
		equal(t, lastAnswer(alice, first), all)
		equal(t, first.InputSummary, "image-1.png, invoice.pdf, notes.txt")
		has(t, harness.JSON(alice.Snapshot(id)), true, `"image_count":1`)
		equal(t, len(harness.JSON(alice.Events(id))) < len(pdf), true)

		retried := ends(alice, alice.Post(harness.ThreadPath(id)+"/retry", ""))
		equal(t, lastAnswer(alice, retried), all)
		fork := harness.As[thread.Thread](alice.Post(harness.ThreadPath(id)+"/fork", ""), http.StatusCreated).ID
		undone := harness.As[thread.Undone](alice.Post(harness.ThreadPath(id)+"/undo", ""), http.StatusCreated)
		readBack(alice, undone.Thread.ID, invoice.ID).Refused(http.StatusNotFound, "not found")
		ends(alice, sendFiles(alice, fork, "again", inline("invoice.pdf", pdf)))
		equal(t, db.Int(`SELECT count(*) FROM upload_parts`), 4) // The PDF has two.

		r.remove(harness.ThreadPath(id))
		r.remove(harness.ThreadPath(retried.ThreadID))
		for i, want := range []string{pixel(), pdf, "\uFEFFNOTES\r\n"} {
			equal(t, readBack(alice, fork, alice.Snapshot(fork).Items[0].Metadata.Files[i].ID).Body == want, true)
		}
		for _, query := range []string{"", "?private=true"} {
			export := r.Get(harness.ThreadPath(fork) + "/export" + query).Body
			equal(t, len(export) < 2*len(pdf), true)
			r.remove(harness.ThreadPath(fork))
			r.Post("/v1/import", strings.Replace(export, `"contents"`, `"lost"`, 1)).
				Refused(http.StatusBadRequest, `lacks the content of the file "image-1.png"`)
			r.Post("/v1/import", export[:len(export)-40]).Refused(http.StatusBadRequest, "cut short")
			equal(t, db.Int(allUploadRows), 0)
			harness.As[thread.Imported](r.Post("/v1/import", export), http.StatusOK)
			equal(t, readBack(alice, fork, invoice.ID).Body == pdf, true)
			equal(t, lastAnswer(alice, alice.Ends(alice.Start(fork, "now?"), thread.Completed)),
				"images 1, pdfs 2, texts 1")
		}

		// A summary is written from a text's words and a PDF's name. The files can still be read back.
		summing := harness.As[thread.Started](alice.Post(harness.ThreadPath(fork)+"/compact", ""), http.StatusAccepted)
		alice.Ends(summing.Turn, thread.Completed)
		requests := site.Model.Requests()
		has(t, requests[len(requests)-1].LastUser(), true, "<record>", `Attached: "invoice.pdf"`, "NOTES")
		has(t, lastAnswer(alice, alice.Ends(alice.Start(fork, "now?"), thread.Completed)), true, "images 0, pdfs 0")
		equal(t, readBack(alice, fork, invoice.ID).Body == pdf, true)
	})
}

func TestOneOwnerLearnsNothingOfAnothersFiles(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		alice, bob := r.user("alice"), r.user("bob")
		hers, his, file := alice.NewThread(`{"id":"hers"}`), bob.NewThread(""), uploaded(alice, "a.txt", "SECRET")
		ends(alice, sendFiles(alice, hers, "see", file))
		operators := uploaded(r.Client, "a.txt", "SECRET")
		narrow := r.as(`{"owner":"alice","profile":"shop","thread_id":"only"}`)
		for c, id := range map[*harness.Client]thread.ID{bob: his, narrow: narrow.NewThread(`{"id":"only"}`)} {
			tries := func(file thread.FileID) string {
				return strings.ReplaceAll(readBack(c, id, file).Body+
					sendFiles(c, id, "see", thread.Attachment{File: thread.File{ID: file}}).Body+
					c.Do(http.MethodDelete, "/v1/uploads/"+string(file), "").Body, string(file), "ID")
			}
			equal(t, strings.Count(tries("file_absent"), "not_found"), 3)
			equal(t, tries(file.ID), tries("file_absent"))
			equal(t, tries(operators.ID), tries("file_absent"))
			equal(t, uploaded(c, "a.txt", "SECRET").ID != file.ID, true)
		}
		sendFiles(r.Client, his, "see", file).Refused(http.StatusBadRequest, "another owner's")
		bob.Post("/v1/uploads?owner=alice", "text").Refused(http.StatusForbidden, "owner")
		upload(r.as(`{"owner":"alice","role":"viewer"}`), "a.txt", "text").Refused(http.StatusForbidden, "")
		forBob := harness.As[thread.File](r.Post("/v1/uploads?owner=bob", "text"), http.StatusCreated)
		ends(bob, sendFiles(bob, his, "see", thread.Attachment{File: forBob}))
	}, shop)
}

func TestAnOwnersFilesAreBounded(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		alice, large := r.as(`{"owner":"alice","profile":"small"}`), strings.Repeat("x", 400<<10)
		answers := make(chan harness.Response)
		for i := range 5 {
			go func() { answers <- upload(alice, fmt.Sprint(i, ".txt"), large) }()
		}
		var kept []thread.File
		for range 5 {
			if answer := <-answers; answer.Status == http.StatusCreated {
				kept = append(kept, harness.As[thread.File](answer, http.StatusCreated))
			}
		}
		equal(t, len(kept), 2)
		uploaded(alice, kept[0].Name, large)
		uploaded(r.as(`{"owner":"bob","profile":"small"}`), "b.txt", large)
		id := alice.NewThread("")
		sendFiles(alice, id, "see", inline("more.txt", large)).Refused(http.StatusRequestEntityTooLarge, `"more.txt"`)
		equal(t, len(alice.Snapshot(id).Turns), 0)
		r.remove("/v1/uploads/" + string(kept[0].ID))
		uploaded(alice, "more.txt", large)
	}, "[profiles.small]\nmax_upload_mb = 1")
}

func TestABadUploadIsRefusedByNameAndAGoodOneNeverRuns(t *testing.T) {
	r := newRig(t)
	id := r.NewThread("")
	upload(r.Client, "scan.pdf", "<html>").Refused(http.StatusBadRequest, `"scan.pdf" claims to be application/pdf`)
	upload(r.Client, "huge.pdf", strings.Repeat("x", thread.MaxBodyBytes+1)).
		Refused(http.StatusRequestEntityTooLarge, `"huge.pdf" is over the limit of 20 MiB`)
	sendFiles(r.Client, id, "see", inline("fine.txt", "fine"), inline("", "\x00\x01")).
		Refused(http.StatusBadRequest, "files[1] is not a text")
	equal(t, dbtest.Open(t, r.site.Data, r.site.Database).Int(allUploadRows), 0)

	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, err := form.CreateFormFile("file", `"; é.html`)
	harness.Check(t, err)
	fmt.Fprint(part, "<script>alert(1)</script>")
	harness.Check(t, form.Close())
	file := harness.As[thread.File](r.Post("/v1/uploads", body.String(), "Content-Type", form.FormDataContentType()),
		http.StatusCreated)
	ends(r.Client, sendFiles(r.Client, id, "see", thread.Attachment{File: file}))
	header := readBack(r.Client, id, file.ID).Header
	for name, want := range map[string]string{
		"Content-Type": "text/plain", "X-Content-Type-Options": "nosniff",
		"Content-Security-Policy": "sandbox; default-src 'none'",
		"Content-Disposition":     `attachment; filename="__ _.html"; filename*=UTF-8''%22%3B%20%C3%A9.html`,
	} {
		equal(t, header.Get(name), want)
	}
}

func TestAQueuedPromptKeepsItsFilesThroughARestart(t *testing.T) {
	r := newRig(t, shop)
	id := r.NewThread(`{"owner":"alice","profile":"shop"}`)
	first := r.Start(id, `use refund {"order":"1"}`)
	r.Approval(first)
	queued := r.Post(harness.ThreadPath(id)+"/turns",
		harness.JSON(thread.Prompt{Prompt: "see", Queue: true, Files: []thread.Attachment{inline("a.txt", "WORDS")}}))
	r.Stop()
	r.Daemon = r.site.Serve()
	r.Post(harness.TurnPath(first)+"/cancel", "")
	has(t, lastAnswer(r.Client, ends(r.Client, queued)), true, "see\n\nAttached: \"a.txt\"\n```\nWORDS\n```")
}
