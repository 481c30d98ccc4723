package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// systemPaths are all that a walled command has of the machine. They name the parts of /usr and /etc, which also
// hold the operator's applications and their secrets.
const systemPaths = `/bin /sbin /lib /lib32 /lib64 /libx32
	/usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include /usr/share
	/usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/lib64 /usr/local/libexec /usr/local/include
	/usr/local/share /usr/local/go
	/etc/alternatives /etc/ld.so.cache /etc/ld-musl-* /etc/localtime /etc/os-release /etc/mime.types /etc/protocols
	/etc/services /etc/terminfo /etc/fonts /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates
	/etc/pki/tls/certs /etc/pki/tls/cert.pem /etc/pki/ca-trust /etc/crypto-policies
	/etc/java* /etc/python3* /etc/perl /etc/R /etc/ImageMagick-* /etc/texmf /etc/libreoffice /etc/matplotlibrc`

// System returns those of the system's paths that this machine has.
var System = sync.OnceValue(func() (found fspath.Trees) {
	for pattern := range strings.FieldsSeq(systemPaths) {
		matches, _ := filepath.Glob(pattern) // The patterns are valid.
		found = append(found, matches...)
	}
	return found
})

// CanWall returns an error that says why, if this system cannot wall commands off.
func (s *Sandbox) CanWall() error { return s.canWall() }

// wall plans a command that has its workspace, its temporary directory and the system's programs, and nothing else.
// It follows no link and reads no setting in the workspace, since whoever owns that is not trusted.
func (s *Sandbox) wall(ctx context.Context, request Request) (*Plan, error) {
	if err := s.CanWall(); err != nil {
		return nil, err
	}
	p := &Plan{request: request, env: request.Env}
	p.Workspace, p.System, p.Walled = request.Workspace, s.system, true
	p.Open, p.Writable = slices.Clone(System()), fspath.Trees{p.Workspace}
	for _, path := range slices.Concat(s.options.Private, s.homes, []string{s.options.Temp, s.options.Workspace}) {
		if path = fspath.Real(path); System().Has(path) && !slices.Contains(System(), path) {
			p.Private = append(p.Private, path)
		}
	}
	search := &scan{suspects: request.Suspects, judge: func(path string, kind os.FileMode) verdict {
		if kind == os.ModeSymlink || !request.Forbidden(path) {
			return search
		}
		p.hide(path)
		return skip
	}}
	if err := search.run(ctx, p.Workspace); err != nil {
		return nil, fmt.Errorf("the search for secret files could not finish, since %w", err)
	}
	for _, dir := range search.unlisted {
		if !request.Granted.Has(dir) {
			p.hide(dir)
		}
	}
	return p, nil
}

// walledVariables make the temporary directory a walled command's home, and so the place of its caches.
func (p *Plan) walledVariables(temp string) []string {
	if !p.Walled {
		return nil
	}
	return []string{"HOME=" + temp}
}
