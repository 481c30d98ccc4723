package sandbox

import (
	"fmt"
	"strings"
)

// seatbeltBase is what every command needs. In Seatbelt the last rule that
// matches decides.
const seatbeltBase = `(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.FSEvents"))
(allow file-read*)
(deny file-read-data (regex #"^/dev/(r?disk|tty.)"))
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))
`

// seatbeltNetwork includes the services behind name lookup and TLS.
const seatbeltNetwork = `(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.dnssd.service")
  (global-name "com.apple.trustd.agent"))
`

// Seatbelt returns the profile in the language of macOS's sandbox-exec.
func (p *Profile) Seatbelt() string {
	var text strings.Builder
	text.WriteString(seatbeltBase)
	if p.Network {
		text.WriteString(seatbeltNetwork)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	rule := func(action, filter string, paths []string) {
		for _, path := range paths {
			fmt.Fprintf(&text, "(%s (%s \"%s\"))\n", action, filter, quote.Replace(path))
		}
	}
	rule("allow file-write* network-bind network-inbound network-outbound", "subpath", p.Writable)
	rule("deny file-write*", "subpath", p.ReadOnly)
	rule("deny file-write-unlink", "literal", p.pinned())
	// A secret keeps its metadata, so that git sees no change.
	rule("deny file-read-data file-write*", "subpath", p.Secrets)
	rule("deny file-read* file-write* network-outbound", "subpath", p.Private)
	return text.String()
}
