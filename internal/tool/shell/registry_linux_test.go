package shell

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/thread"
)

// publish makes one small package of each kind in the directory registry.
const publish = `set -e
mkdir -p registry/{npm,pypi/tiny,go/tiny.test/m/@v,cargo/ti/ny} build && cd build && out=../registry
mkdir -p package tiny-1.0.0/src tiny-1.0.dist-info tiny.test/m@v1.0.0
echo '{"name":"tiny","version":"1.0.0"}' >package/package.json && tar czf $out/npm/tiny.tgz package
printf '[package]\nname="tiny"\nversion="1.0.0"\n' >tiny-1.0.0/Cargo.toml && touch tiny-1.0.0/src/lib.rs
tar czf $out/cargo/tiny.crate tiny-1.0.0
printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' >tiny-1.0.dist-info/METADATA
echo 'Wheel-Version: 1.0' >tiny-1.0.dist-info/WHEEL && touch tiny-1.0.dist-info/RECORD
echo 'module tiny.test/m' | tee tiny.test/m@v1.0.0/go.mod >$out/go/tiny.test/m/@v/v1.0.0.mod
echo '{"Version":"v1.0.0"}' >$out/go/tiny.test/m/@v/v1.0.0.info
git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm first
/usr/bin/python3 -Sc 'import sys, zipfile; zipfile.ZipFile(sys.argv[1], "w").write(sys.argv[2])' \
	$out/go/tiny.test/m/@v/v1.0.0.zip tiny.test/m@v1.0.0/go.mod
git archive --format zip -o $out/pypi/tiny/tiny-1.0-py3-none-any.whl HEAD tiny-1.0.dist-info
git clone -q --bare . $out/tiny.git && git -C $out/tiny.git update-server-info`

func serveTLS(t *testing.T, handler http.Handler) (url, certificate string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	form := &x509.Certificate{Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"},
		NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, form, form, key.Public(), key)
	must(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "127.0.0.1", "localhost", 1),
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
}

func TestRealClientsInstallThroughTheProxy(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	f.outside(publish)
	files := http.FileServer(http.Dir(f.scope.Workspace + "/registry"))
	url, certificate := serveTLS(t, files)
	crate, err := os.ReadFile(f.scope.Workspace + "/registry/cargo/tiny.crate")
	must(t, err)
	for name, content := range map[string]string{
		"ca.pem": certificate,
		"registry/npm/tiny": `{"name":"tiny","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":` +
			`{"name":"tiny","version":"1.0.0","dist":{"tarball":"URL/npm/tiny.tgz"}}}}`,
		"registry/cargo/config.json": `{"dl":"URL/cargo/{crate}.crate"}`,
		"registry/cargo/ti/ny/tiny": fmt.Sprintf(`{"name":"tiny","vers":"1.0.0","deps":[],"features":{},"cksum":"%x"}`,
			sha256.Sum256(crate)),
		"Cargo.toml": "[package]\nname='app'\nversion='0.1.0'\n[dependencies]\ntiny={version='1',registry='own'}\n",
		"src/lib.rs": "", "package.json": "{}",
	} {
		f.write("project/"+name, strings.ReplaceAll(content, "URL", url))
	}
	ca := f.scope.Workspace + "/ca.pem"
	// With no port listed, none is forwarded, so the proxy is the only way.
	f.scope.Network, f.scope.Hosts = false, thread.Network{"localhost"}
	f.scope.Env = append(f.scope.Env, "URL="+url, "RUSTUP_HOME="+rustupHome(), "CURL_CA_BUNDLE="+ca,
		"GIT_SSL_CAINFO="+ca, "npm_config_cafile="+ca, "PIP_CERT="+ca, "CARGO_HTTP_CAINFO="+ca,
		"CARGO_REGISTRIES_OWN_INDEX=sparse+"+url+"/cargo/", "GOSUMDB=off", "GOTOOLCHAIN=local",
		"npm_config_fetch_retries=0", "SSL_CERT_FILE="+ca,
		// Go gives its proxy no request for plain localhost.
		"GOPROXY="+strings.Replace(url, "localhost", "localhost.", 1)+"/go")
	for _, install := range []string{
		"curl -fsSO $URL/npm/tiny.tgz",
		"git clone -q $URL/tiny.git $TMPDIR/clone && test -d $TMPDIR/clone/package",
		"npm install --registry $URL/npm --no-audit --no-update-notifier tiny && test -d node_modules/tiny",
		"/usr/bin/python3 -m pip download --disable-pip-version-check -i $URL/pypi tiny && ls tiny*.whl",
		"go mod download tiny.test/m@v1.0.0",
		"cargo fetch",
	} {
		if got := f.run(install); got.Failed || got.SandboxDenial != "" {
			t.Errorf("%s\n%s\n%s", install, got.text, got.Note)
		}
	}
}
