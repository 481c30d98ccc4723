//go:build !linux

package checkpoint

import "math"

const minWatched = math.MaxInt

// watch knows nothing here, so each scan looks at every stamp.
type watch struct{}

func newWatch(...map[string]*listing) *watch { return nil }

func (*watch) add(string) {}

func (*watch) drain(map[string]*listing) (touched, unsure []string, known bool) {
	return nil, nil, false
}

func (*watch) close() {}
