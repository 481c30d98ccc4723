package library_test

import (
	"go/ast"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/npm"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestOpenAPILeavesOutNoEventAndNoRoute(t *testing.T) {
	t.Parallel()
	doc := fetchDocument(t, harness.NewSite(t, obedient).Serve().Client)
	names := stringConstants(t)["EventName"]
	equal(t, slices.Sorted(maps.Keys(doc.events())), slices.Sorted(slices.Values(names)))
	for _, name := range names {
		if _, unknown := thread.NewPayload(thread.EventName(name)).(*thread.UnknownPayload); unknown {
			t.Errorf("the event %s has no payload type", name)
		}
	}

	var declared, described []string
	for _, decl := range declarations(t, "internal/api/rest") {
		for node := range ast.Preorder(decl) {
			if call, ok := node.(*ast.CallExpr); ok && types.ExprString(call.Fun) == "at" {
				declared = append(declared, must(strconv.Unquote(types.ExprString(call.Args[1])))(t))
			}
		}
	}
	for _, operations := range doc.Paths {
		for _, op := range operations {
			described = append(described, op.OperationID)
		}
	}
	equal(t, slices.Sorted(slices.Values(described)), slices.Sorted(slices.Values(declared)))
}

// writer asks to write the file that the examples' prompt names.
func writer(r *scripted.Request) scripted.Reply {
	if r.Step() == 0 {
		return scripted.Use("write", `{"path":"hello.txt","content":"hello"}`)
	}
	return scripted.Say("It is ", "written.")
}

// runExample gives a program a daemon, and requires a turn with an approval of it.
func runExample(t *testing.T, site *harness.Site, url, dir string, argv ...string) {
	t.Helper()
	cmd := command(t, dir, append(slices.Clone(site.Environ), "HOLDFAST_URL="+url), append(argv, "write hello.txt")...)
	cmd.Stdin = strings.NewReader("y\n")
	contains(t, output(t, cmd), "hello.txt", "It is written.")
	equal(t, site.Read("hello.txt"), "hello")
}

func TestTheTypeScriptPackageInstallsAndRunsATurn(t *testing.T) {
	t.Parallel()
	if !npm.Offline(t, npm.TSC) {
		return
	}
	site := harness.NewSite(t, writer)
	d, dir, modules := site.Serve(), filepath.Join(site.Root, "project"), npm.TSC.Modules(t)
	harness.Check(t, os.Mkdir(dir, 0o755))
	write := func(name, text string) { harness.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)) }
	write("package.json", `{"type":"module"}`)
	write("openapi.json", d.Get("/openapi.json").Body)
	for _, source := range []string{
		"examples/typescript/main.ts", "examples/typescript/tsconfig.json",
		"test/library/testdata/types.ts", "test/library/testdata/customer.ts",
	} {
		write(filepath.Base(source), string(must(os.ReadFile(filepath.Join(repository, source)))(t)))
	}
	environ := append(slices.Clone(site.Environ), "OPENAPI=openapi.json", "NODE_MODULES="+modules,
		"HOLDFAST_URL="+d.URL)
	run := func(argv ...string) string { return output(t, command(t, dir, environ, argv...)) }
	contains(t, run(npm.ValidateAPI.Path(t), "openapi.json"), `"valid": true`)
	tarball := strings.TrimSpace(run(must(filepath.Abs(filepath.Join(repository, "scripts/npm-package")))(t), "."))
	contains(t, string(must(os.ReadFile(filepath.Join(repository, "examples/typescript/package.json")))(t)),
		filepath.Base(tarball))
	run("npm", "install", "--offline", "--no-audit", "--no-fund", tarball)
	run(npm.TSC.Path(t), "--typeRoots", filepath.Join(modules, "@types"))
	runExample(t, site, d.URL, dir, "node", "main.js")
	contains(t, run("node", "customer.js"), "all is well")
}

func TestTheCurlExampleRunsATurn(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, writer)
	runExample(t, site, site.Serve().URL, repository, "examples/curl/turn.sh")
}

// The harness runs the daemon, so this leaves out the steps that start or stop one, and the timed stream.
func TestTheProductTutorialRefundsAnOrder(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Use("refund", `{"order":1042}`)
		}
		return scripted.Say("The shop said: ", r.Results()[0])
	})
	page := string(must(os.ReadFile(filepath.Join(repository, "docs/tutorials/product.md")))(t))
	var script string
	for _, block := range strings.Split(page, "```sh\n")[1:] {
		step, _, _ := strings.Cut(block, "```")
		if !strings.Contains(step, "holdfast ") && !strings.Contains(step, "--max-time") {
			script += step
		}
	}
	script = strings.ReplaceAll(script, "http://127.0.0.1:7878", site.Serve().URL)
	contains(t, output(t, command(t, site.Root, site.Environ, "sh", "-ec", script)),
		`"kind":"approval"`, `"arguments":{"order":1042}`, `"status":"completed"`, "The shop said: Refunded $25.",
		`"owner":"alice"`, "alice sees 1\nbob sees 0")
}
