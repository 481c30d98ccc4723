package cli

import (
	"os"

	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/cli/desk"
)

// desk is this machine, as a chat works on it. The daemon reports a config or a data directory that is
// broken, and a remote one needs neither.
func (p program) desk() desk.Desk {
	cfg, _ := command.LoadConfig("")
	data, _ := p.MakeDataDir()
	return desk.Desk{Here: command.Absolute("."), Env: os.Environ(), Data: data, Rules: cfg.Rules}
}
