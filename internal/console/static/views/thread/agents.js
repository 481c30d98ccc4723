// The tree of a thread's child agents.

import { h, refresh } from '../../lib/dom.js';
import { cost, titleOf } from '../../lib/format.js';
import { Live } from '../../net/live.js';
import { listSummaries } from '../../state/summaries.js';
import { staleNotice } from '../../ui/live.js';
import { STATES, dot, threadLink } from '../../ui/parts.js';
import { activeState } from '../thread-rows.js';

const MAX_SHOWN = 100;

/** @param {AbortSignal} until @param {Api.Thread} thread */
export function agentsView(until, { id, root_thread_id: root }) {
  const element = h('div.agents');
  const query = { root_thread_id: root || id, include_archived: true, with_turn: true, limit: MAX_SHOWN };
  /** @type {Live<{value: Api.Summary[], more: boolean}>} */
  const live = new Live(until, () => listSummaries(query), {
    on: ({ event, thread_id: of }) =>
      of === id ? event.startsWith('agent.') : Boolean(live.value?.value.some((agent) => agent.id === of)),
    gap: 700,
  });
  live.watch(until, ({ value: { value = [], more = false } = {} }) => {
    const agents = value.toSorted(
      (a, b) => Date.parse(a.created_at) - Date.parse(b.created_at) || a.id.localeCompare(b.id),
    );
    const rest = more ? [h('p.hint', `Only the ${MAX_SHOWN} that were last at work are listed.`)] : [];
    refresh(element, [...branches(agents, id), ...rest]);
  });
  return [staleNotice(until, live), element];
}

/** @param {Api.Summary[]} agents @param {string} parent @returns {HTMLElement[]} */
function branches(agents, parent) {
  const children = agents.filter((agent) => agent.parent_thread_id === parent);
  const rows = children.map((child) => h('li', agentRow(child), branches(agents, child.id)));
  return rows.length > 0 ? [h('ul', rows)] : [];
}

/** @param {Api.Summary} agent */
function agentRow(agent) {
  const { latest_turn_status: status = 'new', latest_turn: turn, waiting_for: waits = [] } = agent;
  const asks = waits.some(({ request_id: request, kind }) => request && kind !== 'tool_call');
  const state = status === 'in_progress' ? activeState(asks, turn?.phase, waits) : status;
  return h(
    'a',
    { href: threadLink(agent.id) },
    dot(state),
    h('span.what', titleOf(agent)),
    h('span.meta', h('span', STATES[state]), turn?.tree_totals && h('span', cost(turn.tree_totals))),
  );
}
