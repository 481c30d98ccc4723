//go:build !linux

package sandbox

import "os"

// news knows nothing here, so each search looks at the time of every directory.
type news struct{}

func newNews() *news { return nil }

func (*news) watch(*os.File) int32       { return 0 }
func (*news) count(int32) (uint32, bool) { return 0, false }
func (*news) read() bool                 { return true }
func (*news) close()                     {}
