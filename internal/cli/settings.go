package cli

import (
	"cmp"
	"os"

	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/datadir"
)

// The variables that stand in for flags. An empty one counts as unset.
const (
	dataVariable   = "HOLDFAST_DATA"
	configVariable = "HOLDFAST_CONFIG"
	listenVariable = "HOLDFAST_LISTEN"
)

// dataPath picks the data directory: the flag, the variable or the default.
func dataPath(flag string) string {
	return cmp.Or(flag, os.Getenv(dataVariable), config.DefaultDataDir(os.Getenv))
}

// openDataDir creates the data directory if there is none.
func openDataDir(flag string) (datadir.Dir, error) {
	dir, err := datadir.Resolve(dataPath(flag))
	if err != nil {
		return "", usageError(err)
	}
	return dir, nil
}

// loadConfig reads the file that the flag or the variable names, which must
// exist, or else the default one, which need not.
func loadConfig(flag string) (config.Config, error) {
	named := cmp.Or(flag, os.Getenv(configVariable))
	cfg, err := config.Load(cmp.Or(named, config.DefaultPath(os.Getenv)), named != "")
	if err != nil {
		return cfg, usageError(err)
	}
	return cfg, nil
}
