package data_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/holdfast-runtime/holdfast/internal/app"
	"github.com/holdfast-runtime/holdfast/internal/archive"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAnExportSurvivesOtherTools(t *testing.T) {
	t.Parallel()
	export := golden(t, "format1.jsonl")
	crlf := strings.ReplaceAll(export, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	harness.Check(t, err)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, export)
	harness.Check(t, zipper.Close())
	for name, saved := range map[string]string{
		"PowerShell": utf16, "Notepad": "\uFEFF" + crlf, "gzip": zipped.String(),
		"blank lines": strings.ReplaceAll(export, "\n", "\n \n"), "no last newline": strings.TrimSpace(export),
	} {
		var out bytes.Buffer
		r, w := archive.NewReader(strings.NewReader(saved), name), archive.NewWriter(&out, true)
		record, err := r.Next()
		for ; err == nil; record, err = r.Next() {
			harness.Check(t, w.Write(record))
		}
		harness.Check(t, w.Close())
		same(t, "the end of "+name, io.EOF.Error(), err.Error())
		requireKept(t, export, out.String())
	}
}

// fuzzImport requires that whatever is accepted can be read in every way, and exported and imported again.
func fuzzImport(f *testing.F, seed string, toExport func(*testing.T, string) string) {
	site := harness.NewSite(f, nil)
	cfg, err := config.Load(site.ConfigPath, true)
	harness.Check(f, err)
	dir, err := datadir.Resolve(site.Data)
	harness.Check(f, err)
	runtime, err := app.Open(f.Context(),
		app.Options{Dir: dir, Config: cfg, Workspace: site.Workspace, Environ: site.Environ})
	harness.Check(f, err)
	f.Cleanup(func() { _ = runtime.Close(0) })
	sample, err := os.ReadFile("testdata/" + seed)
	harness.Check(f, err)
	f.Add(string(sample))
	who := service.Caller{Principal: service.Principal{Role: service.Operator}}
	f.Fuzz(func(t *testing.T, input string) {
		ctx := t.Context()
		imported, err := runtime.Service.Import(ctx, who, strings.NewReader(toExport(t, input)), thread.ImportOptions{})
		if err != nil {
			refused(t, err)
		}
		for _, th := range imported.Threads {
			_, err := runtime.Store().Snapshot(ctx, th.ID, store.Window{})
			harness.Check(t, err)
			_, err = runtime.Store().Transcript(ctx, th.ID, 0)
			harness.Check(t, err)
			export, err := runtime.Service.Export(ctx, who, th.ID, private)
			harness.Check(t, err)
			harness.Check(t, runtime.Service.DeleteThread(ctx, who, th.ID, service.Force{}, thread.Condition{}))
			_, err = runtime.Service.Import(ctx, who, export, thread.ImportOptions{})
			export.Close()
			harness.Check(t, err)
			harness.Check(t, runtime.Service.DeleteThread(ctx, who, th.ID, service.Force{}, thread.Condition{}))
		}
	})
}

func FuzzExport(f *testing.F) {
	fuzzImport(f, "format1.jsonl", func(_ *testing.T, export string) string { return export })
}

func FuzzCodeWhale(f *testing.F) {
	fuzzImport(f, "codewhale.txt", func(t *testing.T, files string) string {
		export, _, _ := convert(t, whaleDir(t, files)) // After an error the export has no end.
		return export
	})
}
