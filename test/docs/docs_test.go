// Package docs_test keeps the docs' references true.
package docs_test

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

// files returns the text of each file with this ending, by path.
func files(t *testing.T, ending string) map[string]string {
	found := map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, _ fs.DirEntry, err error) error {
		if path.Base(name) == "node_modules" { // An example that has been run has one.
			return fs.SkipDir
		}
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
	for _, name := range regexp.MustCompile("`(Test\\w+)(?:/(\\w+))?`").
		FindAllStringSubmatch(files(t, "guarantees.md")["docs/guarantees.md"], -1) {
		_, err := fs.Stat(repository, "internal/decide/testdata/"+name[2]+".txt")
		if !strings.Contains(sources.String(), "func "+name[1]+"(") || name[2] != "" && err != nil {
			t.Errorf("there is no test %s", name[0])
		}
	}
}

var (
	fenced     = regexp.MustCompile("(?ms)^```.*?^```$")
	heading    = regexp.MustCompile(`(?m)^#+ (.*)`)
	link       = regexp.MustCompile(`\]\(([^):]+)\)`) // With a colon it would lead to another site.
	unanchored = regexp.MustCompile(`[^\pL\pN_ -]`)
	mention    = regexp.MustCompile(`\bdocs/[\w/-]+\.md\b`)
)

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	for _, found := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(unanchored.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return names
}

type target struct{ file, anchor string }

// links returns where a page's links lead within the repository.
func links(name, page string) (targets []target) {
	for _, found := range link.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		file, anchor, _ := strings.Cut(found[1], "#")
		targets = append(targets, target{path.Join(path.Dir(name), cmp.Or(file, path.Base(name))), anchor})
	}
	return targets
}

func TestLinksLeadToFilesAndHeadings(t *testing.T) {
	pages := files(t, ".md")
	headings := map[string][]string{}
	for name, page := range pages {
		headings[name] = anchors(page)
	}
	for name, page := range pages {
		for _, to := range links(name, page) {
			if _, err := fs.Stat(repository, to.file); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, to.file)
			} else if to.anchor != "" && !slices.Contains(headings[to.file], to.anchor) {
				t.Errorf("%s links to #%s, which is no heading of %s", name, to.anchor, to.file)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	const index = "docs/README.md"
	pages := files(t, ".md")
	listed := links(index, pages[index])
	for name := range pages {
		if strings.HasPrefix(name, "docs/") && name != index && !slices.Contains(listed, target{file: name}) {
			t.Errorf("%s does not list %s", index, name)
		}
	}
}

func TestPagesThatTheCodeNamesExist(t *testing.T) {
	for name, source := range files(t, ".go") {
		for line := range strings.Lines(source) {
			madeUp := strings.HasSuffix(name, "_test.go") && !strings.HasPrefix(line, "//")
			if madeUp || !strings.Contains(line, "docs/") {
				continue
			}
			for _, page := range mention.FindAllString(line, -1) {
				if _, err := fs.Stat(repository, page); err != nil {
					t.Errorf("%s names %s, which does not exist", name, page)
				}
			}
		}
	}
}
