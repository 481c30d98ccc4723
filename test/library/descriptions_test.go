package library_test

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"net/http"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

// apiSource is what the packages of the API declare. The types of other packages describe themselves in doc tags.
type apiSource struct {
	// comments and fields are by the name of a type, as thread.Turn.
	comments map[string]string
	fields   map[string][]apiField
	// links has how the wire spells what a doc link names, as Turn.Output or PhaseWaiting.
	links map[string]string
}

type apiField struct{ name, wire, comment string }

func readAPISource(t *testing.T) apiSource {
	s := apiSource{map[string]string{}, map[string][]apiField{}, map[string]string{}}
	for _, pattern := range []string{"thread/*.go", "internal/api/*/*.go", "internal/store/search/search.go"} {
		for _, name := range must(filepath.Glob(filepath.Join(repository, pattern)))(t) {
			if !strings.HasSuffix(name, "_test.go") {
				file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
				harness.Check(t, err)
				s.addFile(file)
			}
		}
	}
	return s
}

func (s apiSource) addFile(file *ast.File) {
	for _, decl := range file.Decls {
		group, ok := decl.(*ast.GenDecl)
		if !ok {
			continue
		}
		for _, spec := range group.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				s.addType(file.Name.Name, spec, cmp.Or(spec.Doc, group.Doc))
			case *ast.ValueSpec:
				if group.Tok == token.CONST && spec.Type != nil && len(spec.Values) == 1 {
					s.links[spec.Names[0].Name] = strings.Trim(types.ExprString(spec.Values[0]), `"`)
				}
			}
		}
	}
}

func (s apiSource) addType(pkg string, spec *ast.TypeSpec, doc *ast.CommentGroup) {
	name := pkg + "." + spec.Name.Name
	if pkg == "thread" {
		s.comments[name] = doc.Text()
	}
	record, ok := spec.Type.(*ast.StructType)
	if !ok {
		return
	}
	for _, field := range record.Fields.List {
		if field.Tag == nil || len(field.Names) == 0 {
			continue
		}
		text, _ := strconv.Unquote(field.Tag.Value) // The parser has checked it.
		tag := reflect.StructTag(text)
		if wire, _, _ := strings.Cut(cmp.Or(tag.Get("json"), tag.Get("query"), tag.Get("header")), ","); wire != "" {
			s.fields[name] = append(s.fields[name], apiField{field.Names[0].Name, wire, field.Doc.Text()})
			s.links[spec.Name.Name+"."+field.Names[0].Name] = spec.Name.Name + "." + wire
		}
	}
}

var (
	goName  = regexp.MustCompile(`\[[A-Z][\w.]*\]|\b[A-Z]\w*`)
	opening = regexp.MustCompile(`^(?:(?:is|are) ([a-z])([a-z]*[ .,:])|([a-z])([a-z]*s ))`)
)

// describe gives a field its own comment, or else that of an earlier field which names it too.
func (s apiSource) describe(fields []apiField, i int) string {
	if fields[i].comment != "" {
		return s.reword(fields[i].name, fields[i].comment, fields)
	}
	for _, earlier := range slices.Backward(fields[:i]) {
		if slices.Contains(goName.FindAllString(earlier.comment, -1), fields[i].name) {
			return s.reword("", earlier.comment, fields)
		}
	}
	return ""
}

// reword makes "Usage is set when Status is [Completed]" into "Set when `status` is `completed`".
func (s apiSource) reword(subject, comment string, fields []apiField) string {
	text := strings.Join(strings.Fields(comment), " ")
	rest, first := strings.CutPrefix(text, subject+" ")
	lead := ""
	if words := opening.FindStringSubmatch(rest); first && words != nil {
		lead, text = strings.ToUpper(words[1]+words[3])+words[2]+words[4], rest[len(words[0]):]
	}
	return lead + goName.ReplaceAllStringFunc(text, func(word string) string {
		if link, isLink := strings.CutPrefix(strings.TrimSuffix(word, "]"), "["); isLink {
			return "`" + cmp.Or(s.links[link], link) + "`"
		}
		if i := slices.IndexFunc(fields, func(f apiField) bool { return f.name == word }); i >= 0 {
			return "`" + fields[i].wire + "`"
		}
		return word
	})
}

func TestGoldenDescriptions(t *testing.T) {
	s, texts := readAPISource(t), map[string]string{}
	for name, comment := range s.comments {
		texts[name] = s.reword(strings.TrimPrefix(name, "thread."), comment, nil)
	}
	for name, fields := range s.fields {
		for i, field := range fields {
			texts[name+"."+field.name] = s.describe(fields, i)
		}
	}
	var now strings.Builder
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if texts[name] != "" {
			now.WriteString(name + "\t" + texts[name] + "\n")
		}
	}
	if golden(t, filepath.Join(repository, "internal/api/rest/descriptions.tsv"), now.String()) != now.String() {
		t.Errorf("the OpenAPI document's descriptions differ from the doc comments: run %s", howToUpdate)
	}
}

// undescribed lists the fields, parameters and headers at or below a part of the document that have no description.
func undescribed(path string, part any) (paths []string) {
	check := func(name string, field any) {
		if text, _ := field.(map[string]any)["description"].(string); text == "" {
			paths = append(paths, path+"/"+name)
		}
	}
	switch part := part.(type) {
	case []any:
		for _, member := range part {
			paths = append(paths, undescribed(path, member)...)
		}
	case map[string]any:
		if name, isParameter := part["name"].(string); isParameter {
			check(name, part)
		}
		for key, value := range part {
			if key != "properties" && key != "headers" {
				paths = append(paths, undescribed(path+"/"+key, value)...)
				continue
			}
			for name, field := range value.(map[string]any) {
				check(name, field)
				paths = append(paths, undescribed(path+"/"+name, field)...)
			}
		}
	}
	return paths
}

func TestEveryFieldAndParameterIsDescribed(t *testing.T) {
	t.Parallel()
	document := harness.As[map[string]any](harness.NewSite(t, obedient).Serve().Get("/openapi.json"), http.StatusOK)
	for _, path := range slices.Sorted(slices.Values(undescribed("", document))) {
		t.Errorf("%s has no description: give its field a doc comment, and run %s", path, howToUpdate)
	}
	equal(t, undescribed("", map[string]any{"properties": map[string]any{"n": map[string]any{}}}), []string{"/n"})
}
