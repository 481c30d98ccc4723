package patch

import (
	"strings"
	"testing"
)

func wrap(lines string) string { return Begin + "\n" + lines + "\n" + end }

func TestHunksFindTheirPlaces(t *testing.T) {
	const two = "def a():\n    x = 1\ndef b(n):\n    x = 1\n"
	const second = "def a():\n    x = 1\ndef b(n):\n    x = 2\n"
	for hunks, want := range map[string]string{
		"-    x = 1\n+    x = 2":                                "def a():\n    x = 2\ndef b(n):\n    x = 1\n",
		"@@ def b(n):\n-    x = 1\n+    x = 2":                  second,
		"@@ def a():\n@@ def b\n-\tx = 1\n+\tx = 2":             second,
		"@@ -3,2 +3,2 @@ def b(n):\n-    x = 1\n+    x = 2":     second,
		"@@ def b(n):\n def b(n):\n-    x = 1\n+    x = 2\n \n": second,
		"-    x = 1\n+    x = 2\n*** End of File":               second,
		" def a():\n     x = 1\n\n@@\n-    x = 1\n+    x = 2":   second,
		"@@ def c\n def b(n):\n-    x = 1\n+    x = 2":          second,

		"-def b(n):\n+B\n@@\n-def a():\n+A": "A\n    x = 1\nB\n    x = 1\n",
		"@@\n+end":                          two + "end\n",

		"@@ def a():\n+    first": "def a():\n    first\n    x = 1\ndef b(n):\n    x = 1\n",

		"-def a():\n-    x = 1\n-def b(n):\n-    x = 1": "",
		"@@ def c\n-    x = 1\n+    x = 2":              "several places",
		"-\tx = 1\n+\tx = 2":                            "several places",
		"@@ def c\n+y":                                  "not found",
		"-def a\n+y":                                    "not found",
	} {
		sections, err := Parse(wrap("*** Update File: f\n" + hunks))
		if err != nil {
			t.Fatalf("%q: %v", hunks, err)
		}
		got, _, err := Apply(two, sections[0].Hunks)
		if err == nil && got != want || err != nil && (want == "" || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gave %q, %v", hunks, got, err)
		}
	}
}

func TestAPatchMayBeWrappedButNotCut(t *testing.T) {
	patch := wrap("*** Add File: a b\n+x\n\n+*** End Patch\n")
	for _, given := range []string{
		patch, "\uFEFF\n" + strings.ReplaceAll(patch, "\n", "\r\n") + "\r\n", "```\n" + patch + "\n```",
		"apply_patch <<'EOF'\n" + patch + "\nEOF\n",
	} {
		if s, err := Parse(given); err != nil || s[0].Path != "a b" || s[0].Hunks[0].New != "x\n\n*** End Patch\n" {
			t.Errorf("%q gave %+v, %v", given, s, err)
		}
	}
	for _, given := range []string{
		"", Begin, wrap(""), patch[:len(patch)-len(end)], wrap("*** Update File: a"), "--- a\n+++ b",
	} {
		if _, err := Parse(given); err == nil {
			t.Errorf("%q was taken", given)
		}
	}
}

func TestOnlyACommandThatIsJustAPatchIsTakenForOne(t *testing.T) {
	patch := wrap("*** Delete File: a")
	for command, want := range map[string]string{
		"apply_patch <<'EOF'\n%\nEOF\n":                      "in ",
		"cd 'a b' && applypatch <<P\n%\nP":                   "in a b",
		"cat <<\"EOF\" | apply_patch\n%\nEOF":                "in ",
		"apply_patch <<EOF\n%\nEOF\nrm x":                    "mixed",
		"make; apply_patch <<EOF\n%\nEOF":                    "mixed",
		"cd $(x) && apply_patch <<EOF\n%\nEOF":               "mixed",
		"cat > doc <<EOF\napply_patch <<P\n%\nP\nEOF":        "",
		"grep -r apply_patch . | grep '*** Begin Patch'; ls": "",
	} {
		found, dir, err := InCommand(strings.ReplaceAll(command, "%", patch))
		got := ""
		if err != nil {
			got = "mixed"
		} else if found == patch {
			got = "in " + dir
		}
		if got != want {
			t.Errorf("%q gave %q, %q, %v", command, found, dir, err)
		}
	}
}

func FuzzPatch(f *testing.F) {
	f.Add("*** Update File: a\n*** Move to: b\n@@ a\n-\tb “c”\n+\t\tb d\n \n*** End of File", "a\r\n    b \"c\"\r\n")
	f.Add("*** Add File: a\n+x\n*** Delete File: b", "")
	f.Fuzz(func(t *testing.T, lines, body string) {
		_, _, _ = InCommand(lines)
		sections, _ := Parse(wrap(lines))
		for _, s := range sections {
			after, _, err := Apply(body, s.Hunks)
			want := strings.Count(body, "\n")
			for _, h := range s.Hunks {
				want += strings.Count(h.New, "\n") - strings.Count(h.Old, "\n")
			}
			// A hunk may lose an empty last line.
			if got := strings.Count(after, "\n"); s.Path == "" ||
				err == nil && strings.HasSuffix(body, "\n") && (got < want || got > want+len(s.Hunks)) {
				t.Errorf("%q has %d lines, want %d", after, got, want)
			}
		}
	})
}
