// The tree of a thread's child agents.

import { h, refresh } from '../../lib/dom.js';
import { cost, plural } from '../../lib/format.js';
import { get } from '../../net/api.js';
import { Live } from '../../net/live.js';
import { isOpen } from '../../state/replica.js';
import { needsPerson } from '../../state/inbox.js';
import { staleNotice } from '../../ui/live.js';
import { STATES, dot, threadLink } from '../../ui/parts.js';

/** @import { Conversation } from '../../state/conversation.js' */

/** As many as can run at once. Of more, the newest are shown. */
const MAX_SHOWN = 32;

/** @param {AbortSignal} until @param {Conversation} conversation */
export function agentsView(until, conversation) {
  const element = h('div.agents');
  /**
   * Each descendant's latest snapshot, which is final once its turn has ended.
   * @type {Map<string, Api.Snapshot>}
   */
  const known = new Map();
  /** @param {string} id @returns {Promise<Api.Snapshot>} */
  const peek = (id) => get(`threads/${id}`, { turns: 1, items: 1 });

  /** @param {Api.Snapshot} parent @returns {Promise<HTMLElement[]>} */
  async function branches({ children }) {
    const rows =
      children.length > MAX_SHOWN ? [h('li.hint', plural(children.length - MAX_SHOWN, 'earlier agent'))] : [];
    for (const { thread_id: id } of children.slice(-MAX_SHOWN)) {
      if (until.aborted) break;
      const old = known.get(id);
      const child = old && !old.turns.some(isOpen) ? old : await peek(id);
      known.set(id, child);
      rows.push(h('li', agentRow(child), await branches(child)));
    }
    return rows.length > 0 ? [h('ul', rows)] : [];
  }
  /** @param {Api.Event} event */
  const on = (event) =>
    event.thread_id === conversation.id ? event.event.startsWith('agent.') : known.has(event.thread_id);
  const live = new Live(until, () => peek(conversation.id).then(branches), { on, gap: 700 });
  live.watch(until, ({ value = [] }) => refresh(element, value));
  return [staleNotice(until, live), element];
}

/** @param {Api.Snapshot} snapshot */
function agentRow({ thread, turns: [turn], pending_approvals: approvals, pending_user_inputs: questions }) {
  const state = [...approvals, ...questions].some(needsPerson) ? 'needs_you' : (turn?.status ?? 'new');
  return h(
    'a',
    { href: threadLink(thread.id) },
    dot(state),
    h('span.what', thread.title || turn?.input_summary),
    h('span.meta', h('span', STATES[state]), turn?.tree_totals && h('span', cost(turn.tree_totals))),
  );
}
