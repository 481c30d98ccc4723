package console_test

import (
	"os"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestConsoleSaysWhatOtherClientsDoOfPostures(t *testing.T) {
	for file, texts := range map[string][]string{
		"static/ui/parts.js": {
			setting.Allows(thread.Ask), setting.Allows(thread.AutoReview), setting.Allows(thread.FullAccess),
			setting.PlanAllows,
		},
		"static/text/rules.js": {setting.EditsAllow},
	} {
		source, err := os.ReadFile(file)
		for _, text := range texts {
			if err != nil || !strings.Contains(string(source), text) {
				t.Errorf("%s lacks %q: %v", file, text, err)
			}
		}
	}
}
