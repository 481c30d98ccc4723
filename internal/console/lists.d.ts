// What the lists show: threads at a glance, schedules, and who has access.

declare namespace Api {
  interface Summary {
    owner?: string;
    forked_from?: string;
    parent_thread_id?: string;
    created_at: string;
    waiting_for?: Waiting[];
    latest_turn?: TurnSummary;
    match_item_id?: string;
  }

  interface TurnSummary {
    phase: Phase;
    started_at?: string;
    ended_at?: string;
    error?: string;
    schedule_id?: string;
    tree_totals?: TurnTotals;
    step?: string;
    todo?: string;
    todos_done?: number;
    todos_total?: number;
  }

  interface Schedule {
    id: string;
    prompt: string;
    cron?: string;
    every?: string;
    timezone: string;
    thread_id?: string;
    settings?: { workspace?: string; model?: string; agent?: string; owner?: string; permission_posture?: string };
    budget?: Budget;
    paused: boolean;
    next_at?: string;
    latest_thread_id?: string;
    latest_turn_id?: string;
    started_count: number;
    skipped_count: number;
    ticks: Tick[] | null;
  }
  interface Tick {
    at: string;
    due_at?: string;
    outcome: 'started' | 'skipped';
    count: number;
    thread_id?: string;
    turn_id?: string;
    reason?: string;
  }

  interface Owner {
    id: string;
    threads: number;
    last_active_at: string;
    erasing?: boolean;
  }
  interface Standing {
    profile: string;
    limits: {
      max_cost_usd?: number;
      max_tokens?: number;
      period: string;
      max_running_turns: number;
      max_waiting_turns: number;
      max_requests_per_minute: number;
    };
    spent_usd: number;
    spent_tokens: number;
    resets_at: string;
    reached?: string;
    running_turns: number;
    waiting_turns: number;
  }
  interface OwnerKey {
    provider: string;
    set_at: string;
    readable: boolean;
  }

  interface Token {
    id: string;
    role: 'user' | 'approver' | 'viewer';
    owner?: string;
    profile?: string;
    thread_id?: string;
    name?: string;
    login_id?: string;
    created_at: string;
    expires_at: string;
  }

  interface AuditEntry {
    id: string;
    at: string;
    actor: { role: string; owner?: string; name?: string; login_id?: string };
    action: string;
    cause?: string;
    owner?: string;
    thread_id?: string;
    tool?: string;
    edited?: boolean;
    changed?: string[];
    detail?: { description?: string; message?: string; provider?: string; token?: Token };
    erased?: boolean;
  }
}
