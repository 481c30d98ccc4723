package console

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
)

var mounted = sync.OnceValue(func() *http.ServeMux {
	mux := http.NewServeMux()
	Mount(mux)
	return mux
})

func get(path string, headers ...string) *httptest.ResponseRecorder {
	answer, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	mounted().ServeHTTP(answer, request)
	return answer
}

func TestFirstPageWeighsUnder150KB(t *testing.T) {
	page := get("/").Body.String()
	weight := get("/", "Accept-Encoding", "gzip").Body.Len()
	for _, link := range regexp.MustCompile(`<link [^>]*href="([^"]+)"`).FindAllStringSubmatch(page, -1) {
		answer := get("/"+link[1], "Accept-Encoding", "br, gzip")
		weight += answer.Body.Len()
		reader, err := gzip.NewReader(answer.Body)
		if err != nil {
			t.Fatalf("%s: %v", link[1], err)
		}
		if plain, err := io.ReadAll(reader); err != nil || !bytes.Equal(plain, get("/"+link[1]).Body.Bytes()) {
			t.Errorf("%s is another file when compressed: %v", link[1], err)
		}
	}
	if t.Logf("%d bytes", weight); weight > 150_000 || strings.Contains(page, `/views/usage.js">`) {
		t.Error("the first page is too heavy")
	}
}

// An import that the graph missed would still load, but a round trip late.
func TestGraphHasEveryImport(t *testing.T) {
	sources := map[string][]byte{}
	for name := range newBuild().files {
		sources[name], _ = static.ReadFile("static/" + name)
	}
	g, statement := graphOf(sources), regexp.MustCompile(`(?m)^(import |export [{*].* from |// Styles: )`)
	for name, source := range sources {
		if want := len(statement.FindAll(source, -1)); len(g[name]) < want {
			t.Errorf("%s has %d imports, and the graph only %q", name, want, g[name])
		}
		for _, need := range g[name] {
			if sources[need] == nil {
				t.Errorf("%s needs %s, which is not served", name, need)
			}
		}
	}
}

func TestFilesOfABuildLastAndNoOtherIsServed(t *testing.T) {
	own := "console/" + newBuild().id + "/main.js"
	if !strings.Contains(get("/").Body.String(), `src="`+own+`"`) {
		t.Errorf("the page does not run %s", own)
	}
	for path, want := range map[string]string{
		"/" + own: "max-age=31536000, immutable", "/": "no-cache",
		"/console/third_party/marked.LICENSE.txt": "no-cache", "/console/0123456789ab/main.js": "",
	} {
		answer := get(path)
		if got := answer.Header().Get("Cache-Control"); got != want || (answer.Code == http.StatusOK) != (want != "") {
			t.Errorf("%s got %d with %q, want %q", path, answer.Code, got, want)
		}
	}
}

func TestFilesAreRevalidated(t *testing.T) {
	tag := get("/", "Accept-Encoding", "gzip").Header().Get("ETag")
	for accepted, want := range map[string]int{
		"gzip": http.StatusNotModified, "br;q=1, GZIP; q=0.5": http.StatusNotModified, "": http.StatusOK,
		"gzip;q=0.0": http.StatusOK,
	} {
		if answer := get("/", "Accept-Encoding", accepted, "If-None-Match", tag); answer.Code != want {
			t.Errorf("accepting %q got %d, want %d", accepted, answer.Code, want)
		}
	}
}

func TestOnlyTheConsolesFilesAreServed(t *testing.T) {
	for _, path := range []string{"/console/", "/console/css", "/console/third_party/marked.d.ts",
		"/console/%2e%2e/web.go", "/index.html"} {
		if answer := get(path); answer.Code != http.StatusNotFound {
			t.Errorf("%s got %d", path, answer.Code)
		}
	}
}
