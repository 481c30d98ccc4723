# Runs in a worktree's sandbox, and prints its state. If $message is set it commits all changes.
# Otherwise they go into a commit that nothing names, by way of a copy of the index.
set -e
git() {
	command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.quotePath=false -c core.safecrlf=false \
		-c gc.auto=0 -c maintenance.auto=false -c commit.gpgSign=false -c advice.addEmbeddedRepo=false "$@"
}
export GIT_DIR="$PWD/.git"
git var GIT_COMMITTER_IDENT >/dev/null 2>&1 || export $nobody
if [ -z "$message" ]; then
	cp -p .git/index "$TMPDIR/index"
	export GIT_INDEX_FILE="$TMPDIR/index"
elif [ -n "$(git ls-files --unmerged)" ] || [ -e .git/rebase-merge ] || [ -e .git/rebase-apply ]; then
	echo "it is in the middle of a merge or a rebase: have the thread finish that first"
	exit
fi
git add --all
head=$(git rev-parse --verify HEAD)
tree=$(git write-tree)
tip=$head
if [ "$tree" != "$(git rev-parse "$head^{tree}")" ] || [ -e .git/MERGE_HEAD ]; then
	if [ -z "$message" ]; then
		tip=$(git commit-tree -p "$head" -m Uncommitted "$tree")
	else
		git commit --quiet --cleanup=whitespace -m "$message"
		head=$(git rev-parse --verify HEAD)
		tip=$head
	fi
fi
# Git sees nothing in the folder of a submodule, even one that was never checked out.
git ls-files --stage | grep '^160000' | cut -f2 | while read -r path; do
	[ -z "$(ls -A -- "$path")" ] || echo "nested: $path"
done | head -n 20
git for-each-ref --format='%(objectname) %(refname)' refs/heads refs/tags refs/stash |
	awk -v copied="$copied" 'BEGIN { while ((getline ref < copied) > 0) known[ref] } !($0 in known) { print "ref:", $0 }' |
	head -n 100
echo "tree: $tree"
echo "state: $head $tip"
