// Who is logged in, and how their browser is notified.

declare namespace Api {
  type Right = 'read' | 'prompt' | 'fork' | 'answer' | 'create' | 'approve' | 'keep_keys' | 'change' | 'administer';

  interface Identity {
    role: 'operator' | 'user' | 'approver' | 'viewer';
    rights: Right[];
    owner?: string;
    name?: string;
    thread_id?: string;
    token_id?: string;
    login_id?: string;
    expires_at?: string;
  }

  interface Login {
    token?: { id: string; role: string; owner?: string; name?: string };
  }
}
