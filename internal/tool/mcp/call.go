package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tool"
)

const (
	didNotRun      = "This call did not run. The MCP server %s is unavailable: %s"
	unknownOutcome = "The call's outcome is unknown, and it was not run again. Check its effects before you repeat it."
)

func failure(format string, at place, err error, note string) tool.Result {
	return tool.Result{Failed: true, Output: fmt.Sprintf(format, at.name, brief(err)), Note: note}
}

// call makes one call, and has a result whatever happens.
func (p *Pool) call(ctx context.Context, at place, server Server, name string, input json.RawMessage,
) (result tool.Result) {
	in, err := p.use(at, server)
	if err != nil {
		return failure(didNotRun, at, err, "")
	}
	defer p.release(in)
	// A server that has frozen or has forgotten its session is reached anew, once.
	for range 2 {
		var l *link
		if l, err = in.connect(ctx); err != nil {
			break
		}
		if result, err = in.ask(ctx, l, &sdk.CallToolParams{Name: name, Arguments: input}); err == nil {
			return result
		}
	}
	return failure(didNotRun, at, err, "")
}

// ask has an error only if the call certainly did not reach its tool, and might on a new link.
func (in *instance) ask(ctx context.Context, l *link, params *sdk.CallToolParams) (tool.Result, error) {
	if err := in.dropIfFrozen(ctx, l); err != nil {
		return tool.Result{}, err
	}
	timeout := cmp.Or(in.server.Timeout, defaultCallTimeout)
	bounded, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it gave no answer within %s", timeout))
	defer cancel()
	bounded, delivery := l.watchDelivery(bounded)
	reply, err := within(bounded, func() (*sdk.CallToolResult, error) { return l.session.CallTool(bounded, params) })
	switch refusal, fate := refusalIn(err), delivery.Load(); {
	case err == nil:
		return readReply(reply), nil
	case ctx.Err() != nil:
		l.abandoned.Store(true)
	case fate.lost && bounded.Err() == nil: // After a timeout it may be about the notice of that.
		return tool.Result{}, l.explain(err)
	case refusal != nil:
		err = fmt.Errorf("%s (code %d)", refusal.Message, refusal.Code)
		return failure("The MCP server %s answered with an error: %s", in.place, err, ""), nil
	case fate.declined != nil && bounded.Err() == nil:
		return failure(didNotRun, in.place, fate.declined, ""), nil
	// One slow call or bad reply is no reason to end the other calls, or to lose what the server holds.
	case !l.responds(ctx, in.pool.timing.probe) && ctx.Err() == nil:
		err = l.explain(err)
	}
	return failure("The MCP server %s failed: %s", in.place, err, unknownOutcome), nil
}

// dropIfFrozen gives up a server that has not answered since a call was canceled.
// With other users it may only be busy, and their calls would be lost.
func (in *instance) dropIfFrozen(ctx context.Context, l *link) error {
	switch {
	case !l.abandoned.Load() || in.users.Load() > 1:
	case l.responds(ctx, in.pool.timing.probe):
		l.abandoned.Store(false)
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return l.explain(errors.New("it has not answered since a call was canceled"))
	}
	return nil
}

// refusalIn returns the server's own error. The SDK uses the same type for a
// request that it could not deliver, and for a reply that it could not read.
func refusalIn(err error) *jsonrpc.Error {
	const undelivered = -32005
	sdkCodes := []int64{undelivered, jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest}
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && !slices.Contains(sdkCodes, refusal.Code) {
		return refusal
	}
	return nil
}

// reword says what the server did, where the SDK says what its decoder met.
func reword(err error) error {
	if junk, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it sent something that is not JSON (%w)", junk)
	}
	if errors.Is(err, io.EOF) {
		return errors.New("it hung up")
	}
	return err
}

// requestNames matches where an error names the request that failed. That tells a
// user nothing, and a URL may hold a key. The SDK keeps only the text of some errors.
var requestNames = text.Lazy(`(rejected by transport: )?(calling|sending|Get|Post|Delete) "[^"]*": `)

// brief makes an error fit to store and show.
func brief(err error) string {
	const maxErrorBytes = 4 << 10
	return text.Clip(text.Valid(requestNames().ReplaceAllString(err.Error(), "")), maxErrorBytes)
}
