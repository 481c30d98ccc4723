package sandbox

// NamesFixture reports whether a path within a repository is one at which a committed secret file is a test's.
func NamesFixture(name string) bool { return fixtureWords().MatchString(name) }
