package supervisor

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// listenForProxy opens sockets in the command's network and hands them to its proxy, which is outside that.
func listenForProxy(command *Command) error {
	var fds []int
	for i := range command.Listen {
		fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		defer syscall.Close(fd)
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
		if command.Job && i > 0 {
			// Jobs that share a network forward the same ports, and either may be the first to end.
			_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, unix.SO_REUSEPORT, 1)
		}
		if err = syscall.Bind(fd, &command.Listen[i]); err == nil {
			err = syscall.Listen(fd, unix.SOMAXCONN)
		}
		if err == nil {
			fds = append(fds, fd)
		} else if i == 0 { // Any other port is forwarded by a job already.
			return err
		}
	}
	return errors.Join(syscall.Sendmsg(proxyFD, []byte{0}, syscall.UnixRights(fds...), nil, 0),
		syscall.SetNonblock(proxyFD, true))
}

// takeRefusals returns the hosts that the proxy has refused since the last call, one to a line, and whether more
// may come. A job's go into its output, since its exit may be days away.
func (s *server) takeRefusals() (lines string, more bool) {
	if len(s.command.Listen) == 0 {
		return "", false
	}
	s.refusals.Lock()
	defer s.refusals.Unlock()
	buffer := make([]byte, chunkBytes)
	n, err := syscall.Read(proxyFD, buffer)
	if lines = string(buffer[:max(n, 0)]); s.command.Job {
		for host := range strings.Lines(lines) {
			s.spool.write(fmt.Append(nil, "holdfast: the sandbox refused a connection to ", host))
		}
	}
	return lines, n > 0 || errors.Is(err, syscall.EAGAIN)
}

// followRefusals takes them as they come.
func (s *server) followRefusals() {
	for _, more := s.takeRefusals(); more; _, more = s.takeRefusals() {
		_, _ = unix.Poll([]unix.PollFd{{Fd: proxyFD, Events: unix.POLLIN}}, -1)
	}
}
