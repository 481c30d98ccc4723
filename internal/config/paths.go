package config

import (
	"path/filepath"
	"runtime"
)

// DefaultPath returns where the config file is looked for. It is empty if the
// environment names no home directory.
func DefaultPath(getenv func(string) string) string {
	return configFile.locate(runtime.GOOS, getenv)
}

// DefaultDataDir returns where the daemon keeps its data. It is empty if the
// environment names no home directory.
func DefaultDataDir(getenv func(string) string) string {
	return dataDir.locate(runtime.GOOS, getenv)
}

// location is where each platform keeps one of our files.
type location struct {
	xdgVariable, xdgDefault, xdgName string
	darwinName                       string
}

var (
	configFile = location{"XDG_CONFIG_HOME", ".config", "config.toml", "config.toml"}
	dataDir    = location{"XDG_DATA_HOME", ".local/share", "", "data"}
)

func (l location) locate(goos string, getenv func(string) string) string {
	// The XDG specification says to ignore a relative path.
	if base := getenv(l.xdgVariable); filepath.IsAbs(base) {
		return filepath.Join(base, "holdfast", l.xdgName)
	}
	home := getenv("HOME")
	switch {
	case home == "":
		return ""
	case goos == "darwin":
		return filepath.Join(home, "Library", "Application Support", "holdfast", l.darwinName)
	}
	return filepath.Join(home, l.xdgDefault, "holdfast", l.xdgName)
}
