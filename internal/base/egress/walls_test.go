package egress_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/egress"
	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
)

func TestAWalledDialerReachesNoAddressOfTheMachine(t *testing.T) {
	dialed := errors.New("dialed")
	dialer := egress.Dialer{Walled: true, Allowed: hosts.Of("*", "localhost", "0.0.0.0"), Machine: egress.Machine{
		Lookup: func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
		},
		Connect:   func(context.Context, string, string) (net.Conn, error) { return nil, dialed },
		Addresses: func() ([]net.Addr, error) { return []net.Addr{&net.IPNet{IP: net.ParseIP("192.0.2.1")}}, nil },
	}}
	for target, reached := range map[string]bool{
		"192.0.2.2:80": true, "192.0.2.1:80": false, "own.test:80": false, "localhost:80": false, "0.0.0.0:80": false,
	} {
		if _, err := dialer.Dial(t.Context(), "tcp", target); errors.Is(err, dialed) != reached {
			t.Errorf("%s: %v", target, err)
		}
	}
}
