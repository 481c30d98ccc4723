package decide_test

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
)

// However the bytes are cut, repeated, or taken up again after a restart, the text is the same.
func FuzzJobIntake(f *testing.F) {
	f.Add("naïve 世界 "+apiKey+" sk-01\n", uint8(1))
	f.Add(apiKey+apiKey+"世", uint8(7))
	f.Fuzz(func(t *testing.T, written string, size uint8) {
		written = text.Cut(written, 4096)
		redactor := text.NewRedactor(apiKey)
		in := &decide.JobIntake{Redactor: redactor}
		for end := 0; end < len(written); {
			end = min(end+1+int(size), len(written))
			if end%2 == 0 {
				in = &decide.JobIntake{JobOutput: *roundTrip(&in.JobOutput), Redactor: redactor}
			}
			from := max(in.Next()-2, 0)
			in.Take(from, []byte(written[from:end]))
		}
		if in.End(); in.Since(0) != redactor.Redact(written) || in.Taken != int64(len(written)) {
			t.Errorf("%q became %+v", written, in.JobOutput)
		}
	})
}

func TestAJobsOutputKeepsItsStartAndItsEnd(t *testing.T) {
	in := &decide.JobIntake{Redactor: text.NewRedactor(apiKey)}
	in.Take(0, []byte("first\xff"+strings.Repeat("世", 1<<20)+"last"))
	all := in.Since(0)
	if len(all) > 73<<10 || !utf8.ValidString(all) || !strings.HasPrefix(all, "first") ||
		!strings.HasSuffix(all, "世last") || !strings.Contains(all, "bytes of output cut") {
		t.Errorf("%d bytes are kept: %.20q ... %q", len(all), all, all[len(all)-20:])
	}
	read := in.Size()
	in.Take(in.Next(), []byte(" more "+apiKey[:9]))
	if news := in.Since(read); news != " more " {
		t.Errorf("the new output is %q", news)
	}
	// Neither half shows of a secret that the machine had no room to keep.
	in.Take(in.Next()+3, []byte(apiKey[12:]+" end"))
	if news := in.Since(read); news != "\n[... about 18 bytes of output cut ...]\n[redacted] end" {
		t.Errorf("after a gap the new output is %q", news)
	}
}

func TestAJobsOutputKeepsAFailureInItsMiddle(t *testing.T) {
	const failure = "    a_test.go:7: got 2\n--- FAIL: TestMiddle\nafterwards\n"
	noise := strings.Repeat("ok, and an error that is expected\n", 6000)
	for _, size := range []int{97, 32 << 10} {
		in := &decide.JobIntake{}
		for chunk := range slices.Chunk([]byte(noise+failure+noise), size) {
			in.Take(in.Next(), chunk)
		}
		output := roundTrip(&in.JobOutput)
		if all := output.Since(0); strings.Count(all, failure) != 1 || len(all) > 77<<10 {
			t.Errorf("in chunks of %d, %d bytes are kept, with %+v", size, len(all), output.Failures)
		}
		if strings.Contains(output.Since(int64(len(noise+failure))), "FAIL") {
			t.Errorf("in chunks of %d, a failure that was read is shown again", size)
		}
	}
}
