// Command holdfast runs AI agent threads durably. It is the daemon and its client.
package main

import (
	"os"

	"github.com/holdfast-runtime/holdfast/internal/cli"
)

// version is set for a release, with -ldflags "-X main.version=v1.2.3".
var version string

func main() { os.Exit(cli.Main(version)) }
