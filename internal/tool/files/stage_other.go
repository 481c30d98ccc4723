//go:build !linux

package files

import (
	"errors"
	"io/fs"
	"os"
)

// Only Linux has files without a name.

func createUnnamed(*os.Root, fs.FileMode) (*os.File, error) { return nil, errors.ErrUnsupported }

func linkUnnamed(*os.Root, *os.File, string) error { return errors.ErrUnsupported }
