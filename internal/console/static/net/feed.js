// The feed of all threads, which views take as a hint to read again.
//
// A browser has six connections to a host for all its tabs. So only one tab follows
// the feed, the one that was last in view, and it tells the others.

import { Signal, scope, sleep } from '../lib/signal.js';
import { follow } from './stream.js';

/** A leader passes on each keep-alive, so one that is silent for this long has gone. */
const LEADER_SILENCE = 40_000;
const REFUSED_DELAY = 5000;
/** A connection that takes longer to open counts as lost. */
const OPENING_MS = 3000;

/** @typedef {{claim: number, connected?: boolean, event?: Api.Event, heard?: boolean, leaving?: boolean}} Message */

export const connected = new Signal(true);

/** Each event but those of items. It is null when some may have been missed. */
export const feed = new Signal(/** @type {Api.Event | null} */ (null));

/** When the daemon last sent anything on the feed. */
export let heardAt = 0;

/** @type {AbortController | undefined} */
let term;

const leadsFeed = () => term !== undefined && !term.signal.aborted;

/** @param {Omit<Message, 'claim'>} message */
function deliver(message) {
  if (message.heard) heardAt = Date.now();
  if (message.connected !== undefined) connected.set(message.connected);
  if (message.connected || message.event) feed.set(message.event ?? null);
}

/** @param {AbortSignal} until @param {(message: Omit<Message, 'claim'>) => void} publish */
async function relay(until, publish) {
  const opening = setTimeout(() => publish({ connected: false }), OPENING_MS);
  while (!until.aborted) {
    await follow(until, {
      path: () => 'events?live=true',
      opened: () => {
        clearTimeout(opening);
        publish({ connected: true });
      },
      lost: () => publish({ connected: false }),
      heard: () => publish({ heard: true }),
      event: (event) => event.event.startsWith('item.') || publish({ event }),
    }).catch(() => {
      publish({ connected: false });
      return sleep(REFUSED_DELAY);
    });
  }
}

/** @param {AbortSignal} until */
export function startFeed(until) {
  const tabs = new BroadcastChannel(`holdfast:${location.pathname}`);
  let claim = 0;
  let takeover = 0;

  const lead = () => {
    term?.abort();
    const { signal } = (term = scope(until));
    claim = Date.now() + Math.random();
    /** @param {Omit<Message, 'claim'>} message */
    const publish = (message) => {
      if (signal.aborted) return;
      tabs.postMessage({ ...message, claim });
      deliver(message);
    };
    clearTimeout(takeover);
    publish({});
    relay(signal, publish);
  };

  tabs.onmessage = (/** @type {MessageEvent<Message>} */ { data }) => {
    if (leadsFeed() && data.claim < claim) return;
    term?.abort();
    clearTimeout(takeover);
    takeover = setTimeout(lead, data.leaving ? 0 : LEADER_SILENCE);
    deliver(data);
  };
  // After a phone's sleep the old connection may be dead, so even a leader begins anew.
  document.addEventListener('visibilitychange', () => document.hidden || lead(), { signal: until });
  for (const type of ['offline', 'online']) addEventListener(type, () => leadsFeed() && lead(), { signal: until });
  addEventListener(
    'pagehide',
    () => {
      if (leadsFeed()) tabs.postMessage({ claim, leaving: true });
      term?.abort();
    },
    { signal: until },
  );
  until.addEventListener('abort', () => {
    clearTimeout(takeover);
    tabs.close();
  });
  lead();
}
