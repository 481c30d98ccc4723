package wire

// Span is a range of bytes.
type Span struct{ From, To int }

// prefix is a history up to its latest assistant message, encoded.
type prefix struct {
	// bytes are never overwritten, so a request in flight can share them.
	bytes []byte
	// lastReply is where the latest assistant message starts.
	lastReply int
	// reasoning is what only the service that wrote it can verify, in order.
	reasoning []Span
}

// withoutReasoning returns a copy that holds nothing to verify.
func (p prefix) withoutReasoning() prefix {
	bare := prefix{bytes: make([]byte, 0, len(p.bytes)), lastReply: p.lastReply}
	from := 0
	for _, span := range p.reasoning {
		bare.bytes = append(bare.bytes, p.bytes[from:span.From]...)
		if from = span.To; span.From < p.lastReply {
			bare.lastReply -= span.To - span.From
		}
	}
	bare.bytes = append(bare.bytes, p.bytes[from:]...)
	return bare
}
