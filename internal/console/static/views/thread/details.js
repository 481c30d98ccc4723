// The panel beside a thread: its context, cost, child agents, settings and actions.

import { fill, h, refresh } from '../../lib/dom.js';
import { cost, count, plural, tokenCount } from '../../lib/format.js';
import { get } from '../../net/api.js';
import { threadLive } from '../../state/thread-live.js';
import { liveView } from '../../ui/live.js';
import { MODES, POSTURES, section, threadLink } from '../../ui/parts.js';
import { sized } from '../charts.js';
import { actionsView } from './actions.js';
import { agentsView } from './agents.js';
import { rulesSection } from './rules.js';
import { settingField } from './setting.js';

/** @import { Signal } from '../../lib/signal.js' */
/** @import { Conversation } from '../../state/conversation.js' */

/** From this share of the window on, the gauge warns. */
const NEARLY_FULL = 0.8;

/** @param {AbortSignal} until @param {Conversation} conversation @param {Signal<string>} title */
export function detailsView(until, conversation, title) {
  const gauge = h('div');
  const spent = h('div');
  const agents = section('Agents');
  const settings = [
    settingField(conversation, 'Mode', 'mode', MODES),
    settingField(conversation, 'Permissions', 'permission_posture', POSTURES),
  ];
  const rules = rulesSection(until, conversation);
  const origin = h('div.origin');
  const element = h('aside.details', { 'aria-label': 'Details' });
  const actions = actionsView(conversation, title);
  fill(
    element,
    section('Context', gauge),
    section('Cost', spent),
    agents,
    section('Settings', ...settings.map((setting) => setting.element), origin),
    rules.element,
    section('Actions', actions.element),
  );

  function draw() {
    const { thread } = conversation;
    if (!thread) return;
    if (!spent.hasChildNodes()) {
      spent.append(spending(until, conversation));
      agents.append(...agentsView(until, thread));
    }
    refresh(gauge, gaugeParts(thread));
    for (const setting of settings) setting.draw(thread);
    refresh(
      origin,
      thread.forked_from
        ? [h('a', { href: threadLink(thread.forked_from) }, 'The thread that this was forked from')]
        : [],
    );
    rules.draw();
    actions.draw(thread);
  }
  return { element, draw };
}

/** @param {string} figure @param {string} remark */
const figureLine = (figure, remark) => h('p.figure-line', h('strong', figure), h('span.hint', remark));

/** @param {Api.Thread} thread */
function gaugeParts({ context_tokens: used, context_window: size }) {
  if (!used) return [h('p.hint', 'Measured when a turn ends.')];
  if (!size) return [figureLine(count(used), 'tokens, of an unknown window')];
  const percent = Math.round((100 * used) / size);
  return [
    figureLine(`${percent || '<1'}%`, `${count(used)} of ${count(size)} tokens`),
    h(
      'div',
      {
        class: used / size >= NEARLY_FULL ? 'gauge full' : 'gauge',
        role: 'meter',
        'aria-label': 'Context used',
        'aria-valuenow': Math.min(percent, 100),
      },
      sized('bar', used / size),
    ),
  ];
}

/**
 * The ledger counts a child under its root, so a child goes by its one turn.
 * @param {Conversation} conversation
 * @returns {Promise<Api.TurnTotals | null>}
 */
async function totalsOf({ id, thread, rows }) {
  if (!thread?.parent_thread_id) return (await get('usage', { thread_id: id, group_by: 'model' })).totals;
  const last = [...rows.values()].pop();
  return last && 'turn' in last ? (last.turn.tree_totals ?? null) : null;
}

/** @param {AbortSignal} until @param {Conversation} conversation */
function spending(until, conversation) {
  const live = threadLive(conversation, () => totalsOf(conversation), { after: () => true, gap: 1500 });
  return liveView(until, live, (totals) =>
    totals?.model_calls
      ? figureLine(cost(totals), `${tokenCount(totals)}, ${plural(totals.model_calls, 'call')}`)
      : h('p.hint', 'Nothing counted yet.'),
  );
}
