// The address of one request, which a notice opens.

import { fill, h } from '../../lib/dom.js';
import { titleOf } from '../../lib/format.js';
import { codeOf, get } from '../../net/api.js';
import { Live } from '../../net/live.js';
import { inbox } from '../../state/inbox.js';
import { summaryOf } from '../../state/summaries.js';
import { liveView } from '../../ui/live.js';
import { emptyState, pageFrame, threadLink } from '../../ui/parts.js';
import { requestList } from './list.js';

/** @param {Api.RequestState} state @returns {[title: string, text: string]} */
function ending({ kind, decision, timeout, terminal, reason }) {
  if (kind === 'limit') return ['This no longer holds the turn', 'It has gone on, or has been stopped.'];
  if (timeout)
    return ['This timed out', kind === 'approval' ? 'Nobody answered, so the call was denied.' : 'No result came.'];
  if (reason === 'withdrawn') return ['This was withdrawn', 'The agent went on without an answer.'];
  if (terminal) return ['Its turn has ended', 'Nobody had answered by then.'];
  if (!decision) return ['This was answered', 'The agent has the answer.'];
  return decision === 'allow'
    ? ['This was allowed', 'The call could go ahead.']
    : ['This was denied', 'The call did not run.'];
}

/** @param {Api.RequestState | null} state */
function endedView(state) {
  if (!state) return emptyState('search', 'There is no such request', 'Its thread may have been deleted.');
  const link = h('a.button.primary', { href: threadLink(state.thread_id) }, 'Open the thread');
  const name = h('p.ended-thread');
  summaryOf(state.thread_id).then((summary) => summary && fill(name, titleOf(summary)));
  return emptyState(state.decision === 'deny' || state.terminal ? 'info' : 'check', ...ending(state), name, link);
}

/** @param {AbortSignal} until @param {{id: string}} params */
export function requestPage(until, { id }) {
  const list = requestList({ onEmptied: drawEnd });
  const end = h('div');
  const others = h('a.button', { href: '#/inbox' }, 'Inbox');
  /** @type {Live<Api.RequestState | null>} */
  const live = new Live(
    until,
    () => get(`requests/${id}`).catch((error) => (codeOf(error) === 'not_found' ? null : Promise.reject(error))),
    {
      on: (event) =>
        event.thread_id === live.value?.thread_id && (Boolean(live.value.pending) || live.value.kind === 'limit'),
    },
  );
  let drawn = '';
  function drawEnd() {
    const { value } = live;
    const isOver = value !== undefined && !value?.pending && list.element.childElementCount === 0;
    const next = isOver ? JSON.stringify(value) : '';
    if (next !== drawn) fill(end, isOver && endedView(value));
    drawn = next;
  }
  inbox.watch(until, ({ requests = [], more }) => {
    const count = requests.filter((request) => request.id !== id).length;
    others.textContent = count > 0 ? `${count}${more ? '+' : ''} more in the inbox` : 'Inbox';
  });
  const content = liveView(until, live, (state) => {
    list.update(state?.pending ? [state.pending] : []);
    drawEnd();
    return [list.element, end];
  });
  return pageFrame('Request', [others], content);
}
