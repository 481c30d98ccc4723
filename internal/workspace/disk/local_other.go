//go:build !linux

package disk

// IsLocal knows no file system here to which every change goes through this kernel.
func IsLocal(string) bool { return false }
