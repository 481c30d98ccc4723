package config

import (
	"slices"

	"github.com/holdfast-runtime/holdfast/thread"
)

// ToolRunners names the webhooks that a client tool may name as its own.
func (c Config) ToolRunners() (names []string) {
	for name, hook := range c.Webhooks {
		if slices.Contains(hook.Events, thread.NoticeRunTool) {
			names = append(names, name)
		}
	}
	return names
}
