// What a thread has done and left: its changes, worktree, jobs, to-do list and files.
declare namespace Api {
  interface Checkout {
    path: string;
    source: string;
    branch: string;
    left_out?: number;
  }
  interface Thread {
    checkout?: Checkout;
  }
  interface FileDiff {
    path: string;
    status: 'added' | 'modified' | 'deleted';
    diff?: string;
    note?: string;
  }
  interface ChangingTurn {
    id: string;
    input_summary: string;
  }
  interface Diff {
    files: FileDiff[];
    unrecorded?: { path: string; reason: string }[];
    turns?: ChangingTurn[];
  }
  interface Work extends Checkout {
    state: string;
    unmerged: string[];
    uncommitted: boolean;
    commits: { id: string; subject: string }[];
    files: FileDiff[];
    patch?: string;
    patch_cut?: boolean;
  }
  interface Merged {
    into: string;
    before: string;
    after: string;
  }
  interface Job {
    id: string;
    command: string;
    status: 'running' | 'exited' | 'stopped' | 'lost';
    exit_code: number | null;
    started_at: string;
    ended_at?: string;
  }
  interface JobOutput extends Job {
    output: string;
    size?: number;
  }
  interface Todo {
    text: string;
    status: 'pending' | 'in_progress' | 'completed';
  }
  interface File {
    id: string;
    name: string;
    media_type: string;
    size: number;
  }
  /** The part of an item's metadata that tells of these. */
  interface Carried {
    files?: File[];
    image_count?: number;
    result_images?: number;
    tool_use_id?: string;
    todos?: Todo[];
  }
  interface Directory {
    entries: { path: string; is_dir?: boolean; size: number; modified_at: string }[] | null;
    truncated?: boolean;
  }
}
