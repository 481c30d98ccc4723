package files

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/workspace/checkpoint"
	"github.com/holdfast-runtime/holdfast/thread"
)

// acl lets one more user read, and the group nothing, in the kernel's format.
func acl(user uint32) []byte {
	const owner, named, group, mask, others, nobody = 0x01, 0x02, 0x04, 0x10, 0x20, 0xffffffff
	data := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][3]uint32{{owner, 6, nobody}, {named, 4, user}, {group, 0, nobody}, {mask, 4, nobody},
		{others, 0, nobody}} {
		data = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(data, entry[0]|entry[1]<<16), entry[2])
	}
	return data
}

func (b *bench) belongings(name string) string {
	var stat syscall.Stat_t
	must(b.t, syscall.Stat(b.path(name), &stat))
	all := fmt.Sprintf("mode %o, owner %d:%d, %d links", stat.Mode, stat.Uid, stat.Gid, stat.Nlink)
	for _, attribute := range []string{"system.posix_acl_access", "user.note"} {
		value := make([]byte, 100)
		size, _ := syscall.Getxattr(b.path(name), attribute, value)
		all += fmt.Sprintf(", %s %x", attribute, value[:max(size, 0)])
	}
	return all
}

func TestAllThatBelongsToAFileSurvivesAChangeAndARestore(t *testing.T) {
	b := newBench(t)
	names := []string{"plain", "shared", "linked"}
	for _, name := range names {
		b.put(name, "an old text")
		if os.Geteuid() == 0 {
			must(t, os.Chown(b.path(name), 1234, 2345))
		}
	}
	for _, name := range names[1:] {
		must(t, syscall.Setxattr(b.path(name), "system.posix_acl_access", acl(4321), 0))
		must(t, syscall.Setxattr(b.path(name), "user.note", []byte("mine"), 0))
	}
	must(t, os.Link(b.path("linked"), b.path("twin")))
	must(t, syscall.Setxattr(b.path("."), "system.posix_acl_default", acl(5432), 0))

	for _, name := range names {
		want := b.belongings(name)
		plan := b.plan(editOf(name, "an old", "new"))
		b.run(t.Context(), plan)
		b.has(name, "new text")
		if name == "linked" {
			contains(t, plan.Caution, "also changes", "twin")
			b.has("twin", "new text")
		}
		changed := b.belongings(name)
		load := func() (json.RawMessage, error) { return plan.Reversal, nil }
		restored, _, err := b.machine.Restore("thr", b.scope.Workspace,
			[]checkpoint.History{{Path: b.path(name), Reversals: []func() (json.RawMessage, error){load}}})
		if got := b.belongings(name); err != nil || restored[0].Outcome != thread.FileRestored ||
			changed != want || got != want {
			t.Errorf("%s had %s\nthen %s\nthen %s (%v, %v)", name, want, changed, got, restored, err)
		}
	}
	b.has("twin", "an old text")
	if got := b.names("."); got != "linked plain shared twin" {
		t.Errorf("the workspace holds %s", got)
	}
}
