import { explain } from '../lib/format.js';
import { Signal } from '../lib/signal.js';
import { page } from '../net/api.js';
import { feed } from '../net/feed.js';
import { Live } from '../net/live.js';
import { may } from './me.js';
import { endedRequest } from './replica.js';

const PAGE_SIZE = 100;
const MAX_ENDINGS = 1000;

/** The oldest requests that need a person. They are undefined until the first answer. */
export const inbox = new Signal(
  /** @type {{requests?: Api.Request[], more: boolean, error?: string, stale?: boolean}} */ ({ more: false }),
);

/** How many requests are in the inbox, as a label. */
export function waitingCount() {
  const n = inbox.value.requests?.length ?? 0;
  return n === 0 ? '' : `${n}${inbox.value.more ? '+' : ''}`;
}

/** The right that answers each kind of request. A client's tool call needs a program. @type {[string, Api.Right][]} */
const ANSWERED_BY = [
  ['approval', 'approve'],
  ['user_input', 'answer'],
  ['limit', 'change'],
];

/** The kinds that this login can answer. One that can answer none watches them all. */
function inboxKinds() {
  const own = ANSWERED_BY.filter(([, right]) => may(right));
  return (own.length > 0 ? own : ANSWERED_BY).map(([kind]) => kind);
}

/** Reports whether a request belongs in this login's inbox. @param {{kind: string}} request */
export const needsPerson = ({ kind }) => inboxKinds().includes(kind);

/** @param {string} id */
export const threadWaits = (id) => inbox.value.requests?.some((r) => r.root_thread_id === id) ?? false;

/** @param {Api.Waiting} wait */
export const isLimit = ({ kind, request_id }) => Boolean(request_id) && (kind === 'budget' || kind === 'provider');

/**
 * The limits that hold a thread's turn or its children.
 * @param {string} id
 */
export const limitsOf = (id) =>
  inbox.value.requests?.filter((r) => r.kind === 'limit' && (r.thread_id === id || r.root_thread_id === id)) ?? [];

/**
 * A limit has no events of its own. One for a quota is gone during each try, which is not its end.
 * @param {Api.Event | null} event
 */
function changesLimits(event) {
  if (!event) return false;
  const known = limitsOf(event.thread_id);
  if (event.event !== 'turn.lifecycle') return known.length > 0;
  const { waiting_for } = event.payload;
  if (waiting_for) return known.length > 0 || waiting_for.some(isLimit);
  return known.some((r) => r.kind === 'limit' && r.cause === 'budget');
}

/** @type {Map<string, Api.Ending>} */
const endings = new Map();

/**
 * Notes how a request ended, if the event says so.
 * @param {Api.Event | null} event
 */
export function noteEnding(event) {
  const id = endedRequest(event);
  if (!id) return;
  if (endings.size >= MAX_ENDINGS) endings.clear();
  endings.set(id, /** @type {Api.Ending} */ (event?.payload));
}

/**
 * Says why a request no longer waits.
 * @param {string} id
 * @param {'allow' | 'deny'} [decision]
 * @param {'allow' | 'deny' | 'answer'} [mine] what this browser sent, and heard nothing of
 */
export function describeEnding(id, decision, mine) {
  const ending = endings.get(id);
  if (ending?.timeout) return 'This timed out before anyone answered.';
  if (ending?.reason === 'withdrawn') return 'The agent went on without an answer.';
  if (ending?.terminal) return 'Its turn ended before anyone answered.';
  const verdict = ending?.decision ?? decision;
  const done = verdict === 'allow' ? 'allowed' : 'denied';
  if (verdict && verdict === mine) return `This was ${done}, as you said earlier. Only the reply was lost.`;
  if (verdict) return `Someone else has already ${done} this.`;
  if (mine) return 'This no longer waits. Your earlier answer may have arrived: the thread shows what the agent got.';
  return ending
    ? 'Someone else has already answered this.'
    : 'Someone else has already answered this, or its turn has ended.';
}

/** The source of `inbox`, from the start of a session. @type {Live<{value: Api.Request[], more: boolean}>} */
export let liveInbox;

/** @param {AbortSignal} until */
export function startInbox(until) {
  feed.listen(until, noteEnding);
  liveInbox = new Live(until, () => page('inbox', { limit: PAGE_SIZE, kind: inboxKinds().join() }), {
    on: (event) => /^(approval|user_input)\./.test(event.event) || changesLimits(event),
    gap: 150,
  });
  liveInbox.watch(until, ({ value, error, stale }) => {
    inbox.set({ requests: value?.value, more: value?.more ?? false, error: error ? explain(error) : undefined, stale });
  });
}
