// The API's records, as far as the console reads them. /openapi.json has the rest.
declare namespace Api {
  type Status = 'queued' | 'in_progress' | 'completed' | 'failed' | 'interrupted' | 'canceled';
  type Phase = 'queued' | 'running' | 'waiting' | 'stopping' | 'settled';

  interface Rule {
    effect: 'allow' | 'ask' | 'deny';
    command?: string;
    path?: string;
    host?: string;
    tool?: string;
  }
  interface Needs {
    env?: string[];
    paths?: string[];
    hosts?: string[];
  }
  interface Thread {
    id: string;
    title?: string;
    model: string;
    agent?: string;
    workspace: string;
    mode: string;
    permission_posture: string;
    rules?: Rule[];
    granted?: Needs;
    archived: boolean;
    updated_at: string;
    latest_turn_id?: string;
    parent_thread_id?: string;
    root_thread_id?: string;
    forked_from?: string;
    context_tokens?: number;
    context_window?: number;
  }

  interface Summary {
    id: string;
    title: string;
    preview: string;
    match?: string;
    agent?: string;
    model: string;
    workspace: string;
    archived: boolean;
    updated_at: string;
    latest_turn_id?: string;
    latest_turn_status?: Status;
  }

  interface TurnTotals {
    input_tokens: number;
    output_tokens: number;
    cached_tokens?: number;
    cache_write_tokens?: number;
    cost_usd: number;
    cost_complete: boolean;
    unpriced_reasons?: string[];
    model_calls: number;
    unknown_usage_calls?: number;
  }

  type Totals = Required<TurnTotals>;

  interface Usage {
    totals: Totals;
    buckets: (Totals & { key: string })[];
  }

  interface Budget {
    max_cost_usd?: number;
    max_tokens?: number;
    max_model_calls?: number;
    max_seconds?: number;
  }

  interface Waiting {
    kind: string;
    until?: string;
    detail: string;
    request_id?: string;
  }

  interface Turn {
    id: string;
    thread_id: string;
    status: Status;
    phase: Phase;
    input_summary: string;
    item_ids: string[];
    steer_count: number;
    waiting_for?: Waiting[];
    started_at?: string;
    duration_ms?: number;
    error?: string;
    effective_model?: string;
    tree_totals?: TurnTotals;
    context_tokens?: number;
    context_window?: number;
  }

  interface Item {
    id: string;
    turn_id: string;
    status: Status;
    summary: string;
    detail: string;
    kind:
      | 'user_message'
      | 'agent_message'
      | 'agent_reasoning'
      | 'tool_call'
      | 'file_change'
      | 'command_execution'
      | 'context_compaction'
      | 'status'
      | 'error';
    metadata?: {
      tool_name?: string;
      input?: unknown;
      edited_input?: unknown;
      todos?: Todo[];
      check?: boolean;
      move?: { from: Partial<Turn>; to: Partial<Turn> };
      agent_id?: string;
      diff?: string;
      exit_code?: number;
      is_error?: boolean;
      superseded?: boolean;
      error?: string;
      image_count?: number;
      messages_before?: number;
      messages_after?: number;
    };
  }

  interface Asking {
    id: string;
    thread_id: string;
    root_thread_id: string;
    created_at: string;
    deadline?: string;
  }
  interface Approval extends Asking {
    kind: 'approval';
    tool_name: string;
    description: string;
    intent_summary: string;
    input?: unknown;
    diff?: string;
    needs?: Needs;
    rules?: Rule[];
    edits?: boolean;
  }
  interface Question {
    id: string;
    header: string;
    question: string;
    allow_free_text: boolean;
    multi_select: boolean;
    options: { label: string; description: string }[] | null;
  }
  interface Form extends Asking {
    kind: 'user_input';
    request: { questions: Question[] };
  }
  interface ClientCall extends Asking {
    kind: 'tool_call';
    namespace?: string;
    tool: string;
    arguments: unknown;
  }
  interface Limit extends Asking {
    kind: 'limit';
    turn_id: string;
    cause: 'budget' | 'provider';
    detail: string;
    raise?: Budget;
  }
  type Request = Approval | Form | ClientCall | Limit;

  interface Snapshot {
    thread: Thread;
    turns: Turn[];
    items: Item[];
    latest_seq: number;
    children: { thread_id: string; status: Status }[];
    pending_approvals: Approval[];
    pending_user_inputs: Form[];
    pending_dynamic_tool_calls: ClientCall[];
  }

  interface Forked {
    thread: Thread;
    original_user_text?: string;
    files?: { path: string; outcome: string; reason?: string }[];
    copies?: string;
  }

  interface Ending {
    id?: string;
    approval_id?: string;
    decision?: 'allow' | 'deny';
    remember?: boolean;
    timeout?: boolean;
    terminal?: boolean;
    reason?: string;
  }

  type Event = {
    seq: number;
    previous_seq: number;
    timestamp: string;
    thread_id: string;
    turn_id: string;
    item_id: string;
  } & (
    | { event: 'thread.started' | 'thread.updated'; payload: { thread: Thread } }
    | { event: 'thread.deleted' | 'agent.spawned' | 'agent.progress' | 'agent.completed'; payload: unknown }
    | { event: 'turn.queued' | 'turn.started' | 'turn.resumed' | 'turn.completed'; payload: { turn: Turn } }
    | { event: 'turn.steered'; payload: unknown }
    | { event: 'turn.lifecycle'; payload: { status: Status; phase: Phase; waiting_for?: Waiting[] } }
    | {
        event: 'item.started' | 'item.completed' | 'item.failed' | 'item.interrupted' | 'item.canceled';
        payload: { item: Item };
      }
    | { event: 'item.delta'; payload: { delta: string } }
    | { event: 'approval.required' | 'user_input.required' | 'tool_call.requested'; payload: Request }
    | {
        event:
          | 'approval.decided'
          | 'user_input.answered'
          | 'user_input.canceled'
          | 'tool_call.resolved'
          | 'tool_call.timeout'
          | 'tool_call.canceled';
        payload: Ending;
      }
  );

  interface Provider {
    id: string;
    provider_id?: string;
    default_model: string;
    available: boolean;
    key_env: string;
    models: { id: string }[];
  }
  interface Providers {
    default: string;
    providers: Provider[];
    agents: { name: string; available: boolean }[];
  }
  interface Login {
    id: string;
    user_agent: string;
    created_at: string;
    used_at: string;
  }
}
