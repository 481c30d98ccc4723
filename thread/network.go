package thread

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// Network lists the hosts that sandboxed commands and web_fetch may reach. Nil leaves that to the
// daemon's config and the posture, and an empty list allows none.
//
// An entry is a name such as "example.com" or "*.example.com", or an IP address, each with an
// optional port. It may also be a range such as "10.0.0.0/8", [Registries] or [AnyHost].
// In JSON the empty list is false, and the list of only [AnyHost] is true.
type Network []string

// The entries of a [Network] that stand for many hosts.
const (
	// AnyHost is the whole network.
	AnyHost = "*"
	// Registries are the public package registries of the common languages.
	Registries = "registries"
)

// All reports whether it is the whole network.
func (n Network) All() bool { return slices.Contains(n, AnyHost) }

// String returns "on", "off" or the entries.
func (n Network) String() string {
	switch {
	case len(n) == 0:
		return "off"
	case n.All():
		return "on"
	}
	return strings.Join(n, ", ")
}

// MarshalJSON implements [json.Marshaler].
func (n Network) MarshalJSON() ([]byte, error) {
	if n != nil && (len(n) == 0 || len(n) == 1 && n.All()) {
		return json.Marshal(n.All())
	}
	return json.Marshal([]string(n))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (n *Network) UnmarshalJSON(data []byte) error {
	var on bool
	err := json.Unmarshal(data, &on)
	mismatch, _ := err.(*json.UnmarshalTypeError) //nolint:errorlint // It comes straight from the decoder.
	switch {
	case string(data) == "null":
	case mismatch != nil && mismatch.Value == "array":
		return json.Unmarshal(data, (*[]string)(n))
	case mismatch != nil:
		mismatch.Type = reflect.TypeFor[Network]()
	case on:
		*n = Network{AnyHost}
	case err == nil:
		*n = Network{}
	}
	return err
}
