package console

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A graph says which modules and stylesheets each module needs. With it a browser asks for all the files of a view
// at once, where it would otherwise spend a round trip on each level of imports.
type graph map[string][]string

// firstPage has the modules that load with the page.
var firstPage = []string{"main.js", "views/inbox.js"}

// foundation has the stylesheets that the others build on. Those follow in the order of their names.
var foundation = []string{"css/base.css", "css/controls.css", "css/shell.css"}

func graphOf(files map[string][]byte) graph {
	imports := regexp.MustCompile(`(?m)^(?:import|export) (?:[\w\s,*{}]+ from )?'(\.[^']+)';`)
	styles := regexp.MustCompile(`(?m)^// Styles: (.+)$`)
	g := graph{}
	for name, source := range files {
		if path.Ext(name) != ".js" {
			continue
		}
		for _, match := range imports.FindAllSubmatch(source, -1) {
			g[name] = append(g[name], path.Join(path.Dir(name), string(match[1])))
		}
		for _, match := range styles.FindAllSubmatch(source, -1) {
			g[name] = append(g[name], strings.Fields(string(match[1]))...)
		}
	}
	return g
}

// reach returns the files and all that they need.
func (g graph) reach(names ...string) map[string]bool {
	found := map[string]bool{}
	for todo := slices.Clone(names); len(todo) > 0; todo = todo[1:] {
		if !found[todo[0]] {
			found[todo[0]] = true
			todo = append(todo, g[todo[0]]...)
		}
	}
	return found
}

// head returns the elements that load the first page from dir, and that tell lib/modules.js of the rest.
// A stylesheet for later holds its place, so that the cascade does not depend on the order of visits.
func (g graph) head(dir string, names []string) string {
	var head strings.Builder
	first, named := g.reach(firstPage...), g.reach(slices.Collect(maps.Keys(g))...)
	others := slices.DeleteFunc(slices.Clone(names), func(n string) bool { return slices.Contains(foundation, n) })
	later := graph{}
	for _, name := range slices.Concat(foundation, others) {
		switch kind := path.Ext(name); {
		case kind == ".css" && (first[name] || !named[name]):
			fmt.Fprintf(&head, "<link rel=\"stylesheet\" href=\"%s%s\">\n", dir, name)
		case kind == ".css":
			fmt.Fprintf(&head, "<link rel=\"stylesheet\" data-later=\"%s\">\n", name)
		case first[name]:
			fmt.Fprintf(&head, "<link rel=\"modulepreload\" href=\"%s%s\">\n", dir, name)
		case kind == ".js":
			later[name] = slices.DeleteFunc(append([]string{}, g[name]...), func(n string) bool { return first[n] })
		}
	}
	needs, _ := json.Marshal(later) // Strings cannot fail.
	fmt.Fprintf(&head, "<script type=\"application/json\" id=\"needs\">%s</script>\n", needs)
	fmt.Fprintf(&head, "<script type=\"module\" src=\"%smain.js\"></script>\n", dir)
	return head.String()
}
