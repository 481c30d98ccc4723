package worktree

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxFiles      = 10_000
	maxPatchBytes = 8 << 20
)

//go:embed state.sh
var stateScript string

// state is what a worktree says of itself.
type state struct {
	// head is its last commit, and tip that or a child of it with the files as they are.
	head, tip string
	// tree has those files.
	tree string
	// refs have the commits of its stash and its other branches, by name, and nested the repositories in it.
	refs   [][2]string
	nested []string
}

// look asks a worktree for its state. With a message, its changes are committed first.
func (k *Keeper) look(ctx context.Context, top, message string, use func(*view, state) error) error {
	t, err := k.open(ctx, top)
	if err != nil {
		return err
	}
	output, err := k.Confined(ctx, top, fmt.Sprintf("message='%s' copied=.git/%s nobody='%s'\n%s",
		strings.ReplaceAll(message, "'", `'\''`), copiedRefs, strings.Join(git.Nobody, " "), stateScript))
	if err != nil {
		return err
	}
	s := parseState(output)
	if s.tip == "" {
		return fmt.Errorf("git fails in %s: %s", top, text.Clip(strings.TrimSpace(output), 2000))
	}
	return t.view(func(v *view) error {
		if err := v.publish(ctx, s.head); err != nil && !errors.Is(err, errBranchInUse) {
			return err
		}
		return use(v, s)
	})
}

// parseState passes over git's warnings, and lets nothing but an object's id become an argument.
func parseState(output string) (s state) {
	isID := objectID().MatchString
	for line := range strings.Lines(output) {
		kind, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		switch first, second, _ := strings.Cut(rest, " "); {
		case kind == "nested:":
			s.nested = append(s.nested, rest)
		case kind == "ref:" && isID(first):
			s.refs = append(s.refs, [2]string{second, first})
		case kind == "tree:" && isID(first):
			s.tree = first
		case kind == "state:" && isID(first) && isID(second):
			s.head, s.tip = first, second
		}
	}
	return s
}

// reached reports whether a commit is in the history of these others, or of a ref that is not a worktree's.
func (v *view) reached(ctx context.Context, commit string, others ...string) (bool, error) {
	beyond, err := v.Text(ctx, "", append([]string{"rev-list", "-1", commit, "--not", v.Base,
		"--exclude=" + branchPrefix + "*", "--branches", "--remotes", "--tags"}, others...)...)
	return beyond == "" && err == nil, err
}

// unmerged names what only the worktree has. Work that was squashed or picked into the user's checkout is merged too.
func (v *view) unmerged(ctx context.Context, s state) ([]string, error) {
	lost := []string{}
	merged, err := v.reached(ctx, s.tip)
	if err == nil && !merged {
		tree, _, _ := v.combine(ctx, "HEAD", s.tip)
		if merged = tree != "" && tree == resolve(ctx, v.Runner, "HEAD^{tree}"); !merged {
			if merged, err = v.reached(ctx, s.head); !merged {
				lost = append(lost, "commits on "+v.Branch)
			}
			if s.tip != s.head {
				lost = append(lost, "uncommitted changes")
			}
		}
	}
	for _, ref := range s.refs {
		reached, refErr := v.reached(ctx, ref[1], s.head)
		if err = cmp.Or(err, refErr); !reached {
			lost = append(lost, "commits on "+strings.TrimPrefix(ref[0], "refs/heads/"))
		}
	}
	for _, path := range s.nested {
		lost = append(lost, "the repository in "+path)
	}
	return lost, err
}

// Work describes what a worktree holds, and changes none of its files or commits.
func (k *Keeper) Work(ctx context.Context, of thread.Checkout, patch bool) (thread.Work, error) {
	work := thread.Work{Checkout: of, Commits: []thread.Commit{}}
	err := k.look(ctx, of.Path, "", func(v *view, s state) (err error) {
		from, _ := v.Text(ctx, "", "merge-base", "HEAD", s.tip) // The user's branch may be new, or unrelated.
		from, work.Uncommitted = cmp.Or(from, v.Base), s.tip != s.head
		work.State = s.digest()
		log, logErr := v.Text(ctx, "", "log", "-100", "--format=%H %s", s.head, "^"+from, "--")
		for line := range strings.Lines(log) {
			id, subject, _ := strings.Cut(line, " ")
			work.Commits = append(work.Commits, thread.Commit{ID: id, Subject: text.Summary(subject, 200)})
		}
		if work.Files, err = v.changes(ctx, from, s.tip); err == nil && patch {
			out := git.Head{Limit: maxPatchBytes}
			err = v.Pipe(ctx, nil, &out, "diff-tree", "--patch", "--binary", "--find-renames", from, s.tip, "--")
			work.Patch, work.PatchCut = out.String(), out.Cut
		}
		if work.Files = work.Files[:min(len(work.Files), maxFiles)]; err == nil {
			work.Unmerged, err = v.unmerged(ctx, s)
		}
		return cmp.Or(logErr, err)
	})
	return work, explained(ctx, thread.CodeConflict, "the worktree cannot be read", err)
}

func (v *view) changes(ctx context.Context, from, to string) ([]thread.WorkFile, error) {
	out, err := v.Text(ctx, "", "diff-tree", "-r", "-z", "--name-status", "--no-renames", from, to, "--")
	statuses, files := map[string]string{"A": "added", "D": "deleted"}, []thread.WorkFile{}
	for fields := strings.Split(out, "\x00"); len(fields) >= 2; fields = fields[2:] {
		files = append(files, thread.WorkFile{Path: fields[1], Status: cmp.Or(statuses[fields[0]], "modified")})
	}
	return files, err
}
