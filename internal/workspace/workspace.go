// Package workspace answers questions about the directory that a thread works in.
package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Resolve returns a workspace's path without symlinks, or an error that says
// why it cannot be worked in.
func Resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(resolved)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("the workspace %.300q does not exist", path)
	case err != nil:
		return "", fmt.Errorf("the workspace %.300q cannot be used: %.300w", path, err)
	case !info.IsDir():
		return "", fmt.Errorf("the workspace %.300q is not a directory", path)
	}
	return resolved, nil
}
