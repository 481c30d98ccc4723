package faults_test

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/smalldisk"
)

func TestMain(m *testing.M) { smalldisk.Main(m) }
