package ignore

import "strings"

// Git's globs differ from those of path.Match and doublestar: they have no
// braces, do have POSIX classes, and match bytes. Both matchers here go back
// only to the latest star, so no pattern takes more than quadratic time.

func crossesLevels(segment string) bool {
	return len(segment) > 1 && strings.Trim(segment, "*") == ""
}

func matchPath(segments []string, path string) bool {
	next, star, retry := 0, -1, ""
	for path != "" {
		name, rest, _ := strings.Cut(path, "/")
		switch {
		case next < len(segments) && crossesLevels(segments[next]):
			star, retry = next, path
			next++
		case next < len(segments) && matchName(segments[next], name):
			next, path = next+1, rest
		case star >= 0:
			_, retry, _ = strings.Cut(retry, "/")
			next, path = star+1, retry
		default:
			return false
		}
	}
	return next == len(segments)
}

func matchName(glob, name string) bool {
	afterStar, retry, starred := "", "", false
	for name != "" {
		if strings.HasPrefix(glob, "*") {
			glob = glob[1:]
			afterStar, retry, starred = glob, name, true
		} else if rest, ok := matchByte(glob, name[0]); ok {
			glob, name = rest, name[1:]
		} else if starred {
			retry = retry[1:]
			glob, name = afterStar, retry
		} else {
			return false
		}
	}
	return strings.Trim(glob, "*") == ""
}

// matchByte matches the first element of a glob and returns what follows it.
func matchByte(glob string, b byte) (rest string, ok bool) {
	switch {
	case glob == "":
		return "", false
	case glob[0] == '?':
		return glob[1:], true
	case glob[0] == '[':
		return matchClass(glob[1:], b)
	}
	want, rest, ok := literal(glob)
	return rest, ok && want == b
}

// literal takes one byte, which may be escaped.
func literal(glob string) (b byte, rest string, ok bool) {
	if glob = strings.TrimPrefix(glob, `\`); glob == "" {
		return 0, "", false
	}
	return glob[0], glob[1:], true
}

// matchClass matches what follows a "[". One that never closes matches nothing.
func matchClass(glob string, b byte) (rest string, ok bool) {
	negated := strings.HasPrefix(glob, "!") || strings.HasPrefix(glob, "^")
	if negated {
		glob = glob[1:]
	}
	member := false
	for first := true; first || !strings.HasPrefix(glob, "]"); first = false {
		var has bool
		if has, glob, ok = classElement(glob, b); !ok {
			return "", false
		}
		member = member || has
	}
	return glob[1:], member != negated
}

// classElement takes one byte, range or named class, and says whether it has b.
func classElement(glob string, b byte) (has bool, rest string, ok bool) {
	if inner, named := strings.CutPrefix(glob, "[:"); named {
		if name, rest, _ := strings.Cut(inner, "]"); strings.HasSuffix(name, ":") {
			ranges, known := namedClasses[strings.TrimSuffix(name, ":")]
			for ; ranges != "" && !has; ranges = ranges[2:] {
				has = ranges[0] <= b && b <= ranges[1]
			}
			return has, rest, known
		}
	}
	low, rest, ok := literal(glob)
	high := low
	if len(rest) > 1 && rest[0] == '-' && rest[1] != ']' {
		high, rest, ok = literal(rest[1:])
	}
	return b == low || low <= b && b <= high, rest, ok
}

// namedClasses holds pairs of bytes, each the ends of a range.
var namedClasses = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f",
	"digit": "09", "graph": "!~", "lower": "az", "print": " ~",
	"punct": "!/:@[`{~", "space": "  \t\r", "upper": "AZ", "xdigit": "09AFaf",
}
