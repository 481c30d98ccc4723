// The titles of threads, for views that have only an id.

import { get, page } from '../net/api.js';
import { feed } from '../net/feed.js';

/** @import { Query } from '../net/api.js' */

const MAX_KNOWN = 5000;

/** The events that change a list of threads. */
export const LIST_EVENTS = /^(thread\.|turn\.(started|completed))/;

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

/** @param {Query} query @returns {Promise<{value: Api.Summary[], more: boolean}>} */
export async function listSummaries(query) {
  /** @type {{value: Api.Summary[], more: boolean}} */
  const found = await page('threads/summary', query);
  found.value.forEach(remember);
  return found;
}

/**
 * Reads a summary anew. It is undefined if the thread is gone or cannot be read.
 * @param {string} id
 */
export const fetchSummary = (id) => get(`threads/${id}/summary`).then(remember, () => undefined);

/** @param {string} id */
export const summaryOf = async (id) => known.get(id) ?? fetchSummary(id);
