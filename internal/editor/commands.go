package editor

import (
	"bytes"
	"io"
	"slices"

	acp "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"github.com/holdfast-runtime/holdfast/thread"
)

// offerCommands tells the editor which commands and skills a prompt can run, if they have changed.
func (s *session) offerCommands() {
	s.mu.Lock()
	th := s.live.Thread
	s.mu.Unlock()
	if th.Agent != "" {
		return // It gets each prompt as it was typed.
	}
	found, err := s.api.Setup(s.life, th.Workspace)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || slices.Equal(found.Commands(), s.commands) {
		return // Those that are not offered can still be typed.
	}
	s.commands = found.Commands()
	offer := make([]acp.AvailableCommand, len(s.commands))
	for i, command := range s.commands {
		offer[i] = offered(command)
	}
	s.send(acp.SessionUpdate{AvailableCommandsUpdate: &acp.SessionAvailableCommandsUpdate{AvailableCommands: offer}})
}

func offered(command thread.SetupPart) acp.AvailableCommand {
	// Some editors take no text after a command that has no hint.
	input := &acp.UnstructuredCommandInput{Hint: command.Hint}
	return acp.AvailableCommand{
		Name: command.Name, Description: command.Description, Input: &acp.AvailableCommandInput{Unstructured: input},
	}
}

// greeter offers a new session's commands once the response that names it is written. An
// editor drops an update for a session that it does not know yet, and the SDK has no such hook.
type greeter struct {
	io.Writer
	srv *server
}

func (g greeter) Write(message []byte) (int, error) {
	n, err := g.Writer.Write(message)
	if bytes.Contains(message, []byte(`"result":`)) {
		if s, unknown := g.srv.session(acp.SessionId(gjson.GetBytes(message, "result.sessionId").Str)); unknown == nil {
			go s.offerCommands()
		}
	}
	return n, err
}
