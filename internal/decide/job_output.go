package decide

import (
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
)

const (
	jobHeadBytes, jobTailBytes = 8 << 10, 64 << 10
	// The tail starts with a whole line, if one starts within nearBytes. So much of it is also looked at with
	// what it drops, since that may lead up to a failure.
	nearBytes = 1 << 10
)

// JobOutput is what is kept of a job's output: its start, its end and the failures between them, as valid
// text. It is stored beside the job's record, and no command loads it.
type JobOutput struct {
	Head string `json:"head,omitempty"`
	// Cut counts the bytes between the two.
	Cut int64 `json:"cut,omitempty"`
	// Failures are lines among those bytes, in order.
	Failures []JobLine `json:"failures,omitempty"`
	Tail     string    `json:"tail,omitempty"`
	// Taken counts the bytes of the process's own output that this stands for.
	Taken int64 `json:"taken,omitempty"`
}

// JobLine is a line of a job's output, or the start of a long one, and its offset.
type JobLine struct {
	At   int64  `json:"at"`
	Text string `json:"text"`
}

// Size counts all the text, kept or not.
func (o *JobOutput) Size() int64 { return int64(len(o.Head)+len(o.Tail)) + o.Cut }

// add appends a text, which follows so many bytes that were missed.
func (o *JobOutput) add(missed int64, text string) {
	if missed > 0 {
		o.drop(len(o.Tail))
		o.Cut += missed
	}
	if o.Cut == 0 && o.Tail == "" {
		fits := strings.ToValidUTF8(text[:min(len(text), jobHeadBytes-len(o.Head))], "")
		o.Head, text = o.Head+fits, text[len(fits):]
	}
	if o.Tail += text; len(o.Tail) > jobTailBytes {
		over := len(o.Tail) - jobTailBytes
		o.drop(over + strings.IndexByte(o.Tail[over:over+nearBytes], '\n') + 1)
	}
}

// drop cuts the first n bytes of the tail, but for the failures that stand out among them and those already kept.
func (o *JobOutput) drop(n int) {
	lines, at, size := slices.Clip(o.Failures), int64(len(o.Head))+o.Cut, len(o.Tail)
	for line := range strings.Lines(o.Tail[:min(n+nearBytes, size)]) {
		lines = append(lines, JobLine{at, strings.ToValidUTF8(line[:min(len(line), text.MaxExcerptLine)], "")})
		at += int64(len(line))
	}
	o.Tail = strings.Clone(from(o.Tail, int64(n)))
	o.Cut, o.Failures = o.Cut+int64(size-len(o.Tail)), nil
	for _, i := range text.Failures(lists.Map(lines, func(line JobLine) string { return line.Text })) {
		if line := lines[i]; line.At+int64(len(line.Text)) <= int64(len(o.Head))+o.Cut {
			o.Failures = append(o.Failures, JobLine{line.At, strings.Clone(line.Text)})
		}
	}
}

// Since returns what follows the first n bytes, with a notice in place of what is cut.
func (o *JobOutput) Since(n int64) string {
	var out strings.Builder
	out.WriteString(from(o.Head, n))
	n = max(n, int64(len(o.Head)))
	for _, part := range append(slices.Clip(o.Failures), JobLine{int64(len(o.Head)) + o.Cut, o.Tail}) {
		if part.At > n {
			out.WriteString(cutNotice(part.At - n))
		}
		out.WriteString(from(part.Text, n-part.At))
		n = max(n, part.At+int64(len(part.Text)))
	}
	return out.String()
}

func cutNotice(n int64) string { return fmt.Sprintf("\n[... about %d bytes of output cut ...]\n", n) }

// from returns a valid text from the first character at or after a byte.
func from(text string, at int64) string {
	return strings.ToValidUTF8(text[min(max(at, 0), int64(len(text))):], "")
}

// JobIntake makes a job's output of its process's bytes. Where they were cut makes no difference, and
// neither does a new start from the last [JobOutput], which leaves out what was held back.
type JobIntake struct {
	JobOutput
	Redactor text.Redactor
	// held is an ending that may turn into a secret, or into a character.
	held string
}

// Next is the offset of the first byte that it has not been given.
func (in *JobIntake) Next() int64 { return in.Taken + int64(len(in.held)) }

// Take adds the bytes from an offset on. It may have had some of them, or have missed some before them.
func (in *JobIntake) Take(at int64, chunk []byte) {
	end, missed := at+int64(len(chunk)), int64(0)
	if end <= in.Next() {
		return
	}
	raw := in.held + string(chunk[max(in.Next()-at, 0):])
	if at > in.Next() {
		// It may begin with the end of a secret.
		missed = at - in.Taken
		raw = strings.TrimPrefix(in.Redactor.Mend(cutNotice(missed)+string(chunk)), cutNotice(missed))
	}
	whole, partial := text.CutPartial(raw)
	ready, held := in.Redactor.Split(whole)
	in.held = held + partial
	in.Taken = end - int64(len(in.held))
	in.add(missed, text.Valid(ready))
}

// End lets go of what is held back, since nothing follows it.
func (in *JobIntake) End() {
	in.add(0, text.Valid(in.Redactor.Redact(in.held)))
	in.Taken, in.held = in.Next(), ""
}
