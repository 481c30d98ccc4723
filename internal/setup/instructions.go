package setup

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// MaxInstructionBytes is the most that a model is given of instruction files at one time.
	MaxInstructionBytes = 64 << 10
	maxImportDepth      = 4
	maxInstructionFiles = 512
)

// Instruction is an instruction file.
type Instruction struct {
	// Name is the file as the model would write it.
	Name, File, Text string
	// CutAt is the first line that [Fit] has left out or shortened, if it has.
	CutAt int
	// line is where in the file the text begins.
	line int
}

// rule is an instruction file that holds only for some paths.
type rule struct {
	dir      string
	patterns []string
	files    []Instruction
}

// instructionsIn reads a directory's files. Top says that it is the workspace, or lies above that.
func (s *Setup) instructionsIn(path string, top bool) (found []Instruction) {
	s.visited[path] = true
	dir := spot{path: path, own: top && path == s.real(s.place.Own.Home)}
	claude := s.child(dir, ".claude")
	var first spot
	for _, file := range []spot{s.child(dir, "AGENTS.override.md"), s.child(dir, "AGENTS.md")} {
		found = append(found, s.unlessShadowed(file, &first, 0)...)
	}
	for _, file := range []spot{s.child(dir, "CLAUDE.md"), s.child(claude, "CLAUDE.md")} {
		found = append(found, s.unlessShadowed(file, new(first), maxImportDepth)...)
	}
	s.walk(s.child(claude, "rules"), thread.SetupInstructions, func(file spot, _ string) {
		found = append(found, s.readRule(path, file)...)
	})
	return append(found, s.instruction(s.child(dir, "CLAUDE.local.md"), maxImportDepth)...)
}

// unlessShadowed reads a file unless first names one that takes its place.
func (s *Setup) unlessShadowed(file spot, first *spot, imports int) (found []Instruction) {
	switch {
	case file.path == "":
	case first.path == "":
		taken := s.hasTaken(file)
		if found = s.instruction(file, imports); taken || len(found) > 0 {
			*first = file
		}
	case !s.hasTaken(file):
		s.note(s.partAt(thread.SetupInstructions, file), thread.SetupIgnored, 0,
			s.name(first.path)+" takes its place")
	}
	return found
}

func (s *Setup) hasTaken(file spot) bool {
	return s.taken[string(thread.SetupInstructions)+s.real(file.path)]
}

// instruction reads a file, followed by those that it imports, to some depth.
func (s *Setup) instruction(file spot, imports int) []Instruction {
	if file.path == "" {
		return nil
	}
	return s.imported(file, s.partAt(thread.SetupInstructions, file), imports)
}

func (s *Setup) imported(file spot, blame thread.SetupPart, imports int) []Instruction {
	content, resolved, ok := s.take(file, blame)
	if !ok {
		return nil
	}
	return s.withImports(file, resolved, document{body: content, bodyLine: 1}, imports)
}

var importMark = text.Lazy(`(?:^|\s)@((?:\\ |\S)+)`)

func (s *Setup) withImports(file spot, resolved string, doc document, imports int) (found []Instruction) {
	part, content := s.partAt(thread.SetupInstructions, file), strings.TrimSpace(doc.body)
	copied := string(thread.SetupInstructions) + filepath.Dir(file.path) + "\x00" + content
	if content == "" || s.taken[copied] {
		return nil
	}
	s.taken[copied] = true
	s.note(part, thread.SetupLoaded, 0, "")
	blank, _, _ := strings.Cut(doc.body, content)
	line := doc.bodyLine - 1 + lineAfter(blank)
	found = []Instruction{{Name: part.Name, File: file.path, Text: content, line: line}}
	if imports == 0 || !strings.Contains(content, "@") {
		return found
	}
	room, own := maxEntries, file.own && !workspace.Within(s.Project, resolved)
	for number, words := range prose(content, true) {
		for _, match := range importMark().FindAllStringSubmatch(words, room) {
			room--
			part.Line = line + number
			if target := s.importTarget(resolved, match[1], part); target != "" {
				blame := thread.SetupPart{Kind: part.Kind, Name: s.name(target), File: part.File, Line: part.Line}
				found = append(found, s.imported(spot{target, own}, blame, imports-1)...)
			}
		}
	}
	return found
}

// importTarget returns "" for what is no file, as @alice and @types/node are not.
func (s *Setup) importTarget(importer, name string, blame thread.SetupPart) string {
	name, _, _ = strings.Cut(strings.ReplaceAll(name, `\ `, " "), "#")
	name = strings.TrimRight(name, `.,;:!?)*"'`)
	path := filepath.Join(filepath.Dir(importer), strings.ReplaceAll(name, `\`, "/"))
	if rest, ok := strings.CutPrefix(name, "~/"); ok && s.place.Own.Home != "" {
		path = filepath.Join(s.place.Own.Home, rest)
	} else if filepath.IsAbs(name) {
		path = filepath.Clean(name)
	}
	switch {
	case !s.files.Exists(path):
		if strings.EqualFold(filepath.Ext(name), ".md") {
			s.note(blame, thread.SetupSkipped, blame.Line, fmt.Sprintf("the import @%.200s does not exist", name))
		}
	case s.files.Exists(path + "/."): // A directory.
	case s.imports >= maxInstructionFiles:
		s.note(blame, thread.SetupSkipped, blame.Line, fmt.Sprintf("there are over %d imports", maxInstructionFiles))
	default:
		s.imports++
		return path
	}
	return ""
}

// readRule returns a file of .claude/rules, unless that waits for one of its paths to be touched.
func (s *Setup) readRule(dir string, file spot) []Instruction {
	part := s.partAt(thread.SetupInstructions, file)
	doc, resolved, ok := s.open(file, part)
	paths := doc.field("paths")
	patterns, bad := paths.list()
	if i := slices.IndexFunc(patterns, func(p string) bool { return !doublestar.ValidatePattern(p) }); i >= 0 {
		bad = paths.fault("%.80q is no valid pattern", patterns[i])
	}
	if !ok || !s.sound(part, bad) {
		return nil
	}
	at := len(s.Parts)
	files := s.withImports(file, resolved, doc, maxImportDepth)
	if len(patterns) == 0 {
		return files
	}
	if at < len(s.Parts) {
		s.Parts[at].Description = "for " + strings.Join(patterns, ", ")
	}
	s.rules = append(s.rules, rule{dir, patterns, files})
	return nil
}

func (r rule) covers(path string) bool {
	name, below := strings.CutPrefix(path, strings.TrimSuffix(r.dir, "/")+"/")
	return below && slices.ContainsFunc(r.patterns, func(pattern string) bool {
		// As in .gitignore, a bare name matches at any depth, and a directory covers what it holds.
		if pattern = strings.TrimSuffix(pattern, "/"); !strings.Contains(pattern, "/") {
			pattern = "**/" + pattern
		}
		pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
		return doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern+"/**", name)
	})
}

// Below returns the instructions that come to hold once a path is touched, and that it has not returned before.
func (s *Setup) Below(path string) (found []Instruction) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Workspace, path)
	}
	// What a dependency tells its own agents is not for this project's.
	if path = s.real(path); !workspace.Within(s.Project, path) || strings.Contains(s.name(path), "node_modules/") {
		return nil
	}
	for _, dir := range between(s.Project, path) {
		// The files in .claude are those of the directory above it.
		if !s.visited[dir] && filepath.Base(dir) != ".claude" {
			found = append(found, s.instructionsIn(dir, false)...)
		}
	}
	s.rules = slices.DeleteFunc(s.rules, func(r rule) bool {
		covers := r.covers(path)
		if covers {
			found = append(found, r.files...)
		}
		return covers
	})
	return found
}

// Fit shortens the longest files until all fit in so many bytes, so that none crowds out another.
func Fit(files []Instruction, room int) []Instruction {
	files = slices.Clone(files)
	bySize := make([]*Instruction, len(files))
	for i := range files {
		bySize[i] = &files[i]
	}
	slices.SortStableFunc(bySize, func(a, b *Instruction) int { return cmp.Compare(len(a.Text), len(b.Text)) })
	for i, file := range bySize {
		if share := max(room/(len(bySize)-i), len("...")); len(file.Text) > share {
			file.Text = cut(file.Text, share)
			file.CutAt = file.line + strings.Count(file.Text, "\n")
		}
		room -= len(file.Text)
	}
	return files
}

// cut leaves no half of a word, which could be a secret that the redactor then fails to know.
func cut(words string, limit int) string {
	if len(words) <= limit {
		return words
	}
	start := strings.TrimSuffix(text.Cut(words, limit), "...")
	return strings.TrimRightFunc(start, func(r rune) bool { return ' ' < r && r <= '~' }) + "..."
}

// Cut describes what [Fit] has left out of the file.
func (file Instruction) Cut() thread.SetupPart {
	return thread.SetupPart{
		Kind: thread.SetupInstructions, Name: file.Name, Status: thread.SetupCut, File: file.File, Line: file.CutAt,
		Cause: fmt.Sprintf("it is too long, so the model is given only its first %d bytes", len(file.Text)),
	}
}

// Report returns the list of parts, with what a model that has a large window would miss of them.
func (s *Setup) Report() thread.Setup {
	report := s.Setup
	report.Parts = slices.Clone(s.Parts)
	for _, file := range Fit(s.Instructions, MaxInstructionBytes) {
		if file.CutAt > 0 {
			report.Parts = append(report.Parts, file.Cut())
		}
	}
	return report
}
