package thread

import "encoding/json"

// Match picks threads by their metadata. Its zero value picks all. Unlike a map, it can be compared.
type Match struct{ encoded string }

// Matching picks the threads whose metadata has all these keys. Each one's value must be that text, a number or
// boolean that is written so, or a list with such a member.
func Matching(pairs map[string]string) Match {
	if len(pairs) == 0 {
		return Match{}
	}
	encoded, _ := json.Marshal(pairs) // Texts always encode.
	return Match{string(encoded)}
}

// Pairs returns what [Matching] was given.
func (m Match) Pairs() (pairs map[string]string) {
	if m.encoded != "" {
		_ = json.Unmarshal([]byte(m.encoded), &pairs) // Matching has encoded it.
	}
	return pairs
}
