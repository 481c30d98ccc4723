package hosts

import (
	"net/netip"
	"slices"
	"sync"
)

// registries are where package managers download from by default. Hosts that serve anyone's
// files, such as github.com and storage.googleapis.com, are left out.
var registries = []string{
	"registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "npm.jsr.io",
	"pypi.org", "files.pythonhosted.org",
	"proxy.golang.org", "sum.golang.org",
	"index.crates.io", "static.crates.io",
	"rubygems.org", "index.rubygems.org",
	"api.nuget.org", "repo.packagist.org", "repo.hex.pm", "builds.hex.pm", "pub.dev",
}

// special are the ranges beyond those that netip knows which are not, or may not lead to, the public internet.
var special = sync.OnceValue(func() List {
	return Of("0.0.0.0/8", "100.64.0.0/10", "168.63.129.16", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
		"::/8", "100::/64", "2001::/32", "2002::/16", "fec0::/10")
})

func public(address netip.Addr) bool {
	// On a network with only IPv6, such an address stands for the IPv4 one at its end.
	if bytes := address.As16(); netip.MustParsePrefix("64:ff9b::/96").Contains(address) {
		address = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() &&
		!slices.ContainsFunc(special(), func(h Host) bool { return h.Range.Contains(address) })
}
