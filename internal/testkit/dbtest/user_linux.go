package dbtest

import (
	"os"
	"strings"
	"syscall"
)

// posesAsRoot reports whether this is an ordinary user's namespace, whose root is its only user.
func posesAsRoot() bool {
	ids, _ := os.ReadFile("/proc/self/uid_map")
	fields := strings.Fields(string(ids))
	return len(fields) == 3 && fields[0] == "0" && fields[1] != "0" && fields[2] == "1"
}

// dropPose has a process start as the ordinary user that it is.
func dropPose(attr *syscall.SysProcAttr) {
	ordinary := []syscall.SysProcIDMap{{ContainerID: 1000, Size: 1}}
	attr.Cloneflags, attr.UidMappings, attr.GidMappings = syscall.CLONE_NEWUSER, ordinary, ordinary
}
