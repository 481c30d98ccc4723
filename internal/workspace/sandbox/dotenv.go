package sandbox

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"github.com/holdfast-runtime/holdfast/internal/base/saved"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// Most projects' tests need their .env for its switches and for each key to be set, but not for the keys
// themselves. So its stand-in has the values that cannot be secret, and dummies for those that are.

const (
	dummyMark = "withheld"
	// dummySecret is as long as frameworks want a signing key to be.
	dummySecret = dummyMark + "-by-the-sandbox-0123456789abcdefghijklmnopqrstuvwxyz"
	// maxDotenvBytes bounds what is parsed before each command.
	maxDotenvBytes = 64 << 10
	// maxReferences bounds the $NAMEs that are expanded, of which every few could double a value.
	maxReferences = 16
)

var (
	exampleSuffixes = []string{"example", "sample", "template", "dist"}
	// variableName leaves out the lines of a key that were taken for names.
	variableName = text.Lazy(`^([A-Z][A-Z0-9_]*|[a-z][a-z0-9_]*)$`)
	plainValue   = text.Lazy(`(?i)^(|\d{1,5}|true|false|yes|no|on|off|null|dev|development|local|test|testing|` +
		`staging|prod|production|trace|debug|info|warn|warning|error|json|text|utc|memory|sqlite|mysql|postgres|` +
		`redis|sqlite3?:[/\w.:-]{0,40}|` +
		`([a-z+]+://)?(localhost|127\.0\.0\.1|0\.0\.0\.0)(:\d+)?(/[a-z_\d]{0,12}){0,3})$`)
	shortSecretName = text.Lazy(`(?i)(^|_)(pin|otp|cvv|code)(_|$)`)
	addressScheme   = text.Lazy(`^[a-z][a-z\d+]{0,30}://`)
)

func readDotenv(path string) map[string]string {
	content, _ := fspath.ReadFile(path, maxDotenvBytes)
	return parseDotenv(content)
}

// parseDotenv is nil for a text that is not all settings, since its names could then be anything.
func parseDotenv(content string) map[string]string {
	if content = saved.Text([]byte(content)); strings.Count(content, "$") > maxReferences {
		content = strings.ReplaceAll(content, "$", `\$`)
	}
	values, err := godotenv.Unmarshal(content)
	if err != nil {
		return nil
	}
	maps.DeleteFunc(values, func(name, _ string) bool { return !variableName().MatchString(name) })
	return values
}

// dotenvStandIn returns the settings that commands get of a hidden file, and the names whose values they lack.
func dotenvStandIn(path string) (settings string, withheld []string) {
	if name := filepath.Base(path); !strings.Contains(name, ".env") && name != ".dev.vars" {
		return "", nil
	}
	examples := map[string]string{}
	for _, suffix := range exampleSuffixes {
		if example := filepath.Join(filepath.Dir(path), ".env."+suffix); fspath.Real(example) == example {
			maps.Copy(examples, readDotenv(example))
		}
	}
	return publicSettings(readDotenv(path), examples)
}

func publicSettings(values, examples map[string]string) (settings string, withheld []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value, set := publicValue(name, values[name], examples[name])
		if value != values[name] {
			withheld = append(withheld, name)
		}
		// No quoting of more than this reads the same to a shell and to every library.
		if set && !strings.ContainsAny(value, " \t\r\n'\"`\\$#&;|<>()") {
			settings += fmt.Sprintf("%s=%s\n", name, value)
		} else if set && !strings.ContainsAny(value, "\r\n'\\") {
			settings += fmt.Sprintf("%s='%s'\n", name, value)
		}
	}
	return settings, withheld
}

// publicValue leaves unset what it knows nothing of, so that the program's own default holds.
func publicValue(name, value, example string) (_ string, set bool) {
	secret := len(text.SecretValues(name+"="+value)) > 0 || shortSecretName().MatchString(name)
	switch scheme := addressScheme().FindString(value); {
	case value == example, !secret && plainValue().MatchString(value):
		return value, true
	case !secret && example != "":
		return example, true
	case scheme != "":
		return scheme + dummyMark + ".invalid/" + dummyMark, true
	case secret:
		return dummySecret, true
	}
	return "", false
}

// missedIn returns the hidden files whose true values some output seems to miss.
func (p *Plan) missedIn(output string) (paths []string) {
	for _, s := range p.standIns {
		if slices.ContainsFunc(s.withheld, func(name string) bool {
			return strings.Contains(output, name) || strings.Contains(output, dummyMark)
		}) {
			paths = append(paths, s.original)
		}
	}
	return paths
}
