// What is at work, what has ended since this browser last looked, and what today has cost.

import { load, save } from '../lib/saved.js';
import { get } from '../net/api.js';
import { Live } from '../net/live.js';
import { listSummaries } from './summaries.js';

const MAX_ACTIVE = 100;
const MAX_ENDED = 50;
/** A turn's steps are not in the feed. */
const STEP_MS = 4000;
/** What was seen stays listed until one has been away for this long, so Back and a reload lose nothing. */
const AWAY_MS = 10 * 60_000;
const FIRST_LOOK_MS = 24 * 3600_000;

/**
 * The page lists what has ended from `since` on. It has shown what ended before `seen`, and was last in view `at`.
 * The first two go by the daemon's clock.
 */
function lastLook() {
  const since = Date.now() - FIRST_LOOK_MS;
  return load('looked', { since, seen: since, at: 0 });
}

/** Notes that the page is in view, or was until now. @param {boolean} arriving */
function notePresence(arriving) {
  const { since, seen, at } = lastLook();
  save('looked', { since: arriving && Date.now() - at > AWAY_MS ? seen : since, seen, at: Date.now() });
}

/** @param {Api.Summary} thread */
const endOf = (thread) => Date.parse(thread.latest_turn?.ended_at ?? thread.updated_at);

/** @param {Api.Summary[]} ended have been shown @param {{clear?: boolean}} [options] to list them no longer */
export function noteSeen(ended, { clear = false } = {}) {
  const look = lastLook();
  const next = Math.max(look.since, ...ended.map((thread) => endOf(thread) + 1));
  if (clear || next > look.seen) {
    save('looked', { ...look, since: clear ? next : look.since, seen: Math.max(look.seen, next) });
  }
}

/** A failure is listed however many turns have ended after it. @param {number} since */
async function endedSince(since) {
  const query = { ended_since: new Date(since).toISOString(), with_turn: true, limit: MAX_ENDED };
  const latest = await listSummaries(query);
  const failed = latest.more ? await listSummaries({ ...query, latest_turn_status: 'failed' }) : undefined;
  const all = new Map([...latest.value, ...(failed?.value ?? [])].map((thread) => [thread.id, thread]));
  return { threads: [...all.values()], more: latest.more, moreFailed: failed?.more ?? false };
}

/** @param {Api.Summary} thread */
const startOf = (thread) => Date.parse(thread.latest_turn?.started_at ?? thread.updated_at);

/** @param {Api.Summary} thread */
export const hasFailed = (thread) => thread.latest_turn_status === 'failed';

async function loadActivity() {
  const { since } = lastLook();
  const [active, ended, usage] = await Promise.all([
    listSummaries({ latest_turn_status: 'in_progress', with_turn: true, include_archived: true, limit: MAX_ACTIVE }),
    endedSince(since),
    /** @type {Promise<Api.Usage>} */ (
      get('usage', { since: new Date(new Date().setHours(0, 0, 0, 0)).toISOString() })
    ),
  ]);
  // A turn that ends between the answers is in both, and a new row goes below those that are being read.
  const isOver = new Set(ended.threads.map(({ id }) => id));
  return {
    active: active.value.filter(({ id }) => !isOver.has(id)).sort((a, b) => startOf(a) - startOf(b)),
    moreActive: active.more,
    ended: ended.threads.sort((a, b) => Number(hasFailed(b)) - Number(hasFailed(a)) || endOf(b) - endOf(a)),
    moreEnded: ended.more,
    moreFailed: ended.moreFailed,
    since,
    today: usage.totals,
  };
}

/** @typedef {Awaited<ReturnType<typeof loadActivity>>} Activity */

/** @param {AbortSignal} until */
export function watchActivity(until) {
  if (!document.hidden) notePresence(true);
  const live = new Live(until, loadActivity, {
    on: ({ event }) => !document.hidden && /^t(hread|urn)\./.test(event),
    gap: 500,
  });
  const steps = setInterval(() => {
    const isWorking = live.value?.active.some(({ waiting_for: waits }) => waits?.[0].kind === 'child' || !waits);
    if (isWorking && !document.hidden && !live.stale) live.reload();
  }, STEP_MS);
  const leave = () => document.hidden || notePresence(false);
  function turn() {
    notePresence(!document.hidden);
    if (!document.hidden) live.reload();
  }
  document.addEventListener('visibilitychange', turn, { signal: until });
  addEventListener('pagehide', leave, { signal: until });
  until.addEventListener('abort', () => {
    clearInterval(steps);
    leave();
  });
  return live;
}
