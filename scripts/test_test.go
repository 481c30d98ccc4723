// Package scripts_test checks the shell scripts beside it.
package scripts_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

func TestAUserWithoutSudoIsToldWhatToInstall(t *testing.T) {
	programs := t.TempDir()
	for name, script := range map[string]string{"id": "echo 1000", "dirname": "echo .", "apt-get": "exit 100"} {
		must.OK(os.WriteFile(filepath.Join(programs, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
	cmd := exec.Command("/bin/sh", "test")
	cmd.Env = []string{"PATH=" + programs}
	output, err := cmd.CombinedOutput()
	_, missing, _ := strings.Cut(string(output), "there is no sudo, so please install:")
	if err == nil || !strings.Contains(missing, " chromium ") {
		t.Errorf("%v:\n%s", err, output)
	}
}
