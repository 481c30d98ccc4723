package thread

// ID names a thread.
type ID string

// TurnID names a turn.
type TurnID string

// ItemID names an item.
type ItemID string

// RequestID names something that a turn waits for: an approval, a question or
// a client tool call. The runtime chooses it, never the model.
type RequestID string

// CallID is the model's name for one of its tool calls.
type CallID string

// OperationID names an entry in the operation ledger.
type OperationID string

// Seq is a position in one thread's event log. The first event is 1.
type Seq int64

// Limits on what a client may send. Input past one is refused whole.
const (
	MaxBodyBytes    = 32 << 20
	MaxPromptBytes  = 4 << 20
	MaxJSONDepth    = 128
	MaxClientTools  = 256
	MaxReplayLimit  = 4096
	MaxChildDepth   = 3
	MaxLiveChildren = 32
)
