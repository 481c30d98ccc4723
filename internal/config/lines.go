package config

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// keyPath names a value, as in providers.local.model or rules[0].effect.
type keyPath string

func (p keyPath) key(name string) keyPath {
	if name == "" || strings.ContainsFunc(name, needsQuotes) {
		name = strconv.Quote(name)
	}
	if p == "" {
		return keyPath(name)
	}
	return p + "." + keyPath(name)
}

func (p keyPath) index(i int) keyPath { return p + keyPath("["+strconv.Itoa(i)+"]") }

func needsQuotes(r rune) bool {
	return r != '_' && r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

// lineIndex finds the line on which each key first appears.
type lineIndex struct {
	source []byte
	lines  map[keyPath]int
	// Nodes come in source order, so lines are counted once, up to offset.
	offset, line int
}

func indexLines(source []byte) map[keyPath]int {
	index := lineIndex{source: source, lines: map[keyPath]int{}, line: 1}
	var parser unstable.Parser
	parser.Reset(source)
	var section keyPath
	elements := map[keyPath]int{}
	for parser.NextExpression() {
		switch node := parser.Expression(); node.Kind {
		case unstable.Table:
			section = index.addKey("", node)
		case unstable.ArrayTable:
			array := index.addKey("", node)
			section = array.index(elements[array])
			elements[array]++
			index.add(section, node)
		case unstable.KeyValue:
			index.addValue(index.addKey(section, node), node.Value())
		}
	}
	return index.lines
}

func (x *lineIndex) addKey(path keyPath, node *unstable.Node) keyPath {
	for parts := node.Key(); parts.Next(); {
		path = path.key(string(parts.Node().Data))
		x.add(path, parts.Node())
	}
	return path
}

func (x *lineIndex) addValue(path keyPath, value *unstable.Node) {
	x.add(path, value)
	children := value.Children()
	for i := 0; children.Next(); i++ {
		if child := children.Node(); value.Kind == unstable.InlineTable {
			x.addValue(x.addKey(path, child), child.Value())
		} else {
			x.addValue(path.index(i), child)
		}
	}
}

// add gives a node that has no position of its own the latest line.
func (x *lineIndex) add(path keyPath, node *unstable.Node) {
	if offset := int(node.Raw.Offset); offset > x.offset {
		x.line += bytes.Count(x.source[x.offset:offset], []byte("\n"))
		x.offset = offset
	}
	if _, seen := x.lines[path]; !seen {
		x.lines[path] = x.line
	}
}
