package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

const (
	defaultReadLines = 2000
	// Lines are cut at maxLineBytes in a file of more than smallFileBytes.
	maxLineBytes   = 2000
	smallFileBytes = 32 << 10
)

var readTool = definition{
	name: "read",
	description: "Read a text file, see an image, or list a directory. Each line comes after its number and a tab, " +
		"which are not part of the file. A long file comes in pages; a notice gives the next offset.",
	schema: `"properties":{` +
		`"path":{"type":"string","description":"Relative to the workspace, or absolute."},` +
		`"offset":{"type":"integer","description":"First line to show, from 1."},` +
		`"limit":{"type":"integer","description":"Most lines to show. Default 2000."}},"required":["path"]`,
	access:   policy.Read,
	describe: func(args arguments) string { return "Read " + args.Path },
	plan: func(c *call) error {
		if c.Args.Offset < 0 || c.Args.Limit < 0 {
			return errors.New("offset and limit must not be negative")
		}
		return c.locate(c.Args.Path)
	},
	run: func(ctx context.Context, c *call) (tool.Result, error) {
		offset := int(min(max(c.Args.Offset, 1), math.MaxInt32))
		out := &page{limit: int(min(cmp.Or(c.Args.Limit, defaultReadLines), math.MaxInt32))}
		if c.Target.IsDir {
			return c.readDir(offset, out)
		}
		result, err := c.readFile(ctx, offset, out)
		if errors.Is(err, workspace.ErrBinary) {
			return c.readImage(ctx, err)
		}
		return result, err
	},
}

func (c *call) readFile(ctx context.Context, offset int, out *page) (tool.Result, error) {
	t, lineBytes := c.Target, maxLineBytes
	isOutput := t.Scratch && strings.HasPrefix(path.Base(t.Path), tool.OutputPrefix)
	if t.Size <= smallFileBytes || isOutput {
		lineBytes = outputBudget - 100
	}
	// secret and binary say that a line has a mask for a secret, or for bytes that are not UTF-8.
	firstCut, secret, binary := 0, false, false
	read, err := c.files.Read(ctx, c.at.Scope, t, offset, func(line workspace.Line) bool {
		// Half a secret would pass for harmless, so they go before the cut.
		redacted := c.at.Redactor.Redact(line.Text)
		shown := text.Valid(redacted)
		invalid, cut := shown != redacted, len(shown) > lineBytes || len(line.Text) > smallFileBytes
		if cut {
			shown = text.Cut(shown, lineBytes) + " [line cut]"
		}
		if !out.add(fmt.Sprintf("%d\t%s", line.Number, shown)) {
			return false
		}
		if secret, binary = secret || redacted != line.Text, binary || invalid; cut && firstCut == 0 {
			firstCut = line.Number
		}
		return true
	})
	if err == nil && read.Lines > 0 && read.Lines < offset {
		err = fmt.Errorf("offset %d is past the end: %s has %s", offset, t.Name, text.Count(read.Lines, "line"))
	}
	if isOutput {
		secret, binary = strings.Contains(out.String(), tool.SecretMask), strings.Contains(out.String(), tool.ByteMask)
	}
	out.notice(read.Lines == 0, "The file is empty.")
	out.notice(secret, "Here %sa secret. Keep its line as it is.", tool.SecretMask+tool.StandsFor)
	out.notice(binary, "Here %sbytes that are not UTF-8.", tool.ByteMask+tool.StandsFor)
	out.notice(firstCut > 0, "Lines are cut at %d bytes. Use grep or bash to see the rest of one.", lineBytes)
	out.notice(out.full, "The file goes on. Continue with offset=%d.", read.Lines)
	result := tool.Result{Output: out.String()}
	if read.Digest != "" {
		lines := [2]int{offset, cmp.Or(firstCut, offset+out.lines) - 1}
		result.Saw = transcript.FileVersion{Path: t.Path, Hash: read.Digest, Lines: lines}
	}
	return result, err
}

func (c *call) readDir(offset int, out *page) (tool.Result, error) {
	listing, err := c.files.List(c.at.Scope, c.Target)
	for _, name := range listing.Names[min(offset-1, len(listing.Names)):] {
		out.add(name)
	}
	out.notice(true, "%s is a directory with %s.", c.Target.Name, text.Count(len(listing.Names), "name"))
	out.notice(listing.Limit > 0, "Only %d of its names were looked at.", listing.Limit)
	out.notice(out.full, "Continue with offset=%d.", offset+out.lines)
	return tool.Result{Output: out.String()}, err
}
