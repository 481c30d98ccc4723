package wires_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
)

func TestAnImageThatIsReadReachesEachWire(t *testing.T) {
	r := newRigWith(t, func(request *scripted.Request) scripted.Reply {
		if len(request.Messages) == 1 {
			return scripted.Use("read", `{"path":"shot.png"}`)
		}
		return scripted.Say("Seen.")
	})
	data, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(picture(2400, 12), "data:image/png;base64,"))
	r.site.Write("shot.png", string(data))
	for kind := range wires {
		r.on(kind, `"tools":["read"]`)
		wantWidths(t, r.show(), "[[] [2000]]")
	}
	r.on("blind", `"tools":["read"]`)
	if last := r.show()[1]; len(widths(last)) > 0 || !strings.Contains(last.Results()[0], "cannot read it") {
		t.Errorf("a text-only model got %s", last.Body)
	}
}
