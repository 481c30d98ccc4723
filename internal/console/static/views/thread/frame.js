// What every page of a thread has: its header and tabs, and word of a failure to load it.
// Styles: css/thread.css css/thread-frame.css

import { address, listAddress, pageTitle } from '../../lib/address.js';
import { eachFrame, fill, h, refresh } from '../../lib/dom.js';
import { baseName, titleOf } from '../../lib/format.js';
import { Signal, throttled } from '../../lib/signal.js';
import { codeOf } from '../../net/api.js';
import { inbox, isLimit, needsPerson } from '../../state/inbox.js';
import { liveJobs } from '../../state/jobs.js';
import { may } from '../../state/me.js';
import { fetchSummary } from '../../state/summaries.js';
import { icon } from '../../ui/icons.js';
import { announce } from '../../ui/notices.js';
import { STATES, emptyState, errorState, loading, pill, threadLink } from '../../ui/parts.js';
import { activeState } from '../thread-rows.js';

/** @import { Live } from '../../net/live.js' */
/** @import { Conversation } from '../../state/conversation.js' */
/** @import { State } from '../../ui/parts.js' */

/** @typedef {'Conversation' | 'Changes' | 'Files' | 'Jobs'} Tab */

/**
 * @typedef {object} Body
 * @property {HTMLElement[]} elements
 * @property {(isFirst: boolean) => void} [draw] follows each change of the thread, other than of an item
 * @property {HTMLElement} [tool] goes at the header's end
 */

/** Stands for the worktree where an address of changes has a turn. */
export const WORKTREE = 'worktree';

/** @param {Conversation} conversation @returns {State} */
function stateOf({ activeTurn, requests, rows }) {
  const { phase, waiting_for: waits = [] } = activeTurn ?? {};
  const asks = [...requests.values()].some(needsPerson) || (waits.some(isLimit) && needsPerson({ kind: 'limit' }));
  if (activeTurn || asks) return activeState(asks, phase, waits);
  const last = [...rows.values()].pop();
  return last && 'turn' in last ? last.turn.status : 'new';
}

/**
 * @param {AbortSignal} until
 * @param {Conversation} conversation is loaded here
 * @param {Tab} tab
 * @param {(title: Signal<string>, jobs: Live<Api.Job[]>) => Body} makeBody
 */
export function threadFrame(until, conversation, tab, makeBody) {
  conversation.load();
  const title = watchTitle(until, conversation, tab);
  const jobs = liveJobs(until, conversation);
  const body = makeBody(title, jobs);
  const tabs = tabsView(until, conversation.id, tab, jobs);
  const header = headerView(conversation, tabs.element, body.tool);
  const content = h('div.thread-body', { hidden: true }, body.elements);
  const trouble = h('div.thread-trouble', loading());
  const element = h('div.thread', header.element, trouble, content);

  const draw = eachFrame(() => {
    if (until.aborted) return;
    const { thread, error } = conversation;
    const wasHidden = Boolean(content.hidden);
    const state = stateOf(conversation);
    content.hidden = tabs.element.hidden = !thread || codeOf(error) === 'not_found';
    trouble.hidden = !content.hidden;
    if (error && content.hidden) fill(trouble, troubleView(conversation));
    if (!thread || content.hidden) return;
    element.dataset.state = state;
    header.draw(thread, title.value, state);
    tabs.draw(thread);
    body.draw?.(wasHidden);
  });
  conversation.changes.listen(until, (event) => {
    if (!event?.event.startsWith('item.')) draw();
    if (event?.event === 'turn.completed') announce(`The turn has ended: ${STATES[event.payload.turn.status]}`);
  });
  title.listen(until, draw);
  return element;
}

/**
 * A thread with no title of its own goes by its first prompt, which its summary has.
 * @param {AbortSignal} until
 * @param {Conversation} conversation
 * @param {Tab} tab
 */
function watchTitle(until, conversation, tab) {
  const title = new Signal('');
  const reload = throttled(200, async () => {
    if (!conversation.thread) return;
    const summary = conversation.thread.title ? conversation.thread : await fetchSummary(conversation.id);
    if (!summary || until.aborted) return;
    title.set(summary.title ?? '');
    pageTitle.set(tab === 'Conversation' ? titleOf(summary) : `${tab} · ${titleOf(summary)}`);
  });
  conversation.changes.listen(until, (event) => {
    if (!event || event.event === 'thread.updated' || (event.event === 'turn.started' && !title.value)) reload();
  });
  return title;
}

/** @param {Conversation} conversation */
function troubleView(conversation) {
  if (codeOf(conversation.error) !== 'not_found') return errorState(conversation.error, () => conversation.load());
  return emptyState(
    'search',
    'There is no such thread',
    'It may have been deleted.',
    h('a.button', { href: '#/threads' }, 'All threads'),
  );
}

/** @param {AbortSignal} until @param {string} id @param {Tab} current @param {Live<Api.Job[]>} jobs */
function tabsView(until, id, current, jobs) {
  /** @param {Tab} tab @param {string} [part] */
  const link = (tab, part) =>
    h('a', { href: address(['threads', id, part]), 'aria-current': tab === current && 'page' }, tab);
  const [changes, files, running] = [link('Changes'), link('Files', 'files'), link('Jobs', 'jobs')];
  const count = running.appendChild(h('span.running'));
  jobs.watch(until, ({ value = [] }) => {
    const n = value.filter((job) => job.status === 'running').length;
    fill(count, n > 0 && [String(n), h('span.spoken', ' running')]);
  });
  /** A child's changes are its root's. @param {Api.Thread} thread */
  function draw({ root_thread_id: root, checkout, workspace }) {
    element.hidden = !workspace && current === 'Conversation';
    changes.href = address(['threads', root || id, 'changes', checkout && may('change') ? WORKTREE : '']);
  }
  const element = h('nav.thread-tabs', { 'aria-label': 'This thread', hidden: true });
  element.append(link('Conversation'), changes, files, running);
  return { element, draw };
}

/** @param {Conversation} conversation @param {HTMLElement} tabs @param {HTMLElement} [tool] */
function headerView(conversation, tabs, tool) {
  const back = h('a.button.quiet.icon-only.back', { href: listAddress }, icon('back'));
  // On a phone a thread covers the navigation, which counts the requests.
  const others = back.appendChild(h('span.badge'));
  inbox.watch(conversation.until, ({ requests = [] }) => {
    const { length } = requests.filter((r) => ![r.root_thread_id, r.thread_id].includes(conversation.id));
    others.textContent = length > 0 ? String(length) : '';
    nameBack();
  });
  function nameBack() {
    const waiting = others.textContent && `: ${others.textContent} more waiting`;
    back.ariaLabel = conversation.thread?.parent_thread_id ? 'The parent thread' : `Back to the list${waiting}`;
  }
  const heading = h('h1', { tabindex: -1 });
  const facts = h('div.meta');
  const status = h('div');

  /** @param {Api.Thread} thread @param {string} title @param {State} state */
  function draw(thread, title, state) {
    const { parent_thread_id: parent, checkout } = thread;
    back.href = parent ? threadLink(parent) : listAddress;
    nameBack();
    back.classList.toggle('to-parent', Boolean(parent));
    heading.textContent = title || (conversation.rows.size === 0 ? titleOf(thread) : '\u00a0');
    const labels = [
      parent ? 'Child agent' : thread.forked_from && 'Fork',
      thread.archived && 'Archived',
      checkout ? `${baseName(checkout.source)} (worktree)` : baseName(thread.workspace),
      thread.agent || thread.model,
    ];
    refresh(
      facts,
      labels.flatMap((label) => (label ? h('span', label) : [])),
    );
    refresh(status, [pill(state)]);
  }
  const element = h('header.thread-header', back, h('div.thread-title', heading, facts), status, tool);
  return { element: h('div.thread-top', element, tabs), draw };
}
