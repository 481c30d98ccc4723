// The titles of threads, for views that have only an id.

import { get, page } from '../net/api.js';
import { feed } from '../net/feed.js';

/** @import { Page, Query } from '../net/api.js' */

const MAX_KNOWN = 5000;
/** So many of the longest ids still fit an address that any proxy takes. */
const IDS_PER_CALL = 50;

/** The events that change a list of threads. */
export const LIST_EVENTS = /^(thread\.|turn\.(started|completed|lifecycle))/;

/** @type {Map<string, Api.Summary>} */
const known = new Map();

/** @param {AbortSignal} until */
export function forgetChangedSummaries(until) {
  feed.listen(until, (event) => {
    if (event === null) known.clear();
    else if (event.event.startsWith('thread.')) known.delete(event.thread_id);
  });
}

/**
 * A thread with no title is about to get one, from its first prompt.
 * @param {Api.Summary} summary
 */
function remember(summary) {
  if (known.size >= MAX_KNOWN) known.clear();
  if (summary.title) known.set(summary.id, summary);
  return summary;
}

/** @param {Query} query */
export async function listSummaries(query) {
  /** @type {Page<Api.Summary[]>} */
  const found = await page('threads/summary', query);
  found.value.forEach(remember);
  return found;
}

/**
 * Reads summaries anew, by their ids. A thread that the answer lacks has been deleted.
 * @param {(string | undefined)[]} wanted
 */
export async function fetchSummaries(wanted) {
  const ids = [...new Set(wanted)].filter(Boolean);
  const all = { include_archived: true, include_children: true, limit: IDS_PER_CALL };
  const calls = [];
  while (ids.length > 0) calls.push(listSummaries({ ...all, ids: ids.splice(0, IDS_PER_CALL).join() }));
  const pages = await Promise.all(calls);
  return new Map(pages.flatMap(({ value }) => value.map((summary) => [summary.id, summary])));
}

/**
 * Reads a summary anew. It is undefined if the thread is gone or cannot be read.
 * @param {string} id
 */
export const fetchSummary = (id) => get(`threads/${id}/summary`).then(remember, () => undefined);

/** @type {{ids: string[], found: Promise<Map<string, Api.Summary> | undefined>} | undefined} */
let batch;

/**
 * Like fetchSummary, for what does not change with a turn. Those who ask together share a call.
 * @param {string} id
 */
export async function summaryOf(id) {
  if (known.has(id)) return known.get(id);
  if (!batch) {
    /** @type {string[]} */
    const ids = [];
    const found = Promise.resolve().then(() => {
      batch = undefined;
      return fetchSummaries(ids).catch(() => undefined);
    });
    batch = { ids, found };
  }
  batch.ids.push(id);
  return (await batch.found)?.get(id);
}
