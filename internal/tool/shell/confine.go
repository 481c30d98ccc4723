package shell

import (
	"fmt"

	"github.com/holdfast-runtime/holdfast/internal/sandbox"
	"github.com/holdfast-runtime/holdfast/internal/tool"
)

const (
	escapeCaution = "This command would run outside the sandbox, with all of your access to files and the network."
	denialNote    = "The sandbox seems to have stopped this: commands write only to the workspace, $TMPDIR and caches, " +
		"cannot read secret files or signal other commands' processes, and may have no network. " +
		"If it needs more, call bash again with outside_sandbox: true, which asks the user."
)

// confine decides whether the call runs in the sandbox, and says so in its plan.
func (c *call) confine(plan *tool.Plan) error {
	mode := c.shell.config.Sandbox
	if mode == sandboxOff {
		return nil
	}
	box, err := c.shell.sandbox()
	switch {
	case err != nil && mode == sandboxRequired:
		return fmt.Errorf(`no command can run, because the config says sandbox = "required" and %w`, err)
	case err != nil:
		plan.Caution = fmt.Sprintf("This command would run with no sandbox: %v.", err)
		return nil
	case c.input.OutsideSandbox:
		plan.Action.Escapes, plan.Caution = true, escapeCaution
		return nil
	}
	if err := box.Check(c.scope.Workspace); err != nil {
		return fmt.Errorf("the command cannot be sandboxed: %w. Tell the user, or ask them with outside_sandbox: true", err)
	}
	c.sandbox = box
	plan.Action.Confined, plan.Caution = true, box.Caution()
	return nil
}

// profileFor runs when the command does, which may be days after it was planned.
func (c *call) profileFor(temp string) (*sandbox.Profile, error) {
	request := sandbox.Request{Workspace: c.scope.Workspace, Temp: temp, Network: c.scope.Network}
	if guard := c.scope.Guard; guard != nil {
		request.Forbidden = func(path string) bool { return guard.Forbids(toolName, path) != nil }
	}
	return c.sandbox.Profile(request)
}

// backgroundNote explains what follows from each command having its own sandbox.
func (c *call) backgroundNote() string {
	note := "It left background processes. To end them from a later command, run `cat $TMPDIR/" + c.switchName + "`; kill may not reach them."
	if !c.scope.Network {
		note += " The network is off, so later commands cannot connect to them: start a server and its client in one command."
	}
	return note
}
