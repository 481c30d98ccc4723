// Package hosts reads and matches the lists of hosts that [thread.Network] describes. It does no I/O.
package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/thread"
)

const maxNameBytes = 253

// Host is one entry of a list, or a place to connect to.
type Host struct {
	// Name is in lower case, and may be "*" or start with "*.". It is empty if there is a Range.
	Name string
	// Range has one address, or more.
	Range netip.Prefix
	// Port is zero for any.
	Port uint16
}

var errForm = errors.New(`write a name such as "example.com" or "*.example.com", or an IP address, ` +
	"with no scheme or path, and in ASCII")

// Parse reads an entry. Its error does not repeat that.
func Parse(entry string) (h Host, err error) {
	entry = strings.TrimSpace(entry)
	if prefix, err := netip.ParsePrefix(entry); err == nil && !prefix.Addr().Is4In6() {
		return Host{Range: prefix.Masked()}, nil
	}
	name := entry
	if i := strings.LastIndexByte(entry, ':'); i > 0 && (entry[i-1] == ']' || strings.Count(entry, ":") == 1) {
		port, err := strconv.ParseUint(entry[i+1:], 10, 16)
		if strings.Contains(entry, "/") {
			return h, errForm
		} else if err != nil || port == 0 {
			return h, errors.New("its port must be from 1 to 65535")
		}
		name, h.Port = entry[:i], uint16(port)
	}
	if address, err := netip.ParseAddr(strings.Trim(name, "[]")); err == nil && address.Zone() == "" {
		return At(address, h.Port), nil
	}
	h.Name = strings.TrimSuffix(name, ".")
	if entry != thread.AnyHost && !validName(strings.TrimPrefix(h.Name, "*.")) {
		return Host{}, errForm
	}
	h.Name = strings.ToLower(h.Name)
	return h, nil
}

// validName refuses names that end in a number, such as 0x7f.1, which some resolvers take for addresses.
func validName(name string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	labels := strings.Split(name, ".")
	last := strings.ToLower(labels[len(labels)-1])
	numeric := strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x")
	invalid := func(label string) bool { return label == "" || strings.Trim(label, letters) != "" }
	return len(name) <= maxNameBytes && !numeric && !slices.ContainsFunc(labels, invalid)
}

// At returns the host that is one address.
func At(address netip.Addr, port uint16) Host {
	address = address.Unmap().WithZone("")
	return Host{Range: netip.PrefixFrom(address, address.BitLen()), Port: port}
}

// Single reports whether it is one machine.
func (h Host) Single() bool {
	return h.Range.IsSingleIP() || h.Name != "" && !strings.HasPrefix(h.Name, "*")
}

// String is the entry's one spelling.
func (h Host) String() string {
	switch {
	case h.Name != "" && h.Port != 0:
		return fmt.Sprint(h.Name, ":", h.Port)
	case h.Name != "":
		return h.Name
	case h.Port != 0:
		return netip.AddrPortFrom(h.Range.Addr(), h.Port).String()
	case h.Range.IsSingleIP():
		return h.Range.Addr().String()
	}
	return h.Range.String()
}

// Loopback reports whether it is this machine by its very spelling.
func (h Host) Loopback() bool { return h.Name == "localhost" || h.Range.Addr().IsLoopback() }

// Private reports whether its very spelling shows that it is not on the public internet.
func (h Host) Private() bool { return h.Loopback() || h.Name == "" && !public(h.Range.Addr()) }

func (h Host) covers(other Host) bool {
	switch suffix, wild := strings.CutPrefix(h.Name, "*"); {
	case h.Port != 0 && h.Port != other.Port:
		return false
	case h.Name == thread.AnyHost:
		return !other.Private()
	case wild:
		return strings.HasSuffix(other.Name, suffix)
	case h.Name == "localhost":
		return other.Name == h.Name || other.Range.IsSingleIP() && other.Loopback()
	case h.Name != "":
		return other.Name == h.Name
	case other.Name == "localhost":
		return h.Range.Contains(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	}
	return h.Range.Contains(other.Range.Addr()) && h.Range.Bits() <= other.Range.Bits()
}

// List is a list of hosts, ready to match.
type List []Host

// Of reads entries, with [thread.Registries] spelt out. One that is not valid allows nothing.
func Of(entries ...string) (list List) {
	for _, entry := range entries {
		if entry == thread.Registries {
			list = append(list, Of(registries...)...)
		} else if h, err := Parse(entry); err == nil {
			list = append(list, h)
		}
	}
	return list
}

// Allows reports whether an entry covers all of a host. [thread.AnyHost] covers none that is [Host.Private].
func (l List) Allows(h Host) bool {
	return slices.ContainsFunc(l, func(entry Host) bool { return entry.covers(h) })
}

// Lacking returns those of the wanted entries that a list does not wholly allow.
func Lacking(list, wanted []string) []string {
	if len(wanted) == 0 {
		return nil
	}
	allowed := Of(list...)
	return slices.DeleteFunc(slices.Clone(wanted), func(entry string) bool {
		parts := Of(entry)
		return parts != nil && !slices.ContainsFunc(parts, func(h Host) bool { return !allowed.Allows(h) })
	})
}

// Clean checks entries, and returns each once, in its one spelling.
func Clean(entries []string) (clean []string, err error) {
	clean = entries[:0:0]
	for _, entry := range entries {
		h, problem := Parse(entry)
		if problem != nil {
			err = cmp.Or(err, fmt.Errorf("%.80q is not a host: %w", entry, problem))
		} else if !slices.Contains(clean, h.String()) {
			clean = append(clean, h.String())
		}
	}
	return clean, err
}
