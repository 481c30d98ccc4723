package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/pause"
)

const maxRequestBytes = 1 << 20

// model is a script behind the streaming Chat Completions wire.
type model struct {
	url    string
	server *http.Server
	// pace is the delay before each word.
	pace time.Duration
}

func startModel(ctx context.Context, pace time.Duration) (*model, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	m := &model{url: "http://" + listener.Addr().String() + "/v1", pace: pace}
	m.server = &http.Server{Handler: m, ReadHeaderTimeout: patience}
	go func() { _ = m.server.Serve(listener) }() // A failure shows as a failed turn.
	return m, nil
}

type (
	chunk struct {
		Choices []choice `json:"choices"`
	}
	choice struct {
		Delta  delta  `json:"delta"`
		Finish string `json:"finish_reason,omitempty"`
	}
	delta struct {
		Content string     `json:"content,omitempty"`
		Calls   []toolCall `json:"tool_calls,omitempty"`
	}
	toolCall struct {
		Index    int      `json:"index"`
		ID       string   `json:"id"`
		Type     string   `json:"type"`
		Function function `json:"function"`
	}
	function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	}
)

// next is the whole script. It goes by the tools' real results so far.
func next(results []string) (text string, call function) {
	switch len(results) {
	case 0:
		return "I'll look at the script.", function{"read", fmt.Sprintf(`{"path":%q}`, scriptName)}
	case 1:
		return "It subtracts where it should add.",
			function{"edit", fmt.Sprintf(`{"path":%q,"old_text":%q,"new_text":%q}`, scriptName, brokenLine, mendedLine)}
	case 2:
		return "Now I'd like to run the check.", function{"bash", fmt.Sprintf(`{"command":%q}`, checkCommand)}
	}
	switch last := results[len(results)-1]; {
	case strings.HasPrefix(last, "PASS"):
		return "Fixed: the check passes.", function{}
	case strings.Contains(last, denial):
		return "I changed the script but didn't run the check, so the fix is untested.", function{}
	}
	return "The check did not pass.", function{}
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Messages []struct{ Role, Content string }
	}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var results []string
	for _, message := range request.Messages {
		if message.Role == "tool" {
			results = append(results, message.Content)
		}
	}
	text, call := next(results)
	w.Header().Set("Content-Type", "text/event-stream")
	for _, word := range strings.SplitAfter(text, " ") {
		pause.For(r.Context(), m.pace)
		send(w, choice{Delta: delta{Content: word}})
	}
	last := choice{Finish: "stop"}
	if call.Name != "" {
		last = choice{delta{Calls: []toolCall{{ID: fmt.Sprint("call_", len(results)), Type: "function", Function: call}}}, "tool_calls"}
	}
	send(w, last)
	fmt.Fprint(w, "data: [DONE]\n\n")
}

// send ignores a daemon that has gone, which asks again when it is back.
func send(w http.ResponseWriter, c choice) {
	data, _ := json.Marshal(chunk{[]choice{c}})
	fmt.Fprintf(w, "data: %s\n\n", data)
	_ = http.NewResponseController(w).Flush()
}
