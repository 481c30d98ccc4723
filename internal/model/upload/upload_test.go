package upload_test

import (
	"bytes"
	"cmp"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/model/upload"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAFileIsHeldToWhatItClaims(t *testing.T) {
	const pdf = "%PDF-1.4\n%%EOF"
	var moving bytes.Buffer
	_ = gif.Encode(&moving, image.NewPaletted(image.Rect(0, 0, 1, 1), color.Palette{color.Black}), nil)
	for _, c := range []struct{ name, claim, data, url, want string }{
		{name: `C:\docs\A.PDF`, data: pdf, want: "A.PDF application/pdf"},
		{data: pdf, claim: "Application/PDF; x=y", want: "file.pdf application/pdf"},
		{name: "a.gif", data: moving.String(), want: "a.png image/png"},
		{name: "../a\u202e\r\n.ts", claim: "video/mp2t", data: "BM let x", want: "a.ts text/plain"},
		{name: "a.svg", claim: "image/svg+xml", data: "<svg/>", want: "a.svg text/plain"},
		{name: "wide", data: "\xff\xfeo\x00k\x00", want: "wide text/plain"},
		{url: "data:,a%20b", want: "file.txt text/plain"},
		{url: "data:application/pdf;base64,YQ==", want: "here claims to be application/pdf"},
		{url: "data:;base64,!", want: "cannot be decoded"},
		{url: "https://example.com/a.pdf", want: "needs a data: URL"},
		{name: "a.txt", data: pdf, want: `"a.txt" claims to be text/plain, but its content is application/pdf`},
		{name: "a.PNG", data: moving.String(), want: "claims to be image/png"},
		{name: "a.gif", data: moving.String()[:25], want: `"a.gif" is damaged or cut short`},
		{name: "a.pdf", data: pdf[:9], want: `"a.pdf" is a PDF that is cut short`},
		{name: "a.docx", data: "PK\x03\x04", want: `"a.docx" is not a text`},
		{name: "a.csv", data: "M\xfcller;5 \x80", want: "save it as UTF-8"},
		{name: "a.txt", want: `"a.txt" is empty`},
		{name: "a.log", data: strings.Repeat("x", thread.MaxPromptBytes+1), want: "limit of 4 MiB for a text"},
	} {
		file, _, err := upload.Check(t.Context(), "here",
			thread.Attachment{File: thread.File{Name: c.name, MediaType: c.claim}, Data: []byte(c.data), URL: c.url})
		got := fmt.Sprint(cmp.Or[any](err, file.Name+" "+file.MediaType))
		if err == nil && got != c.want || !strings.Contains(got, c.want) {
			t.Errorf("%q %q gave %q, want %q", c.name, c.url, got, c.want)
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add("a/b.txt", "data:text/plain;base64,YQ==")
	f.Add("\xff\"\n", "data:application/pdf,%25PDF-%25%25EOF")
	f.Fuzz(func(t *testing.T, name, url string) {
		file, data, err := upload.Check(t.Context(), "here", thread.Attachment{File: thread.File{Name: name}, URL: url})
		if err == nil && (file.Name == "" || !utf8.ValidString(file.Name) || file.Size != int64(len(data)) ||
			strings.ContainsAny(file.Name, "/\\\r\n") || file.MediaType != upload.TypeOf(data)) {
			t.Errorf("got %+v", file)
		}
	})
}
