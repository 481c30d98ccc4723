// The first page: who needs me, and what else is happening.

import { fill, h } from '../lib/dom.js';
import { watchActivity } from '../state/activity.js';
import { inbox, liveInbox, waitingCount } from '../state/inbox.js';
import { may } from '../state/me.js';
import { icon } from '../ui/icons.js';
import { staleNotice } from '../ui/live.js';
import { emptyState, errorState, loading, pageFrame } from '../ui/parts.js';
import { activityView, tallyView } from './activity.js';
import { requestList } from './requests/list.js';
import { notificationOffer } from './notifications.js';

/** @param {AbortSignal} until */
export function inboxView(until) {
  const live = watchActivity(until);
  const asks = requestsView(until);
  const activity = activityView(until, live);
  const tally = tallyView(may('approve') ? 'Need you' : 'Asking', { requests: asks, ...activity.headings });
  const trouble = h('div', { hidden: true });
  const notices = [staleNotice(until, liveInbox), staleNotice(until, live)];
  const tools = [notificationOffer(until)];
  const element = pageFrame('Inbox', tools, tally.element, ...notices, asks, trouble, activity.element);
  element.classList.add('overview');

  function draw() {
    const { value, error } = live;
    if (inbox.value.requests) tally.requests.set(waitingCount(), { look: 'asking' });
    // Until it is known who has a card, a thread could get a row that it would lose at once.
    if (value && (inbox.value.requests || inbox.value.error)) tally.draw(value, activity.draw(value));
    element.toggleAttribute('data-stale', live.stale);
    trouble.hidden = Boolean(value || !error || !inbox.value.requests);
    if (!trouble.hidden && !trouble.hasChildNodes())
      fill(
        trouble,
        errorState(error, () => live.reload()),
      );
  }
  live.watch(until, draw);
  inbox.listen(until, draw);
  return element;
}

/** @param {AbortSignal} until */
function requestsView(until) {
  const rest = h('div');
  const list = requestList({ onEmptied: () => drawRest() });
  const allClear = emptyState(
    'check',
    'Nothing needs you',
    'Approvals, questions and limits from all your threads arrive here, above what is at work and what has finished.',
    may('create') && h('a.button', { href: '#/new' }, icon('plus'), 'New thread'),
  );

  function drawRest() {
    const { requests, more, error, stale } = inbox.value;
    if (!requests) {
      fill(rest, error ? errorState(error, () => liveInbox.reload()) : loading());
    } else if (list.element.childElementCount > 0 || stale) {
      fill(rest, more && h('p.hint.centered', 'These are the oldest. More will appear as you answer them.'));
    } else if (!rest.contains(allClear)) {
      fill(rest, allClear);
    }
  }
  inbox.watch(until, ({ requests }) => {
    list.update(requests ?? []);
    drawRest();
  });
  return h('div.asks', { tabindex: -1 }, list.element, rest);
}
