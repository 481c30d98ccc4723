package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/holdfast-runtime/holdfast/thread"
)

// exactMark ends a rule that matches no further arguments.
const exactMark = " $"

// commandRule is a rule with a command.
type commandRule struct {
	thread.Rule
	assigns []string
	words   []string
	exact   bool
}

func compileCommand(rule thread.Rule) (commandRule, error) {
	text, exact := strings.CutSuffix(strings.TrimSpace(rule.Command), exactMark)
	call, err := parseSimpleCommand(text)
	if err != nil {
		return commandRule{}, err
	}
	compiled := commandRule{Rule: rule, exact: exact}
	kind := literal
	for _, assign := range call.Assigns {
		w := readAssign(assign)
		compiled.assigns, kind = append(compiled.assigns, w.text), max(kind, w.kind)
	}
	for _, arg := range call.Args {
		w := readWord(arg)
		compiled.words, kind = append(compiled.words, w.text), max(kind, w.kind)
	}
	switch {
	case kind != literal:
		return commandRule{}, errors.New("has a wildcard or an expansion: give plain leading words, and any arguments may follow")
	case len(compiled.assigns) > 0 && rule.Effect != thread.EffectAllow:
		return commandRule{}, errors.New("sets a variable, which only an allow rule can cover")
	}
	return compiled, nil
}

func parseSimpleCommand(text string) (*syntax.CallExpr, error) {
	// A backslash keeps "export" and its like from being read as keywords.
	if first, _, _ := strings.Cut(text, " "); isSubcommand(first) {
		text = `\` + text
	}
	file, err := parseShell(text)
	if err != nil {
		return nil, fmt.Errorf("does not parse: %w", err)
	}
	if len(file.Stmts) == 1 {
		stmt := file.Stmts[0]
		if call, ok := stmt.Cmd.(*syntax.CallExpr); ok && len(stmt.Redirs) == 0 && !stmt.Background && !stmt.Negated {
			return call, nil
		}
	}
	return nil, errors.New("is not one program and its leading arguments: give each part of a chain its own rule, without redirections")
}

// allowedBy reports whether a rule allows the part itself, or a wrapper around
// it in words that reach as far as the part's program.
func (p *part) allowedBy(rule commandRule) bool {
	if rule.Effect != thread.EffectAllow {
		return false
	}
	return rule.begins(p) || p.outer != nil && len(p.words) > 0 && p.words[0].index < len(rule.words) && rule.begins(p.outer)
}

// begins is the strict match, for allowing: the part starts with the rule's
// very words and sets no variable that the rule does not.
func (r commandRule) begins(p *part) bool {
	if len(p.words) < len(r.words) || (r.exact || len(r.words) == 0) && len(p.words) > len(r.words) {
		return false
	}
	for _, assign := range p.assigns {
		if assign.kind != literal || !slices.Contains(r.assigns, assign.text) {
			return false
		}
	}
	for i, want := range r.words {
		got := p.words[i].text
		if i == 0 && got != want {
			got, _ = standardName(got)
		}
		if got != want || p.words[i].kind != literal {
			return false
		}
	}
	return true
}

// catches is the loose match, for denying and asking: the program may lie
// anywhere, options may come in any order, and others may stand between.
func (r commandRule) catches(p *part, equal wordTest) bool {
	if len(p.words) == 0 || programName(p.words[0].text) != programName(r.words[0]) {
		return false
	}
	args := p.words[1:]
	if r.exact && len(args) >= len(r.words) && joinWords(args).kind == literal {
		return false
	}
	var operands []string
	for _, want := range r.words[1:] {
		if !isOption(want) {
			operands = append(operands, want)
		} else if !hasOption(args, want, equal) {
			return false
		}
	}
	return hasOperands(args, operands, equal)
}

// hasOption finds a long option with or without a value, and the letters of a
// short one however they are grouped.
func hasOption(args []word, want string, equal wordTest) bool {
	long := strings.HasPrefix(want, "--")
	missing := want[1:]
	for _, arg := range args {
		if equal(arg, want) || strings.HasPrefix(arg.text, want+"=") {
			return true
		}
		if !long && isOption(arg.text) && arg.text[1] != '-' {
			missing = strings.Map(func(letter rune) rune {
				if strings.ContainsRune(arg.text[1:], letter) {
					return -1
				}
				return letter
			}, missing)
		}
	}
	return missing == ""
}

// hasOperands finds the wanted operands in order. Only options and what may be
// their values can come before a subcommand: "git stash push" is no "git push".
func hasOperands(args []word, wanted []string, equal wordTest) bool {
	leading := len(wanted) > 0 && isSubcommand(wanted[0])
	afterOption := false
	for _, arg := range args {
		option := isOption(arg.text) || strings.HasPrefix(arg.text, "+")
		switch {
		case len(wanted) == 0:
			return true
		case equal(arg, wanted[0]):
			if arg.kind == unknown {
				return true // It may split into all the rest.
			}
			wanted, leading = wanted[1:], false
		case leading && !option && !afterOption:
			return false
		}
		afterOption = option && !strings.Contains(arg.text, "=")
	}
	return len(wanted) == 0
}
