// Package console serves the console: static files that use the HTTP API like any
// other client. Their URLs are all relative, so it works under a path prefix.
package console

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"
)

//go:embed static
var static embed.FS

// policy lets the page load its own files and call its own API, whose images it shows as blobs. Trusted Types,
// whose one policy only names the service worker, make every DOM call that would parse markup throw.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; " +
	"connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types service-worker"

// contentTypes does not depend on the machine's tables, as package mime would.
// A file of any other kind is not served.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8",
	".svg": "image/svg+xml", ".txt": "text/plain; charset=utf-8", ".png": "image/png",
	".webmanifest": "application/manifest+json",
}

// Mount adds the page at / and its files under /console/.
//
// The page names its files under /console/BUILD/, where BUILD is a hash of them all. So a browser keeps them for
// good, and a page that was loaded before an upgrade is refused the new files. Each is also at /console/NAME, for
// those whose address must last.
func Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { built().send(w, r, "index.html") })
	// A service worker serves only the pages beside and below it.
	mux.HandleFunc("GET /sw.js", func(w http.ResponseWriter, r *http.Request) { built().send(w, r, "sw.js") })
	mux.HandleFunc("GET /console/{name...}", func(w http.ResponseWriter, r *http.Request) {
		built().send(w, r, r.PathValue("name"))
	})
}

// A build is the console of one binary. Each of its files is compressed when it is first asked for.
type build struct {
	id    string
	files map[string]func() http.HandlerFunc
}

var built = sync.OnceValue(newBuild)

func newBuild() build {
	var names []string
	sources, hash := map[string][]byte{}, sha256.New()
	_ = fs.WalkDir(static, "static", func(source string, _ fs.DirEntry, _ error) error { // Embedded files cannot fail.
		if name := strings.TrimPrefix(source, "static/"); contentTypes[path.Ext(name)] != "" {
			names = append(names, name)
			sources[name], _ = static.ReadFile(source)
			fmt.Fprintf(hash, "%s %x\n", name, sha256.Sum256(sources[name]))
		}
		return nil
	})
	b := build{fmt.Sprintf("%.6x", hash.Sum(nil)), map[string]func() http.HandlerFunc{}}
	head := graphOf(sources).head("console/"+b.id+"/", names)
	sources["index.html"] = bytes.Replace(sources["index.html"], []byte("<!-- files -->\n"), []byte(head), 1)
	for name, content := range sources {
		b.files[name] = sync.OnceValue(func() http.HandlerFunc { return serve(contentTypes[path.Ext(name)], content) })
	}
	return b
}

func (b build) send(w http.ResponseWriter, r *http.Request, name string) {
	name, lasting := strings.CutPrefix(name, b.id+"/")
	file := b.files[name]
	switch {
	case file == nil:
		http.NotFound(w, r)
		return
	case lasting:
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	default:
		w.Header().Set("Cache-Control", "no-cache")
	}
	file()(w, r)
}

func serve(contentType string, content []byte) http.HandlerFunc {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write(content) // A buffer takes everything.
	_ = writer.Close()
	hash := fmt.Sprintf("%.12x", sha256.Sum256(content))
	return func(w http.ResponseWriter, r *http.Request) {
		h, body, tag := w.Header(), content, hash
		if acceptsGzip(r.Header.Get("Accept-Encoding")) {
			h.Set("Content-Encoding", "gzip")
			body, tag = compressed.Bytes(), tag+"-gzip"
		}
		h.Set("Content-Type", contentType)
		h.Set("ETag", strconv.Quote(tag))
		h.Add("Vary", "Accept-Encoding")
		h.Set("Content-Security-Policy", policy)
		h.Set("Referrer-Policy", "same-origin")
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
	}
}

func acceptsGzip(header string) bool {
	for choice := range strings.SplitSeq(strings.ReplaceAll(header, " ", ""), ",") {
		if name, weight, weighted := strings.Cut(choice, ";q="); strings.EqualFold(name, "gzip") {
			return !weighted || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}
