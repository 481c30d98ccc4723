package text

import "slices"

// assignment is a line of an environment, as env prints it or a .env file has it.
var assignment = Lazy(`(?m)^(?:export +)?([A-Z][A-Z0-9_]*=)["']?([^\s"'$(][^\s"']*)["']?\r?$`)

// SecretsIn finds what looks like a secret in a text that may be source code, and so goes by less than
// [SecretValues]: keys of well-known shapes, and lines that set a variable.
func SecretsIn(s string) []string {
	var entries []string
	for _, match := range assignment().FindAllStringSubmatch(s, -1) {
		entries = append(entries, match[1]+match[2])
	}
	return slices.Concat(keyShape().FindAllString(s, -1), SecretValues(entries...))
}
