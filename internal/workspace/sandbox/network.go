package sandbox

// Proxies reports whether commands can be held to a list of hosts. Where not, those that have one get no network.
func (s *Sandbox) Proxies() bool { return s.system.Proxies() }
