package thread

// Checkout is the worktree that a thread was given. Its forks share it.
type Checkout struct {
	// Path is the top of the worktree. The thread's workspace is that, or lies below it.
	Path string `json:"path"`
	// Source is the workspace that the thread was asked for, in the user's checkout.
	Source string `json:"source"`
	// Branch is the worktree's own. The source's repository has one of that name, which follows it.
	Branch string `json:"branch"`
	// Base is the commit that it started from.
	Base string `json:"base"`
	// LeftOut counts the source's uncommitted changes at that time, none of which the worktree has.
	LeftOut int `json:"left_out,omitempty"`
}

// Work is what a thread's worktree holds.
type Work struct {
	Checkout
	// State changes with the worktree's files, commits, branches and stash. See [WorkExpect].
	State string `json:"state"`
	// Unmerged says what removing the worktree would lose. It is empty if that is nothing.
	Unmerged []string `json:"unmerged"`
	// Uncommitted says that the files differ from the last commit.
	Uncommitted bool `json:"uncommitted"`
	// Commits are the latest 100 that a merge would bring, newest first.
	Commits []Commit `json:"commits"`
	// Files are the first 10,000 that a merge would bring, committed or not.
	Files []WorkFile `json:"files"`
	// Patch has their changes, if it was asked for. PatchCut says that it ends early, at 8 MiB.
	Patch    string `json:"patch,omitempty"`
	PatchCut bool   `json:"patch_cut,omitempty"`
}

// Commit is one commit of git's.
type Commit struct {
	// ID is its hash.
	ID string `json:"id"`
	// Subject is the first line of its message.
	Subject string `json:"subject"`
}

// WorkFile is a file that a worktree has changed.
type WorkFile struct {
	// Path is relative to the top of the repository.
	Path string `json:"path"`
	// Status is "added", "modified" or "deleted".
	Status string `json:"status"`
}

// Merge asks for a worktree's work to be brought into the user's checkout.
type Merge struct {
	// Message is that of the commit for the uncommitted work. By default it is the thread's title.
	Message string `json:"message,omitempty"`
	// Expect keeps work that the caller has not seen from being merged.
	Expect WorkExpect `json:"expect,omitzero"`
}

// Removal asks for a worktree to be removed.
type Removal struct {
	// Expect keeps work that the caller has not seen from being thrown away.
	Expect WorkExpect `json:"expect,omitzero"`
}

// WorkExpect says what the caller saw of a worktree. If that has changed, the call is refused.
type WorkExpect struct {
	// State is that of the [Work] that it saw.
	State string `json:"state,omitempty"`
}

// Merged is the answer to a [Merge].
type Merged struct {
	// Into is the branch that the user has checked out, or "HEAD".
	Into string `json:"into"`
	// Before and After are its commits. They are the same if there was nothing to merge.
	Before string `json:"before"`
	After  string `json:"after"`
}
