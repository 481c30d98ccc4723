package setting

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/holdfast-runtime/holdfast/thread"
)

func withNetwork(t *testing.T, value string) (p thread.Patch) {
	if err := json.Unmarshal([]byte(`{"network":`+value+`}`), &p); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestNetworkAsAPersonTypesIt(t *testing.T) {
	s := All[slices.IndexFunc(All, func(s Setting) bool { return s.Flag == "network" })]
	for typed, want := range map[string]string{
		"on": `true`, "Off": `false`, "registries, A.test,a.test": `["registries","a.test"]`,
		"on,localhost:3000": `["*","localhost:3000"]`,
	} {
		var p thread.Patch
		err := s.Set(&p, typed)
		if got, _ := json.Marshal(p); err != nil || string(got) != `{"network":`+want+`}` {
			t.Errorf("%q gave %s, %v", typed, got, err)
		}
	}
}

func TestATurnKeepsItsOwnNetworkUnlessThatAllowsMore(t *testing.T) {
	for _, c := range []struct {
		own, threads string
		keeps        bool
	}{
		{`true`, `["a.test"]`, false}, {`["a.test"]`, `false`, false}, {`["a.test","b.test"]`, `["a.test"]`, false},
		{`["a.test"]`, `true`, true}, {`["pypi.org"]`, `["registries"]`, true}, {`false`, `["a.test"]`, true},
		{`["a.test"]`, `null`, true},
	} {
		own, newer := withNetwork(t, c.own).Overrides, withNetwork(t, c.threads)
		queued := Overruled(own, newer, true)
		again := Again(thread.Overrides{}, own, thread.Thread{Network: newer.Network})
		if (queued.Network != nil) != c.keeps || (again.Network != nil) != c.keeps {
			t.Errorf("%+v: a queued turn has %v, and a retry %v", c, queued.Network, again.Network)
		}
	}
}
