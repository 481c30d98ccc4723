package decide

import (
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// todoMemos keep an item's to-do list, if it has one, before the model. It has just written the list itself.
func todoMemos(list []thread.Todo) []transcript.Memo {
	if list == nil {
		return nil
	}
	var words strings.Builder
	for i, todo := range list {
		if i == 0 {
			words.WriteString("Your to-do list:")
		}
		words.WriteString("\n- [" + string(todo.Status) + "] " + todo.Text)
	}
	return []transcript.Memo{{Key: "to-do list", Text: words.String(), Quiet: true}}
}

// NotifyTodos is [Step.Notify] for words that may stand for an external agent's to-do list.
func (s *Step) NotifyTodos(words string, list []thread.Todo) {
	if s.held() {
		item := s.tx.addItem(s.turn, thread.Item{Kind: thread.KindStatus, Detail: redacted(s, words)})
		item.Metadata.Todos = redacted(s, list)
		s.tx.closeItem(s.turn, item, thread.Completed)
	}
}
