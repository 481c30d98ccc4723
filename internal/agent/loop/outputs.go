package loop

import "fmt"

// outputName is the file in which a tool finds a block of a transcript's message.
func outputName(message, block int) string {
	if block > 0 {
		return fmt.Sprintf("$TMPDIR/tool-output-%d-%d.txt", message, block)
	}
	return fmt.Sprintf("$TMPDIR/tool-output-%d.txt", message)
}
