package trust

import (
	"fmt"
	"testing"
)

func TestCodeThatTrustCannotCoverRunsInTheSandbox(t *testing.T) {
	dir := project(t, ".claude/hooks/a.py", "import json", ".claude/b.py", "import json", "bin/c.py", "import json",
		"bin/d", "#!/usr/bin/env python3\nimport json", "bin/e.js", "", "x.sh", "true")
	for command, want := range map[string]bool{
		"python3 .claude/hooks/a.py": false, "node bin/e.js": false, "python3 - <<E\nprint(1)\nE": false,
		"python3 --version; bash --version": false,
		"python3 .claude/b.py":              true, "python3 bin/c.py": true, "bin/d": true,
		"bash <x.sh": true, "cat x.sh | sh -e": true, "python3 - <bin/c.py": true,
	} {
		equal(t, command, fmt.Sprint(Inspect(dir, command).Runner != ""), fmt.Sprint(want))
	}
}
