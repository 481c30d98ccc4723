package checkpoint

import (
	"bytes"
	"crypto/sha1"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"testing"

	"github.com/holdfast-runtime/holdfast/thread"
)

func FuzzEntries(f *testing.F) {
	all := entries{{Name: "a", Hold: ignored}, {
		Name: "b", Digest: "d", Object: "o", At: 1, Length: 2, Hold: borrowed, Racy: true, Fixture: true,
		Stamp: stamp{Mode: fs.ModeDir | 0o755, Linked: true, Size: 3, Mtime: -4, Ctime: 5, Inode: 1 << 63},
	}}
	if got := decodeEntries(all.encode()); !slices.Equal(got, all) {
		f.Fatalf("got %+v", got)
	}
	f.Add(all.encode())
	f.Add(all.encode()[:20])
	f.Fuzz(func(t *testing.T, data []byte) {
		if first := decodeEntries(data); !slices.Equal(decodeEntries(first.encode()), first) {
			t.Errorf("%+v does not read back", first)
		}
	})
}

func TestEntriesThatAreLostMakeNoFilePassForNew(t *testing.T) {
	r := newRig(t)
	r.sh("echo old >f")
	r.call("a", "")
	r.begin("b")
	r.check(r.baselines[r.workspace].pack.Truncate(0))
	r.sh("echo >g")
	r.end("b")
	r.changed("b", ". unrecorded "+whyDamaged)

	// As after a loss of power, there is a log and no pack.
	r.check(os.Remove(r.baselines[r.workspace].pack.Name()))
	r.crash()
	r.call("c", "rm f")
	r.equal(r.undo("c"), []string{"f restored"})
}

func TestABorrowedFileThatHoldsAKeyIsNotRecorded(t *testing.T) {
	r := newRig(t)
	r.sh(fmt.Sprintf(`git init -q; head -c %d /dev/zero >0; (echo %s; seq 50) >lent
		git add .; git commit -qm m; git repack -adq`, minBorrowingBytes, apiKey))
	r.call("a", "echo more >>lent; sed -i 1d lent")
	r.equal(r.undo("a"), []string{"lent unrecorded " + whyHoldsKey})
}

func TestAPackIndexFindsItsIdsHoweverTheyAreSpread(t *testing.T) {
	r := newRig(t)
	var index packIndex
	var ids [][]byte
	for i := range 600 {
		id := sha1.Sum(fmt.Append(nil, i))
		if id[0] = 7; i%2 == 0 {
			id[1] = 200
		}
		ids = append(ids, id[:])
	}
	held := slices.SortedFunc(slices.Values(ids[:500]), bytes.Compare)
	for first := 7; first < len(index.counts); first++ {
		index.counts[first] = uint32(len(held))
	}
	r.check(os.WriteFile(r.workspace+"/idx", append(make([]byte, idsAt), bytes.Join(held, nil)...), 0o600))
	index.File, _ = os.Open(r.workspace + "/idx")
	defer index.Close()
	for i, id := range ids {
		r.equal(index.has([sha1.Size]byte(id)), i < len(held))
	}
}

func TestBusyWorkspacesKeepTheirBaselines(t *testing.T) {
	r := newRig(t)
	top := r.workspace
	for i := range maxBaselines + 2 {
		r.workspace = fmt.Sprint(top, i)
		r.check(os.Mkdir(r.workspace, 0o755))
		r.begin(thread.ID(r.workspace))
		r.end(thread.ID(r.workspace))
	}
	r.check(r.Sweep(t.Context()))
	r.equal(len(r.baselines), maxBaselines+2)
	for _, b := range r.baselines {
		b.used = b.used.Add(-busyFor)
	}
	r.check(r.Sweep(t.Context()))
	r.equal(len(r.baselines), maxBaselines)
}

func TestWhatChangesBeforeItsDirectoryIsWatchedIsSeen(t *testing.T) {
	r := newRig(t)
	r.sh("mkdir d; echo old >d/f")
	r.begin("a")
	r.sh("echo newer >d/f")
	b := r.baselines[r.workspace]
	b.watch = newWatch(b.listings)
	r.end("a")
	r.changed("a", "d/f modified")
}

func TestAFirstScanByManyHelpersHasEveryFile(t *testing.T) {
	r := newRig(t)
	r.sh(fmt.Sprintf(`git init -q; head -c %d /dev/zero >0
		for d in $(seq 12); do mkdir -p $d/in; for f in a b in/c in/d; do seq -f "$d $f %%g" 9 >$d/$f; done; done
		git add .; git commit -qm m; git repack -adq
		for d in $(seq 12); do echo "$d changed" >$d/b; echo "$d untracked" >$d/in/e; done`, minBorrowingBytes))
	before := r.tree(r.workspace)
	r.call("a", "rm -r $(seq 12)")
	r.undo("a")
	r.equal(r.tree(r.workspace), before)
}
