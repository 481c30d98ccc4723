package setting

import (
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Network returns what a turn with these merged settings may reach.
func Network(s thread.Thread) thread.Network {
	if s.Network == nil && s.Posture != thread.AutoReview {
		return thread.Network{thread.AnyHost}
	}
	return s.Network
}

func cleanNetwork(p *thread.Patch) (err error) {
	if len(p.Network) > MaxRules {
		return invalid("network has %d entries; the limit is %d", len(p.Network), MaxRules)
	}
	if p.Network, err = hosts.Clean(p.Network); err != nil {
		return invalid("network: %v", err)
	}
	return nil
}

func addNetwork(p *thread.Patch, text string) {
	for entry := range strings.SplitSeq(text, ",") {
		switch strings.ToLower(strings.TrimSpace(entry)) {
		case "on", "true":
			p.Network = append(p.Network, thread.AnyHost)
		case "off", "false", "none":
			p.Network = thread.Network{}
		default:
			p.Network = append(p.Network, entry)
		}
	}
}

// widerNetwork takes an unset network for any list, since the default that it stands for may be the whole network.
func widerNetwork(one, other any) bool {
	a, b := one.(thread.Network), other.(thread.Network)
	if b == nil {
		return a.All()
	}
	return !b.All() && len(hosts.Lacking(b, a)) > 0
}
