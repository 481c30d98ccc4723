package files

import (
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

func TestFileToolsAndCommandsAgreeOnWhatMayBeRead(t *testing.T) {
	b := newBench(t)
	b.git("init", "-q", "../repo")
	b.put("../repo/app/a", "")
	b.scope.Workspace = b.path("../repo/app")
	b.scope.Env = []string{"HOME=" + b.path("../.."), "PATH=/usr/bin:/bin"}
	b.scope.Readable = []string{b.path("../../skills/pdf")}
	open := map[string]bool{
		"../README": true, "../.env": false, "../../.cargo/registry/dep.rs": true, "../../skills/pdf/run.py": true,
		"../../skills/pdf/deep/.env": false, "../../skills/other": false, "../../data/db": false,
	}
	b.put("../../bin/cargo", "")
	b.scope.Env[1] += ":" + b.path("../../bin")
	script := ""
	for name := range open {
		b.put(name, "in "+name+".\n")
		script += "cat " + name + ";"
	}
	launch, err := b.machine.Plan(t.Context(), b.scope.Scope, workspace.Command{Script: script})
	must(t, err)
	out, err := b.machine.Run(t.Context(), b.scope.Scope, launch, func(string) {})
	must(t, err)
	found := b.ok(grepOf("^in", "..")) + b.ok(grepOf("^in", "~/skills/pdf")) + b.ok(grepOf("^in", "~/.cargo/registry"))
	for name, want := range open {
		for who, shown := range map[string]string{"cat": out.Tail, "grep": found, "read": b.try(readOf(name)).Output} {
			if strings.Contains(shown, "in "+name+".") != want {
				t.Errorf("%s of %s: want %t, got %s", who, name, want, shown)
			}
		}
	}
}
