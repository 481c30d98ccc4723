package decide

import "github.com/holdfast-runtime/holdfast/internal/decide/transcript"

// TellFacts adds a remark that tells the model of changed facts. It must come between two model calls,
// with no tool call open.
func (s *Step) TellFacts(news []transcript.Fact, remark string) {
	if s.proceed() {
		s.tx.record(s.turn, transcript.Message{
			Role: transcript.User, Aside: true, Blocks: []transcript.Block{plain(redacted(s, remark))},
			Facts: redacted(s, news),
		})
	}
}
