package rest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	uploadsPath = "/v1/uploads"

	typeBytes = "application/octet-stream"
	typeForm  = "multipart/form-data"
)

func (s *server) fileRoutes() []*route {
	const one, ok = threadPath, http.StatusOK
	do := s.Service
	return []*route{
		at("POST "+uploadsPath, "uploadFile", "Upload an image, a PDF or a text for a prompt", s.upload).
			answers(http.StatusCreated),
		at("DELETE /v1/uploads/{file}", "deleteUpload", "Give up an upload that no prompt has used", do.DeleteUpload),
		at("GET "+one+"/uploads/{file}", "getUpload", "Fetch a file of one of a thread's prompts", do.OpenUpload).
			answers(ok, "image/png", "image/jpeg", "image/webp", thread.MediaPDF, thread.MediaText),
		at("GET "+one+"/files", "listFiles", "List a directory of a thread's workspace", do.Directory).inBulk(),
		at("GET "+one+"/files/content", "getFile", "Fetch a file of a thread's workspace", do.OpenFile).
			answers(ok, typeBytes).inBulk(),
	}
}

// takes is the media type of a body that is not JSON.
func (r *route) takes() string {
	if r.path == uploadsPath {
		return typeBytes
	}
	return typeExport
}

// upload reads its body as the other routes do, within the same bounds on memory.
func (s *server) upload(ctx context.Context, x *exchange, _ io.Reader, opts thread.UploadOptions) (thread.File, error) {
	return s.Service.Upload(ctx, x.who, opts, func() (file thread.Attachment, _ error) {
		if err := s.Service.CheckMemory(); err != nil {
			return file, err
		}
		body, arrived, err := x.readBody()
		if errors.Is(err, errBodyTooLarge) {
			return file, service.UploadTooLarge(opts.Name)
		} else if err != nil {
			return file, err
		}
		x.onEnd(arrived)
		file, err = fileOf(x.request.Header.Get("Content-Type"), body)
		file.Name, file.MediaType = cmp.Or(opts.Name, file.Name), cmp.Or(opts.MediaType, file.MediaType)
		return file, err
	})
}

// fileOf returns the body, or the one file of a form.
func fileOf(contentType string, body []byte) (file thread.Attachment, _ error) {
	mediaType, parameters, _ := mime.ParseMediaType(contentType) // One that cannot be read claims nothing.
	if mediaType != typeForm {
		return thread.Attachment{File: thread.File{MediaType: mediaType}, Data: body}, nil
	}
	form := multipart.NewReader(bytes.NewReader(body), parameters["boundary"])
	part, err := form.NextPart()
	if err == nil {
		file.Name, file.MediaType = part.FileName(), part.Header.Get("Content-Type")
		file.Data, err = io.ReadAll(part)
	}
	if err != nil {
		return file, invalid("the form cannot be read: %.200v", err)
	} else if _, err := form.NextPart(); !errors.Is(err, io.EOF) {
		return file, invalid("the form must hold one file and nothing else")
	}
	return file, nil
}

// download sends a file. Its length comes first, so a client knows a cut one. Anyone may have written
// it, so a browser is told to save it and, should it show it all the same, to give it no origin and run nothing.
func (x *exchange) download(file service.File) error {
	defer file.Close()
	header := x.Header()
	header.Set("Content-Type", cmp.Or(file.MediaType, typeBytes))
	header.Set("Content-Length", strconv.FormatInt(file.Size, 10))
	header.Set("Content-Disposition", disposition(file.SaveAs))
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	x.verbatim = true
	_, err := io.Copy(x, file)
	if err != nil && !x.begun {
		header.Del("Content-Length")
		header.Del("Content-Disposition")
	}
	return err
}

// disposition gives a name that is not plain twice: with _ for each other character, and percent-encoded.
func disposition(name string) string {
	name = cmp.Or(text.FileName(name), "file")
	plain := notPlain().ReplaceAllString(name, "_")
	header := `attachment; filename="` + plain + `"`
	if plain != name {
		header += `; filename*=UTF-8''` + strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
	}
	return header
}

var notPlain = text.Lazy(`[^\w. -]`)
