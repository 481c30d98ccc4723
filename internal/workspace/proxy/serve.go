package proxy

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/holdfast-runtime/holdfast/internal/base/egress"
	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
)

const (
	// maxConnections bounds those at one socket. More wait.
	maxConnections = 1024
	// maxTold bounds the refused hosts that are passed on.
	maxTold = 16
)

// serve is the proxy's main function. It returns when the supervisor has gone.
func (o orders) serve(line *os.File) {
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0) // Or ps would call it "exe".
	dialer := egress.Dialer{Machine: egress.Local(), Allowed: hosts.Of(o.Hosts...), Walled: o.Walled}
	s := newServer(dialer, o.Password, line)
	targets := forwards(s.dialer.Allowed)
	for i, listener := range receiveListeners(line) {
		if listener = netutil.LimitListener(listener, maxConnections); i == 0 {
			server := &http.Server{Handler: s, ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute}
			go func() { _ = server.Serve(listener) }() // It ends with the process.
		} else {
			go s.forward(listener, targets[listener.Addr().(*net.TCPAddr).AddrPort()])
		}
	}
	_, _ = io.Copy(io.Discard, line)
}

// receiveListeners returns none if the supervisor went before it sent any.
func receiveListeners(line *os.File) (listeners []net.Listener) {
	const fdBytes = 4
	control := make([]byte, syscall.CmsgSpace(fdBytes*(1+maxForwards)))
	size, err := 0, error(syscall.EINTR)
	for errors.Is(err, syscall.EINTR) {
		_, size, _, _, err = syscall.Recvmsg(int(line.Fd()), make([]byte, 1), control, 0)
	}
	messages, _ := syscall.ParseSocketControlMessage(control[:max(size, 0)])
	if len(messages) == 0 {
		return nil
	}
	fds, _ := syscall.ParseUnixRights(&messages[0])
	for _, fd := range fds {
		file := os.NewFile(uintptr(fd), "listener")
		listener, err := net.FileListener(file)
		if file.Close(); err != nil {
			return nil
		}
		listeners = append(listeners, listener)
	}
	return listeners
}

// server is an HTTP proxy.
type server struct {
	dialer egress.Dialer
	login  []byte
	plain  *httputil.ReverseProxy

	mu       sync.Mutex
	refusals io.Writer
	told     map[string]bool
}

func newServer(dialer egress.Dialer, password string, refusals io.Writer) *server {
	login := []byte(egress.Basic(user, password))
	s := &server{dialer: dialer, login: login, refusals: refusals, told: map[string]bool{}}
	transport := dialer.Transport()
	transport.DisableCompression = true
	s.plain = &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1,
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { s.fail(w, err) },
	}
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), s.login) != 1:
		w.Header().Set("Proxy-Authenticate", `Basic realm="holdfast"`)
		http.Error(w, "holdfast: use the proxy's whole URL, as it is in $HTTPS_PROXY", http.StatusProxyAuthRequired)
	case r.Method == http.MethodConnect:
		s.tunnel(w, r)
	default:
		s.plain.ServeHTTP(w, r)
	}
}

func (s *server) tunnel(w http.ResponseWriter, r *http.Request) {
	far, err := s.dialer.Dial(r.Context(), "tcp", r.URL.Host)
	if err != nil {
		s.fail(w, err)
		return
	}
	defer far.Close()
	if near, early, err := http.NewResponseController(w).Hijack(); err == nil {
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n") // The copying fails too.
		_, _ = io.CopyN(far, early, int64(early.Reader.Buffered()))
		join(near, far)
	}
}

// fail tells the supervisor of a refusal before the command, which may then exit at once.
func (s *server) fail(w http.ResponseWriter, err error) {
	refusal, refused := errors.AsType[*egress.Refusal](err)
	if !refused {
		http.Error(w, fmt.Sprint("holdfast: ", err), http.StatusBadGateway)
		return
	}
	if s.dialer.Walled {
		refusal = &egress.Refusal{Host: refusal.Host} // What a name leads to is not for an owner to learn.
	}
	s.mu.Lock()
	if entry := refusal.Entry(); !s.told[entry] && len(s.told) < maxTold {
		s.told[entry] = true
		fmt.Fprintln(s.refusals, entry)
	}
	s.mu.Unlock()
	http.Error(w, fmt.Sprint("holdfast: ", refusal), http.StatusForbidden)
}

// forward joins each connection to one of the machine's own ports.
func (s *server) forward(listener net.Listener, to hosts.Host) {
	for {
		near, err := listener.Accept()
		if err != nil {
			time.Sleep(100 * time.Millisecond) // It is short of descriptors.
			continue
		}
		go func() {
			defer near.Close()
			if far, err := s.dialer.Dial(context.Background(), "tcp", to.String()); err == nil {
				join(near, far)
			}
		}()
	}
}

// join copies both ways, and closes both when the far side has no more to say.
func join(near, far net.Conn) {
	defer near.Close()
	defer far.Close()
	go func() {
		_, err := io.Copy(far, near)
		if half, ok := far.(*net.TCPConn); !ok || err != nil || half.CloseWrite() != nil {
			far.Close()
		}
	}()
	_, _ = io.Copy(near, far)
}
