package rest

import (
	"cmp"
	_ "embed"
	"reflect"
	"strings"
)

// descriptionsTSV has the doc comments of the API's types and fields, one to a line, which reflection cannot see.
// `go test ./test/library -run Golden -update` writes it.
//
//go:embed descriptions.tsv
var descriptionsTSV string

// descriptions are by the Go name of a type, as thread.Turn, or of a field, as thread.Turn.Status.
type descriptions map[string]string

func readDescriptions() descriptions {
	all := descriptions{}
	for line := range strings.Lines(descriptionsTSV) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), "\t")
		all[name] = text
	}
	return all
}

// ofField prefers a doc tag, for a comment that speaks of Go. The field may be one that in has by embedding.
func (d descriptions) ofField(in reflect.Type, field reflect.StructField) string {
	if path := field.Index[:len(field.Index)-1]; len(path) > 0 {
		if in = in.FieldByIndex(path).Type; in.Kind() == reflect.Pointer {
			in = in.Elem()
		}
	}
	return cmp.Or(field.Tag.Get("doc"), d[in.String()+"."+field.Name])
}

func described(part object, text string) object {
	if text != "" {
		part["description"] = text
	}
	return part
}
