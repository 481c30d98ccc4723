package disk

import (
	"slices"

	"golang.org/x/sys/unix"
)

const zfsMagic = 0x2fc12fc1

var local = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC,
	unix.OVERLAYFS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, zfsMagic,
}

// IsLocal reports whether a path's file system is one to which every change goes through this kernel, and shows in
// a time of change.
func IsLocal(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && slices.Contains(local, uint32(stat.Type))
}
