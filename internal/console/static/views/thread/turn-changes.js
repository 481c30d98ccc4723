// Which turns have changed files, and the links to what they changed.

import { address } from '../../lib/address.js';
import { h } from '../../lib/dom.js';
import { get } from '../../net/api.js';
import { Live } from '../../net/live.js';

/** The thread in view, whose turns may be shared with the one that it was forked from. */
let known = { id: '', turns: new Set(['']) };

/** @param {HTMLAnchorElement} link */
function aim(link) {
  const { turn = '' } = link.dataset;
  const href = address(['threads', known.id, 'changes', turn]);
  return Object.assign(link, { href, hidden: !known.turns.has(turn) });
}

/** Is hidden unless the turn has changed files. @param {Api.Turn} turn */
export const turnChangesLink = ({ id }) => aim(h('a.turn-changes', { 'data-turn': id }, 'Review changes'));

/** @param {AbortSignal} until @param {string} id of a root thread */
export function changingTurns(until, id) {
  /** @returns {Promise<Api.ChangingTurn[]>} */
  const load = async () => (await get(`threads/${encodeURIComponent(id)}/diff`, { turns_only: true })).turns ?? [];
  const live = new Live(until, load, { on: (event) => event.thread_id === id && event.event === 'turn.completed' });
  live.watch(until, ({ value = [] }) => {
    known = { id, turns: new Set(value.map((turn) => turn.id)) };
    for (const link of document.querySelectorAll('a')) if (link.matches('.turn-changes')) aim(link);
  });
  return live;
}
