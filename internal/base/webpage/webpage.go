// Package webpage turns HTML into Markdown.
//
// A few kilobytes of HTML can be made to take gigabytes, in the parser or the converter, and neither can be
// stopped. So the work is done by a process of its own: this same binary, under a special name.
package webpage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/sync/semaphore"
)

const (
	processName = "holdfast-webpage"

	maxTime      = 20 * time.Second
	maxHeapBytes = 256 << 20
	// maxBytes is as much of the Markdown as is passed on.
	maxBytes = 4 << 20
)

// running bounds the processes.
var running = semaphore.NewWeighted(4)

func init() {
	if len(os.Args) == 1 && os.Args[0] == processName {
		go exitAtLimits()
		syscall.Exit(convert(os.Stdin, os.Stdout))
	}
}

// Markdown converts a page in UTF-8, whose links are relative to an address.
func Markdown(ctx context.Context, page, address string) (string, error) {
	self, err := "/proc/self/exe", running.Acquire(ctx, 1) // That name outlasts an upgrade.
	if err != nil {
		return "", context.Cause(ctx)
	}
	defer running.Release(1)
	if runtime.GOOS != "linux" {
		self, _ = os.Executable() // Without it the start fails.
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Args, cmd.Env, cmd.Stdin = []string{processName}, []string{}, strings.NewReader(address+"\n"+page)
	converted, err := cmd.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = cmp.Or(context.Cause(ctx), errors.New("it is too large or too deeply nested"))
	}
	return string(converted), err
}

func exitAtLimits() {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for start := time.Now(); time.Since(start) < maxTime; time.Sleep(5 * time.Millisecond) {
		if metrics.Read(heap); heap[0].Value.Uint64() > maxHeapBytes {
			break
		}
	}
	syscall.Exit(1)
}

// convert is the process's main function. Its input is the address on one line, and then the page.
func convert(in io.Reader, out io.Writer) (exitCode int) {
	input, _ := io.ReadAll(in) // If the daemon has gone, nobody reads the result.
	address, page, _ := bytes.Cut(input, []byte("\n"))
	document, err := html.Parse(bytes.NewReader(page))
	if err != nil {
		return 1
	}
	title := tidy(document)
	// Escapes would only cost the model tokens.
	c := converter.NewConverter(converter.WithEscapeMode(converter.EscapeModeDisabled), converter.WithPlugins(
		base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(), table.NewTablePlugin(
			table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal),
			table.WithNewlineBehavior(table.NewlineBehaviorPreserve))))
	for _, tag := range []string{"nav", "svg", "template", "button", "select"} {
		c.Register.TagType(tag, converter.TagTypeRemove, converter.PriorityStandard)
	}
	converted, err := c.ConvertNode(document, converter.WithDomain(string(address)))
	if err != nil {
		return 1
	} else if title != "" && len(converted) > 0 {
		converted = fmt.Appendf(nil, "Title: %s\n\n%s", title, converted)
	}
	_, _ = out.Write(converted[:min(len(converted), maxBytes)])
	return 0
}

// tidy takes out the files that are written into a page, and returns its title.
func tidy(document *html.Node) (title string) {
	inline := func(a html.Attribute) bool { return strings.HasPrefix(a.Val, "data:") }
	for node := range document.Descendants() {
		if title == "" && node.Data == "title" && node.Namespace == "" && node.FirstChild != nil {
			title = strings.Join(strings.Fields(node.FirstChild.Data), " ")
		}
		node.Attr = slices.DeleteFunc(node.Attr, inline)
	}
	return title
}
