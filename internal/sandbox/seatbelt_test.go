package sandbox

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSeatbeltDeniesAfterItAllows(t *testing.T) {
	profile := Profile{
		Writable: []string{`/Users/a/odd "name\`, "/Users/a/repo"},
		ReadOnly: []string{"/Users/a/repo/hooks"},
		Private:  []string{"/Users/a/repo/state/data"},
		Secrets:  []string{"/Users/a/.ssh"},
	}
	rules, ok := strings.CutPrefix(profile.Seatbelt(), seatbeltBase)
	if !ok || !strings.HasPrefix(seatbeltBase, "(version 1)\n(deny default)\n") {
		t.Fatal("the profile does not begin by denying everything")
	}
	want := `(allow file-write* network-bind network-inbound network-outbound (subpath "/Users/a/odd \"name\\"))
(allow file-write* network-bind network-inbound network-outbound (subpath "/Users/a/repo"))
(deny file-write* (subpath "/Users/a/repo/hooks"))
(deny file-write-unlink (literal "/Users/a/repo/state"))
(deny file-read-data file-write* (subpath "/Users/a/.ssh"))
(deny file-read* file-write* network-outbound (subpath "/Users/a/repo/state/data"))
`
	if diff := cmp.Diff(want, rules); diff != "" {
		t.Error(diff)
	}
}

func TestSeatbeltAllowsTheNetworkOnlyWhenAsked(t *testing.T) {
	for _, network := range []bool{false, true} {
		text := (&Profile{Network: network}).Seatbelt()
		if strings.Contains(text, "(remote ip)") != network || strings.Count(text, "(") != strings.Count(text, ")") {
			t.Errorf("network %t:\n%s", network, text)
		}
	}
}
