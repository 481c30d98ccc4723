package wire

import "github.com/holdfast-runtime/holdfast/thread"

// Counts are tokens as a service reports them, the cache's among the input.
type Counts struct {
	Input, Output, Total            int64
	CacheHit, CacheWrite, Reasoning int64
}

// Usage makes the counts agree. It is nil if they count nothing: unknown is
// not zero.
func (c Counts) Usage() *thread.Usage {
	input := max(c.Input, 0)
	// Some services leave reasoning out of the output but not of the total.
	output := max(c.Output, max(c.Total, input)-input)
	if input == 0 && output == 0 {
		return nil
	}
	hit := min(max(c.CacheHit, 0), input)
	return &thread.Usage{
		InputTokens:      input,
		OutputTokens:     output,
		CacheHitTokens:   hit,
		CacheWriteTokens: min(max(c.CacheWrite, 0), input-hit),
		ReasoningTokens:  min(max(c.Reasoning, 0), output),
	}
}
