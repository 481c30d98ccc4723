// Package api_test checks the guarantees that a client can see, over HTTP,
// against a daemon in this process.
package api_test

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
