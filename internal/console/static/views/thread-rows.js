// How a thread looks in a list.

import { address } from '../lib/address.js';
import { h } from '../lib/dom.js';
import { baseName, titleOf } from '../lib/format.js';
import { threadWaits } from '../state/inbox.js';
import { waitLine } from '../text/waits.js';
import { icon } from '../ui/icons.js';
import { pill, timeAgo } from '../ui/parts.js';

/** @import { State } from '../ui/parts.js' */

/**
 * The state of a turn in progress. One whose child agents are at work is at work too.
 * @param {boolean} asks
 * @param {Api.Phase | undefined} phase
 * @param {Api.Waiting[]} [waits]
 * @returns {State}
 */
export function activeState(asks, phase, waits = []) {
  if (phase === 'stopping') return 'stopping';
  if (asks) return 'needs_you';
  return waits.length > 0 && !waits.some(({ kind }) => kind === 'child') ? 'waiting' : 'in_progress';
}

/** @param {Api.Summary} thread @returns {State} */
export const stateOf = ({ id, latest_turn_status: status, waiting_for: waits, latest_turn: turn }) =>
  status === 'in_progress' ? activeState(threadWaits(id), turn?.phase, waits) : (status ?? 'new');

/** @param {string} text */
export const withoutMarkdown = (text) => text.replace(/\*\*|```\w*|`|\|(?!\S)|(?<!\S)(#+|:?-{3,}:?)(?!\S)/g, '');

/**
 * Marks the searched words, which are text and never a pattern.
 * @param {string} text
 * @param {string} search
 */
function marked(text, search) {
  if (!search) return [text];
  const words = search.split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return text.split(new RegExp(`(${words.join('|')})`, 'i')).map((part, i) => (i % 2 ? h('mark', part) : part));
}

/** @param {Api.Summary} thread */
export const titleView = ({ title, forked_from }, search = '') =>
  h('strong', forked_from && h('span.tag.fork', icon('fork'), 'Fork'), marked(titleOf({ title }), search));

/** Where a thread works, and for whom. @param {Api.Summary} thread */
export const whereabouts = ({ owner, workspace }) => owner || baseName(workspace);

/** A search's hit leads to the message that matched. @param {Api.Summary} thread */
export function describeThread(thread, search = '') {
  const failure = thread.latest_turn_status === 'failed' && thread.latest_turn?.error;
  const excerpt = thread.match || waitLine(thread.waiting_for) || failure || thread.preview;
  const facts = [whereabouts(thread), thread.agent || thread.model].filter(Boolean);
  return {
    href: address(['threads', thread.id], thread.match_item_id ? { item: thread.match_item_id, q: search } : {}),
    parts: [
      titleView(thread, search),
      pill(stateOf(thread)),
      h('p', { class: thread.match && 'match' }, excerpt !== thread.title && marked(withoutMarkdown(excerpt), search)),
      h(
        'div.meta',
        timeAgo(thread.updated_at),
        facts.map((fact) => h('span', fact)),
      ),
    ],
  };
}
