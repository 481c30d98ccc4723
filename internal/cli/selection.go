package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/thread"
)

// addSelection adds the flags that pick threads. An empty value is refused, since a script's unset variable
// would otherwise pick them all.
func addSelection(c *command.Command, owner *thread.OwnerID, taskID *string, metadata *thread.Match) {
	text := func(name, help string, into *string) {
		c.Parsed(name, help, func(given string) error {
			if *into = given; given == "" {
				return errors.New("--" + name + " is empty: give it a value, or leave it out")
			}
			return nil
		})
	}
	text("owner", "only the threads of this `OWNER`", (*string)(owner))
	text("task", "only the threads with this task `ID`", taskID)
	pairs := map[string]string{}
	c.Parsed("metadata", "only the threads whose metadata has this `KEY=VALUE` (repeatable)", func(given string) error {
		key, value, found := strings.Cut(given, "=")
		if _, twice := pairs[key]; twice || !found {
			return fmt.Errorf("--metadata %.80q is not KEY=VALUE, with a key of its own", given)
		}
		pairs[key] = value
		*metadata = thread.Matching(pairs)
		return nil
	})
}

// selects reports whether any of those flags was given.
func selects(c *command.Command) bool {
	return slices.ContainsFunc([]string{"owner", "task", "metadata"}, c.Flags().Changed)
}
