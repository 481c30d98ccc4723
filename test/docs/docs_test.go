// Package docs_test keeps the docs' references true.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

// files returns the text of each file with this ending, by path.
func files(t *testing.T, ending string) map[string]string {
	found := map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ending) {
			return err
		}
		data, err := fs.ReadFile(repository, name)
		found[name] = string(data)
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d files ending in %s: %v", len(found), ending, err)
	}
	return found
}

func TestGuaranteesNameTestsThatExist(t *testing.T) {
	var sources strings.Builder
	for _, source := range files(t, "_test.go") {
		sources.WriteString(source)
	}
	for _, name := range regexp.MustCompile("`(Test\\w+)(?:/(\\w+))?`").FindAllStringSubmatch(files(t, "guarantees.md")["docs/guarantees.md"], -1) {
		_, err := fs.Stat(repository, "internal/decide/testdata/"+name[2]+".txt")
		if !strings.Contains(sources.String(), "func "+name[1]+"(") || name[2] != "" && err != nil {
			t.Errorf("there is no test %s", name[0])
		}
	}
}

func TestLinksLeadToFiles(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]+)[)#]`)
	for name, text := range files(t, ".md") {
		for _, target := range link.FindAllStringSubmatch(text, -1) {
			if _, err := fs.Stat(repository, path.Join(path.Dir(name), target[1])); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, target[1])
			}
		}
	}
}
