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

  type PushEvent = 'needs_you' | 'completed' | 'failed';

  interface PushChoice {
    events: PushEvent[];
    details: boolean;
  }

  interface PushSubscription extends PushChoice {
    login_id: string;
  }

  interface PushTrial {
    accepted: boolean;
    problem?: string;
  }
}

interface Window {
  trustedTypes?: {
    createPolicy(name: string, rules: { createScriptURL(): string }): { createScriptURL(input: string): string };
  };
}

// What sw.js uses of a worker's scope. TypeScript's own library for that cannot be loaded beside the page's.
declare namespace Background {
  interface Message {
    id: string;
    tag: string;
    title: string;
    body: string;
    open: string;
    at: number;
  }

  interface Events {
    install: object;
    push: { data: { json(): Message } };
    notificationclick: { notification: Notification };
    fetch: { request: Request; respondWith(answer: Promise<Response>): void };
  }

  interface Client {
    url: string;
    focused: boolean;
    focus(): Promise<unknown>;
    postMessage(message: { open: string }): void;
  }

  interface Scope {
    registration: ServiceWorkerRegistration;
    clients: { matchAll(options: object): Promise<Client[]>; openWindow(url: string): Promise<unknown> };
    skipWaiting(): Promise<void>;
    addEventListener<Name extends keyof Events>(
      name: Name,
      listener: (event: Events[Name] & { waitUntil(work: Promise<unknown>): void }) => void,
    ): void;
  }
}
