package loop

import (
	"encoding/json"

	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/thread"
)

// ReadArguments implements [agent.Engine].
func (*Loop) ReadArguments(client thread.ClientTool, input json.RawMessage) (json.RawMessage, error) {
	input, err := tool.Normalize(tool.ClientSchema(client), input)
	if err == nil {
		err = tool.CheckArguments(client, input)
	}
	if err != nil {
		return nil, thread.Errorf(thread.CodeInvalid, "input does not fit %s, so %v", client.ModelName(), err)
	}
	return input, nil
}
