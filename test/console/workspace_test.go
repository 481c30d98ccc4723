package console_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestJobsAndTheToDoListAreLiveOnAPhone(t *testing.T) {
	t.Parallel()
	d := newDesk(t, harness.NewSite(t, obey))
	d.AsPhone()
	id := d.NewThread(unasked)
	d.Go(page(id))
	for done, status := range []string{"pending", "completed"} {
		d.Wait(d.Start(id, callOf("todo", map[string]any{"items": []thread.Todo{
			{Text: "Read the <parser>", Status: thread.TodoStatus(status)},
			{Text: "Mend the sum, which subtracts each invoice where it should add it", Status: thread.TodoInProgress},
			{Text: "Run the tests", Status: thread.TodoPending},
		}})))
		d.Sees(".todos summary", fmt.Sprint(done, " of 3"), "Mend the sum")
	}
	d.Click(".todos summary", "")
	d.Sees(".todos li", "Read the <parser>")

	d.Wait(d.Start(id, callOf("bash", map[string]any{
		"command": `mkfifo in; exec 3<>in; echo listening; cat in`, "background": true,
	})))
	d.Click(".thread-tabs a", "running")
	d.Sees(".job .output", "listening")
	harness.Check(t, os.WriteFile(filepath.Join(d.site.Workspace, "in"), []byte("\x1b[32mGET /\x1b[0m 200\n"), 0))
	d.Until(`find('.job .output').textContent === 'listening\nGET / 200\n'`)
	d.Click(".job button", "Stop")
	d.Press("Stop the job")
	d.Sees(".job .pill", "Stopped")
	equal(t, d.Jobs(id)[0].Status, thread.JobStopped)
}

// handOver gives the message box some files by an event: a paste, a drop, or a change of its picker.
const handOver = `((data, files, type) => {
	for (const file of files) data.items.add(file);
	const target = type === 'change' ? all('[type=file]')[0] : find('.composer textarea');
	target.files = data.files;
	const event = new Event(type, { bubbles: true, cancelable: true });
	return target.dispatchEvent(Object.assign(event, { dataTransfer: data, clipboardData: data }));
})(new DataTransfer(), %s, %q)`

func picture(t *testing.T) []byte {
	var file bytes.Buffer
	pixels := image.NewGray(image.Rect(0, 0, 96, 64))
	for i := range pixels.Pix {
		pixels.Pix[i] = byte(i % 96 * 2)
	}
	harness.Check(t, png.Encode(&file, pixels))
	return file.Bytes()
}

func TestFilesGoInAndComeOutAndNoneRuns(t *testing.T) {
	t.Parallel()
	const script = `<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>`
	site := harness.NewSite(t, obey)
	site.Write("out #1/chart.png", string(picture(t)))
	site.Write("out #1/logo.svg", script)
	d := &desk{Daemon: site.Serve(), Tab: browser.Open(t), site: site}
	g := newGateway(t, d.URL)
	d.LogIn(d.Client, g.URL)
	id := d.begin(unasked, `read {"path":"out #1/chart.png"}`).ThreadID
	d.Go(page(id))
	d.Until(`find('.tool_call .thumbnail img')?.naturalWidth === 96`)

	down := g.Fail("POST .*/uploads")
	browser.Eval[bool](d.Tab, fmt.Sprintf(handOver, fmt.Sprintf(
		`[new File([Uint8Array.from(atob(%s), (c) => c.charCodeAt(0))], 'shot.png', { type: 'image/png' })]`,
		harness.JSON(picture(t))), "paste"))
	d.Sees(".attachments .failed", "502")
	down.End()
	d.Press("Upload shot.png again")
	browser.Eval[bool](d.Tab, fmt.Sprintf(handOver, `[new File(['a,b'], 'orders.csv')]`, "change"))
	browser.Eval[bool](d.Tab, fmt.Sprintf(handOver,
		`[new File(['\0\1'], 'app.exe'), new File([new Uint8Array(21 << 20)], 'huge.pdf')]`, "drop"))
	d.Sees(".attachments .failed", "not a text, a PDF", "the limit is 20 MiB")
	d.Type(message, "What is this?\n")
	d.Sees(".composer .problem", "“app.exe” is not attached")
	d.Press("Remove app.exe")
	d.Press("Remove huge.pdf")
	d.Load(g.URL + "/" + page(id))
	d.Sees(".attachments li", "shot.png", "orders.csv")
	d.Press("Send")
	d.Until(`find('.user_message .thumbnail img')?.naturalWidth === 96 && find('.file-chip', 'orders.csv')`)
	d.Lacks(".attachments li", "")
	d.Shot("attached")
	d.Click(".thumbnail", "shot.png")
	d.Until(`find('dialog img')?.naturalWidth === 96`)
	d.Press("Close")

	d.Click(".thread-tabs a", "Files")
	d.Click(".entries a", "out #1")
	d.Sees(".entries a", "logo.svg")
	d.Click(".entries a", "chart.png")
	d.Until(`find('.picture img')?.naturalWidth === 96`)
	d.Click(".trail a", "out #1")
	d.Click(".entries a", "logo.svg")
	d.Sees(".file-text", script)
	browser.Eval[bool](d.Tab, `!!(HTMLAnchorElement.prototype.click = function () { window.savedAs = this.download },
		URL.createObjectURL = (blob) => (window.saved = blob, '#'))`)
	d.Press("Download")
	d.Until(`window.savedAs === 'logo.svg'`)
	equal(t, browser.Eval[string](d.Tab, `saved.type + ' ' + await saved.text()`), "application/octet-stream "+script)
}
