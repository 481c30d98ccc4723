package limits_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func askFirst(r *scripted.Request) scripted.Reply {
	if r.LastUser() == "ask" {
		return scripted.Use("write", `{"path":"a","content":"a"}`)
	}
	return sayHello(r)
}

func image(data string) string {
	return `"data:image/gif;base64,` + base64.StdEncoding.EncodeToString([]byte(data)) + `"`
}

// zipped unpacks to a line of so many MiB of filler, between a start and an end.
func zipped(t *testing.T, start, filler string, mebibytes int, end string) string {
	member := func(text string) string {
		var packed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
		_, _ = w.Write([]byte(text))
		harness.Check(t, w.Close())
		return packed.String()
	}
	return member(start) + strings.Repeat(member(strings.Repeat(filler, 1<<20/len(filler))), mebibytes) + member(end)
}

// test/api has each limit's edge. This goes as far past it as a request can.
func TestInputFarPastEachLimitIsRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	d := spawn(harness.NewSite(t, askFirst))
	waiting := d.Start(d.NewThread(""), "ask")
	approval, steer := "/v1/approvals/"+string(d.Approval(waiting).ID), harness.TurnPath(waiting)+"/steer"
	threads, turns := "/v1/threads", harness.ThreadPath(d.NewThread(""))+"/turns"
	const invalid, tooLarge, many = http.StatusBadRequest, http.StatusRequestEntityTooLarge, 200_000
	huge := text(min(*scale*(4<<20)+1, 31<<20))
	for _, c := range []struct {
		path, field, value string
		status             int
		limit              string
	}{
		{threads, "metadata", strings.Repeat("[", len(huge)), invalid, "limit of 128 levels"},
		{threads, "messages", `[{"content":` + list("{}", 10<<20) + `}]`, tooLarge, "the limit is 500000"},
		{threads, "messages", `[{"role":"user","content":` + list("{}", many) + `}]`, tooLarge, "the limit is 20000"},
		{threads, "dynamic_tools", list("{}", many), invalid, "the limit is 256"},
		{threads, "rules", list("{}", many/2), invalid, "the limit is 1024"},
		{threads, "title", huge, tooLarge, "the limit is 4 KiB"},
		{threads, "task_id", huge, tooLarge, "the limit is 4 KiB"},
		{threads, "metadata", `{"a":` + huge + `}`, tooLarge, "the limit is 64 KiB"},
		{threads, "system_prompt", huge, tooLarge, "the limit is 4 MiB"},
		{turns, "prompt", huge, tooLarge, "the limit is 4 MiB"},
		{turns, "prompt", `"` + strings.Repeat("a\xff", len(huge)/2) + `"`, tooLarge, "the limit is 4 MiB"},
		{turns, "output_schema", `{"description":` + huge + `}`, tooLarge, "64 KiB"},
		{turns, "images", list(`""`, many), tooLarge, "the limit is 20"},
		{turns, "images", `["data:image/png;base64,` + strings.Repeat("A", 28<<20) + `"]`, tooLarge,
			"the limit is 20 MiB"},
		{turns, "images", "[" + image("GIF89a\xff\xff\xff\xff\x00\x00\x00") + "]", tooLarge, "the limit is 50 million"},
		{steer, "prompt", huge, tooLarge, "the limit is 4 MiB"},
		{approval, "message", huge, tooLarge, "the limit is 4 MiB"},
	} {
		answer := d.Post(c.path, fmt.Sprintf(`{"prompt":"hello","decision":"deny",%q:%s}`, c.field, c.value))
		if answer.Status != c.status || !strings.Contains(answer.Body, c.limit) || len(answer.Body) > 1000 {
			t.Errorf("%s: got %d %.300s, want %d and %q", c.field, answer.Status, answer.Body, c.status, c.limit)
		}
	}
	// One client sends everything before it reads, and another waits for the answer first.
	announcement := head("POST "+threads, authorized+"Content-Length: 40000000\r\n")
	for _, sent := range []int{40_000_000, 0} {
		if answer := d.dial(announcement + strings.Repeat(" ", sent)).answer(); answer.Status != tooLarge ||
			!strings.Contains(answer.Body, "32 MiB") {
			t.Errorf("after %d bytes, got %d %s", sent, answer.Status, answer.Body)
		}
	}
	d.Post("/v1/import", zipped(t, `{"a":"`, "x", 4096, `"}`)).Refused(tooLarge, "100 times its size")
	d.Post("/v1/import", strings.Repeat("x", 49<<20)).Refused(tooLarge, "limit of 48 MiB")
	d.Post(threads, "", "Idempotency-Key", strings.Repeat("k", 60<<10)).Refused(invalid, "the limit is 255")
	d.Get(threads+"/"+strings.Repeat("a", 60<<10)).Refused(invalid, "is not an id")
	if answer := d.Post(threads, "", "Padding",
		strings.Repeat("x", 100<<10)); answer.Status != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("large headers got %d %s", answer.Status, answer.Body)
	}

	queue := harness.ThreadPath(waiting.ThreadID) + "/turns"
	for path, c := range map[string]struct {
		accepted, status int
	}{queue: {64, http.StatusCreated}, steer: {256, http.StatusOK}} {
		for range c.accepted {
			harness.As[struct{}](d.Post(path, `{"prompt":"hello","queue":true}`), c.status)
		}
		d.Post(path, `{"prompt":"hello","queue":true}`).Refused(http.StatusConflict, fmt.Sprint(c.accepted))
	}
	if got := harness.As[[]thread.Thread](d.Get(threads), http.StatusOK); len(got) != 2 {
		t.Errorf("there are %d threads, want 2", len(got))
	}
	d.serves()
}
