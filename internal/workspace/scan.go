package workspace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/grep"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sketch"
)

// sieve quickly rules out the files that have nothing to report. The others are then scanned line by line.
type sieve struct {
	*grep.Matcher
	// beyondASCII says that the pattern would miss its text in another encoding.
	beyondASCII bool
	buffer      []byte
	pattern     *grep.Pattern
	// group has the sketches of the batch that it is in.
	group sketch.Group
}

// newSieve returns nil in a search for files.
func (s *search) newSieve() *sieve {
	if s.pattern == nil {
		return nil
	}
	return &sieve{Matcher: s.pattern.Matcher(), pattern: s.pattern, beyondASCII: !text.IsASCII(s.Text)}
}

// sift leaves all that is unusual to the scan, errors too.
func (v *sieve) sift(ctx context.Context, dir disk.Dir, name string, sketched bool) finding {
	if sketched {
		known := v.group.Find(name)
		if sketched = known == nil; known != nil && !v.pattern.MayMatch(known) {
			return finding{kind: noMatch}
		}
	}
	file, err := dir.OpenListed(name)
	if err != nil {
		return worthScan
	}
	defer file.Close()
	if need := int(min(file.Size+1, MaxLineBytes)); len(v.buffer) < need {
		v.buffer = make([]byte, min(max(2*need, 64<<10), MaxLineBytes))
	}
	for kept, first := 0, true; ctx.Err() == nil; first = false {
		n, err := io.ReadFull(&file, v.buffer[kept:])
		data, last := v.buffer[:kept+n], errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if first && checkText(name, data[:min(len(data), sniffBytes)]) != nil {
			return finding{kind: skipped, why: NotText}
		} else if first {
			if sketched && last {
				v.group.Add(&file.Stat_t, data)
			}
			data = bytes.TrimPrefix(data, []byte(BOM))
		}
		lines := data
		if !last {
			lines = data[:bytes.LastIndexByte(data, '\n')+1]
		}
		if !last && (err != nil || len(lines) == 0) || v.AnyLine(lines) || v.beyondASCII && !utf8.Valid(lines) {
			break
		} else if last {
			return finding{kind: noMatch}
		}
		kept = copy(v.buffer, data[len(lines):])
	}
	return worthScan
}

// scan passes on what a file has of the search's results.
func (s *search) scan(ctx context.Context, file *os.File, path string) error {
	if s.sieve == nil {
		s.sieve = s.newSieve()
	}
	room := MaxLineBytes
	if info, err := file.Stat(); err == nil && info.Size() > 0 && info.Size() < MaxLineBytes/2 {
		room = sniffBytes + 2*int(info.Size()) // It may grow meanwhile.
	}
	reader := bufio.NewReaderSize(nil, room)
	if err := startText(reader, file, s.at.Relative(path)); err != nil {
		return err
	}
	s.Files++
	f := fileScan{search: s, name: s.at.Relative(path)}
	err := scanLines(ctx, reader, f.take)
	if f.long {
		s.skip(LongLine, path)
	}
	if f.foreign {
		s.skip(NotUTF8, path)
	}
	if f.count > 0 && s.Show != ShowLines {
		f.pass(Line{Matches: f.count})
	}
	if f.stopped {
		return fs.SkipAll
	}
	return err
}

// fileScan is a search on its way through one file.
type fileScan struct {
	*search
	name string
	// last is the number of the last line, and matched that of the last which matched.
	last, matched, count int
	// before has the lines that the next match would be shown after.
	before                 []Line
	long, foreign, stopped bool
}

func (f *fileScan) take(number int, piece []byte) bool {
	// contextBytes is far more than is shown of a line, so that no secret is cut in that part.
	const contextBytes = 32 << 10
	again := number == f.last
	if f.last = number; number == f.matched {
		return true
	}
	f.long = f.long || again
	if !f.sieve.Line(piece) {
		f.foreign = f.foreign || f.sieve.beyondASCII && !utf8.Valid(piece)
		after := f.matched > 0 && number <= f.matched+f.After
		if again || f.Show != ShowLines || !after && f.Before == 0 {
			return true
		}
		line := Line{Number: number, Text: string(piece[:min(len(piece), contextBytes)])}
		if after {
			return f.pass(line)
		}
		f.before = append(f.before[max(len(f.before)+1-f.Before, 0):], line)
		return true
	}
	if f.matched, f.count = number, f.count+1; f.Show != ShowLines {
		return f.Show == ShowCounts
	}
	for _, line := range f.before {
		if line.Number < number {
			f.pass(line)
		}
	}
	f.before = nil
	line := Line{Number: number, Matches: 1, Text: string(piece)}
	if at := f.pattern.FindIndex(piece); at != nil {
		line.At = at[0]
	}
	return f.pass(line)
}

func (f *fileScan) pass(line Line) bool {
	line.File = f.name
	f.stopped = f.stopped || !f.each(line)
	return !f.stopped
}
