package files

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestGrepShowsContextFilesOrCounts(t *testing.T) {
	b := newBench(t)
	b.put("a", "1\nhit\n3\nhit\n5\n6\n7\nHIT\n")
	b.put("b", "hit\n2\n")
	for arguments, want := range map[string]string{
		`"context":1`:                                    "a-1-1\na:2:hit\na-3-3\na:4:hit\na-5-5\n--\nb:1:hit\nb-2-2\n",
		`"-i":true,"-B":2,"path":"a"`:                    "a-1-1\na:2:hit\na-3-3\na:4:hit\n--\na-6-6\na-7-7\na:8:HIT\n",
		`"-A":"1","-n":true,"include":"b"`:               "b:1:hit\nb-2-2\n",
		`"output_mode":"files_with_matches"`:             "a\nb\n",
		`"output_mode":"count","-C":1,"ignoreCase":true`: "a:3\nb:1\n",

		`"head_limit":1`: "a:2:hit\n[Stopped after 1 line; more match. Narrow the pattern, path or glob.]\n",
	} {
		b.gives(request{"grep", `{"pattern":"hit",` + arguments + `}`}, want)
	}
	b.fails(request{"grep", `{"pattern":"hit","context":-1}`}, "negative")
}

func TestGrepKeepsItsOrderAndMissesNothingInALargeTree(t *testing.T) {
	b := newBench(t)
	var want strings.Builder
	for i := range 300 {
		name := fmt.Sprintf("%03d/f", i)
		if i >= 100 {
			name = fmt.Sprint("z/", i)
		}
		b.put(name, []string{"needle", "hay"}[i%2])
		if i%2 == 0 {
			want.WriteString(name + ":1:needle\n")
		}
	}
	// It lies across the end of what is read at once.
	b.put("zz", strings.Repeat("h\n", 1<<19-1)+"needle\n")
	b.gives(grepOf("^needle$", ""), want.String()+"zz:524288:needle\n")
	b.gives(grepOf("absent", ""), "[No matches in 301 files.]\n")
}

func TestReadShowsAnImageByItsContent(t *testing.T) {
	b := newBench(t)
	var data bytes.Buffer
	must(t, png.Encode(&data, image.NewGray(image.Rect(0, 0, 2001, 2))))
	b.put("shot", data.String())
	result := b.try(readOf("shot"))
	contains(t, result.Output, "shot is a PNG image of 2001 by 2 pixels. It is shown smaller.")
	contains(t, strings.Join(result.Images, ""), "data:image/png;base64,iVBOR")
	b.put("fake.png", "\x00\x01")
	b.fails(readOf("fake.png"), "binary")
}

// BenchmarkGrepBesideRipgrep searches Go's own source. "x-rg" is the time as a multiple of ripgrep's.
func BenchmarkGrepBesideRipgrep(b *testing.B) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	must(b, err)
	tree, dir := newBench(b), strings.TrimSpace(string(root))+"/src"
	tree.ok(grepOf("to fill the cache", dir))
	for _, pattern := range []string{
		"ErrDeadlineExceeded", "interleaved", "(?i)deadline exceeded", `func \w+Handler\(`, "FIXME|XXX|HACK",
		`\bunsafe\.SliceData\b`, `^type \w+Error struct`, `(?i)passw(or)?d\s*=`, `\d{4}-\d\d-\d\dT\d\d:59`,
		`[g-z]{9}[0-9]{4}`,
	} {
		b.Run(pattern, func(b *testing.B) {
			var ours, theirs time.Duration
			own, children := cpuTime(syscall.RUSAGE_SELF), cpuTime(syscall.RUSAGE_CHILDREN)
			for b.Loop() {
				began := time.Now()
				if found := tree.ok(grepOf(pattern, dir)); strings.Contains(found, "Stopped after") {
					b.Fatal("the search did not cover the tree")
				}
				ours, began = ours+time.Since(began), time.Now()
				_, err := exec.Command("rg", "--no-config", "--hidden", "-n", pattern, dir).Output()
				must(b, err)
				theirs += time.Since(began)
			}
			b.ReportMetric(float64(ours)/float64(b.N), "ns/op")
			b.ReportMetric(float64(ours)/float64(theirs), "x-rg")
			b.ReportMetric((cpuTime(syscall.RUSAGE_SELF)-own)/(cpuTime(syscall.RUSAGE_CHILDREN)-children), "x-rg-cpu")
		})
	}
}

func cpuTime(who int) float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(who, &usage) // It fails only for bad arguments.
	return float64(usage.Utime.Nano() + usage.Stime.Nano())
}
