package patch

import (
	"errors"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
)

const (
	program  = `apply_?patch`
	hereWord = `<<-?\s*['"\\]?([\w-]+)['"]?`
)

var (
	// invocation is a command's first line, if that gives the program a here-document.
	invocation = text.Lazy(`^(?:cd\s+('[^']+'|"[^"$\x60\\]+"|[\w./@+-]+)\s*&&\s*)?` +
		`(?:` + program + `\s*` + hereWord + `|cat\s*` + hereWord + `\s*\|\s*` + program + `)\s*$`)
	mention = text.Lazy(`(?m)(?:^|[|&;])\s*` + program + `\b.*(?:\n|['"])\*\*\* Begin Patch`)
)

// ErrMixed is the error for a command that does more than apply a patch.
var ErrMixed = errors.New("nothing ran: give apply_patch a call of its own, as apply_patch <<'EOF', " +
	"then the patch, then EOF")

// InCommand finds the patch that a shell command would give to apply_patch, and the directory that it
// first changes to. The patch is empty for any other command.
func InCommand(command string) (patch, dir string, err error) {
	if !strings.Contains(command, Begin) {
		return "", "", nil
	}
	first, rest, _ := strings.Cut(strings.TrimSpace(command), "\n")
	found := invocation().FindStringSubmatch(first)
	if found == nil {
		// In another program's here-document, it is only text.
		if at := mention().FindStringIndex(command); at != nil && !strings.Contains(command[:at[0]], "<<") {
			err = ErrMixed
		}
		return "", "", err
	}
	patch, more, _ := strings.Cut(rest+"\n", "\n"+found[2]+found[3]+"\n")
	if more != "" {
		return "", "", ErrMixed
	}
	return patch, strings.Trim(found[1], `'"`), nil
}
