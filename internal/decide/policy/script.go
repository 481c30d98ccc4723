package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
)

// Bounds on the work for one command. Past any of them it is unresolved.
const (
	maxCommandBytes = 32 << 10
	// maxParsedBytes includes the scripts that are parsed again, as for sh -c.
	maxParsedBytes = 2 * maxCommandBytes
	maxWords       = 4096
	maxDepth       = 12
	// maxNamedBytes is for all the paths that it names, once made absolute.
	maxNamedBytes = 256 << 10
)

// script is all that can be told about a shell command without running it.
type script struct {
	parts []*part
	// outputs are the targets of the redirections that write a file.
	outputs []word
	// files are the paths that the command seems to use.
	files []namedFile
	// unresolved says why the command may run a program that is not in parts.
	unresolved string
	// unvouched names a construct with effects that no allow rule can describe.
	unvouched string
	workspace string
	// start is the directory that it begins in, or that its leading cd goes to.
	start string
	// moves counts its other changes of directory; dir is the best guess.
	moves int
	dir   string
	// tangled says that a part may get its input from anywhere in the command.
	tangled bool
	// detaches says that it starts something in the background.
	detaches bool

	parsedBytes, namedBytes, words int
}

// part is one simple command. A wrapper and what it runs are a part each.
type part struct {
	assigns []word
	words   []word
	// input is the here-document on its standard input, if it has one.
	input *word
	// fed says that its standard input is a pipe, a file or a here-document.
	fed bool
	// outer is the outermost wrapper around it, if any.
	outer *part
	depth int
	// transparent marks a wrapper that adds nothing to what it runs.
	transparent bool
}

func (p *part) String() string { return joinWords(slices.Concat(p.assigns, p.words)).text }

// nested returns the start of a part that p runs.
func (p *part) nested() part {
	return part{assigns: slices.Clip(p.assigns), fed: p.fed, outer: cmp.Or(p.outer, p), depth: p.depth + 1}
}

func parseScript(action Action, workspace string) *script {
	start := cmp.Or(action.Dir, workspace)
	s := &script{workspace: workspace, start: start, dir: start}
	s.parse(word{text: action.Command}, part{fed: action.Input != ""})
	return s
}

func parseShell(text string) (*syntax.File, error) {
	return syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(text), "")
}

// parse adds the parts of a script, each starting as a copy of base.
func (s *script) parse(source word, base part) {
	s.parsedBytes += len(source.text)
	if len(source.text) > maxCommandBytes || s.parsedBytes > maxParsedBytes {
		s.cannotResolve("it is longer than %d KiB", maxCommandBytes>>10)
		return
	}
	if source.kind != literal {
		s.cannotResolve("it runs a script that is put together at run time")
	}
	// The parser takes these for white space or skips them, and bash does not.
	if strings.ContainsAny(source.text, "\r\x00") {
		s.cannotResolve("it contains a carriage return or NUL")
	}
	file, err := parseShell(source.text)
	if err != nil {
		s.cannotResolve("it does not parse (%.120s)", err)
		return
	}
	if dir, _ := leadingCd(file); dir != "" && base.outer == nil {
		s.start = join(s.start, dir)
		s.moves-- // It is counted with the others.
	}
	// The statements that start before fedUntil share the input of one that has some.
	piped, fedUntil := map[*syntax.Stmt]bool{}, uint(0)
	syntax.Walk(file, func(node syntax.Node) bool {
		if stmt, ok := node.(*syntax.Stmt); ok {
			if stmt.Cmd != nil && (piped[stmt] || slices.ContainsFunc(stmt.Redirs, isInput)) {
				fedUntil = max(fedUntil, stmt.Cmd.End().Offset())
			}
			p := base
			p.fed = base.fed || stmt.Pos().Offset() < fedUntil
			s.statement(stmt, p, source.index)
		} else if pipe, ok := node.(*syntax.BinaryCmd); ok && (pipe.Op == syntax.Pipe || pipe.Op == syntax.PipeAll) {
			piped[pipe.Y] = true
		}
		s.inspect(node)
		return s.words <= maxWords
	})
}

func (s *script) statement(stmt *syntax.Stmt, p part, index int) {
	s.detaches = s.detaches || stmt.Background
	for _, redirect := range stmt.Redirs {
		s.redirect(redirect, &p)
	}
	switch command := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		p.assigns = append(p.assigns, lists.Map(command.Assigns, readAssign)...)
		p.words = lists.Map(command.Args, readWord)
		// An exec hands its input to whatever follows it.
		s.tangled = s.tangled || slices.ContainsFunc(stmt.Redirs, isInput) && hasWord(p.words, "exec")
	case *syntax.DeclClause:
		p.words = append([]word{{text: command.Variant.Value}}, lists.Map(command.Args, readAssign)...)
	default:
		return
	}
	for i := range p.words {
		p.words[i].index = i
		if p.outer != nil {
			p.words[i].index = index
		}
	}
	s.add(&p)
}

// add records a part and whatever it runs in turn.
func (s *script) add(p *part) {
	if !s.spend(len(p.assigns) + len(p.words)) {
		return
	}
	if p.depth > maxDepth {
		s.cannotResolve("its wrappers are nested too deeply")
		return
	}
	s.parts = append(s.parts, p)
	if len(p.words) == 0 {
		return
	}
	if p.words[0].kind != literal {
		s.cannotResolve("a program's name is only known at run time")
	}
	count := len(s.parts)
	harmless := s.unwrap(p)
	wraps := len(s.parts) > count
	_, standard := standardName(p.words[0].text)
	p.transparent = harmless && wraps && standard
	if !wraps || !harmless {
		s.noteArguments(p)
	}
}

func (s *script) spend(words int) bool {
	if s.words += words; s.words > maxWords {
		s.cannotResolve("it has more than %d words", maxWords)
	}
	return s.words <= maxWords
}

func (s *script) redirect(redirect *syntax.Redirect, p *part) {
	if !s.spend(1) {
		return
	}
	s.doubt(redirect.N != nil && !isNumber(redirect.N.Value), "a redirection that sets a variable")
	toStdin := redirect.N == nil || redirect.N.Value == "0"
	target := readWord(redirect.Word)
	switch redirect.Op {
	case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc:
		if toStdin {
			input := readHereText(redirect)
			p.input = &input
		}
	case syntax.RdrIn, syntax.DplIn:
		if toStdin {
			p.input = nil
		}
		s.doubt(target.kind == unknown || containsAny(target.text, "/dev/tcp/", "/dev/udp/"),
			"a redirection that may open a connection")
		s.noteFile(namedFile{path: target.text, sure: target.kind != unknown})
	default:
		if redirect.Op == syntax.RdrInOut || redirect.N != nil && toStdin {
			p.input = nil
		}
		if !writesNoFile(redirect.Op, target) {
			s.outputs = append(s.outputs, target)
			s.noteFile(namedFile{path: target.text, sure: target.kind != unknown, written: true})
		}
	}
}

func writesNoFile(op syntax.RedirOperator, target word) bool {
	if op == syntax.DplOut && (target.text == "-" || isNumber(strings.TrimSuffix(target.text, "-"))) {
		return true
	}
	return target.is("/dev/null") || target.is("/dev/stdout") || target.is("/dev/stderr")
}

// inspect notes the syntax that feeds parts elsewhere, assigns variables or evaluates their values.
// Bash runs the substitutions in a value that it evaluates as arithmetic.
func (s *script) inspect(node syntax.Node) {
	switch node := node.(type) {
	case *syntax.FuncDecl:
		s.tangled = true
	case *syntax.ProcSubst:
		s.tangled = s.tangled || node.Op == syntax.CmdOut
	case *syntax.ArithmExp:
		s.doubt(!isConstant(node.X), "arithmetic on variables")
	case *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		s.doubt(true, "arithmetic on variables")
	case *syntax.BinaryTest:
		s.doubt(strings.HasPrefix(node.Op.String(), "-"), "a numeric test in [[ ]]")
	case *syntax.UnaryTest:
		s.doubt(node.Op == syntax.TsVarSet || node.Op == syntax.TsRefVar, "a test that evaluates a variable's name")
	case *syntax.ParamExp:
		s.doubt(evaluates(node), "an expansion that assigns or evaluates a variable")
	case *syntax.WordIter:
		// Programs take their settings from upper-case names such as PATH.
		s.doubt(node.Name.Value != strings.ToLower(node.Name.Value), "a loop that sets an upper-case variable")
	case *syntax.CoprocClause:
		s.doubt(true, "a coprocess")
	case *syntax.ExtGlob:
		if strings.ContainsAny(node.Pattern.Value, "$`(") {
			s.cannotResolve("it has an expansion inside an extended glob")
		}
	}
}

func isConstant(expression syntax.ArithmExpr) bool {
	for node := range syntax.Preorder(expression) {
		if w, ok := node.(*syntax.Word); ok && !isNumber(w.Lit()) {
			return false
		}
	}
	return true
}

func evaluates(expansion *syntax.ParamExp) bool {
	if expansion.Excl || expansion.Index != nil || expansion.Slice != nil {
		return true
	}
	return expansion.Exp != nil && slices.Contains(
		[]syntax.ParExpOperator{syntax.AssignUnset, syntax.AssignUnsetOrNull, syntax.OtherParamOps}, expansion.Exp.Op)
}

func (s *script) cannotResolve(format string, args ...any) {
	s.unresolved = cmp.Or(s.unresolved, fmt.Sprintf(format, args...))
}

// doubt notes a construct that no allow rule can vouch for, if it is there.
func (s *script) doubt(there bool, what string) {
	if there {
		s.unvouched = cmp.Or(s.unvouched, what)
	}
}

// place returns the directory in which every part runs, or "" if that, or where
// their input comes from, cannot be told.
func (s *script) place() string {
	if s.moves > 0 || s.tangled {
		return ""
	}
	return s.start
}

// leadingCd splits "cd DIR && ...", in which nothing runs unless it is in DIR. Of
// any other script it returns all the statements.
func leadingCd(file *syntax.File) (dir string, rest []*syntax.Stmt) {
	if len(file.Stmts) != 1 {
		return "", file.Stmts
	}
	first := file.Stmts[0]
	for {
		and, ok := first.Cmd.(*syntax.BinaryCmd)
		if !ok || and.Op != syntax.AndStmt || first.Background || first.Negated {
			break
		}
		first, rest = and.X, append(rest, and.Y)
	}
	call := bareCall(first)
	if rest == nil || call == nil || len(call.Assigns) > 0 || len(call.Args) != 2 || !readWord(call.Args[0]).is("cd") {
		return "", file.Stmts
	}
	to := readWord(call.Args[1])
	if to.kind != literal || to.text == "" || floating(to.text) || strings.HasPrefix(to.text, "-") {
		return "", file.Stmts
	}
	return to.text, rest
}

// bareCall returns a statement's simple command, if it is no more than that.
func bareCall(stmt *syntax.Stmt) *syntax.CallExpr {
	if call, ok := stmt.Cmd.(*syntax.CallExpr); ok && len(stmt.Redirs) == 0 && !stmt.Background && !stmt.Negated {
		return call
	}
	return nil
}

func isInput(redirect *syntax.Redirect) bool {
	return strings.HasPrefix(redirect.Op.String(), "<") && !readWord(redirect.Word).is("/dev/null") ||
		redirect.N != nil && redirect.N.Value == "0"
}
