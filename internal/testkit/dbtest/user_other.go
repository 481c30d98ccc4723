//go:build !linux

package dbtest

import "syscall"

func posesAsRoot() bool { return false }

func dropPose(*syscall.SysProcAttr) {}
