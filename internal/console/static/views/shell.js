// The frame around every view: navigation, recent threads, and the state of the connection.

import { pageTitle } from '../lib/address.js';
import { fill, h, refresh } from '../lib/dom.js';
import { titleOf } from '../lib/format.js';
import { throttled } from '../lib/signal.js';
import { connected, reloadOn } from '../net/feed.js';
import { navPages } from '../routes.js';
import { inbox, threadWaits, waitingCount } from '../state/inbox.js';
import { LIST_EVENTS, listSummaries } from '../state/summaries.js';
import { icon } from '../ui/icons.js';
import { announce, announcer, toasts } from '../ui/notices.js';
import { dot, threadLink } from '../ui/parts.js';

const RECENT_THREADS = 12;
const RECONNECTED_MS = 2500;

export { pageTitle };

/** @param {AbortSignal} until */
export function shellView(until) {
  const main = h('main', { tabindex: -1 });
  const badge = h('span.badge');
  const links = navPages().map(({ href, title, nav }) =>
    h('a', { href }, icon(nav.icon), h('span', title), href === '#/inbox' && badge),
  );
  const element = h(
    'div.shell',
    h('button.button.skip', { onclick: () => main.focus() }, 'Skip to the content'),
    h(
      'header.sidebar',
      h('div.brand', h('span.logo', icon('mark')), 'holdfast'),
      h('nav.pages', { 'aria-label': 'Pages' }, links),
      recentThreads(until),
    ),
    h('div.stage', connectionNotice(until), main),
    toasts,
    announcer,
  );

  const showCount = () => {
    const count = waitingCount();
    if (parseInt(count, 10) > (parseInt(badge.textContent, 10) || 0)) announce(`${count} waiting for you`);
    badge.textContent = count;
    document.title = `${count && `(${count}) `}${pageTitle.value} · holdfast`;
  };
  inbox.listen(until, showCount);
  pageTitle.listen(until, showCount);
  bindKeys(until);

  let hasShown = false;
  /** @param {HTMLElement} view */
  function show(view) {
    const isFirst = !hasShown;
    hasShown ||= !view.matches('.loading');
    fill(main, view);
    for (const link of links) link.ariaCurrent = link.hash === (location.hash || '#/inbox') ? 'page' : null;
    // A field that takes the focus would raise a phone's keyboard.
    const field = matchMedia('(pointer: coarse)').matches ? null : view.querySelector('[data-focus]');
    const target = field ?? (isFirst ? null : view.querySelector('h1'));
    if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  }
  return { element, show };
}

/** @param {AbortSignal} until */
function recentThreads(until) {
  const list = h('div');
  const element = h('nav.recent', { 'aria-label': 'Recent threads', hidden: true }, h('h2.eyebrow', 'Recent'), list);
  /** @type {Api.Summary[]} */
  let threads = [];
  const draw = () => {
    element.hidden = threads.length === 0;
    refresh(
      list,
      threads.map((thread) =>
        h(
          'a',
          { href: threadLink(thread.id), 'aria-current': location.hash === threadLink(thread.id) && 'page' },
          dot(threadWaits(thread.id) ? 'needs_you' : (thread.latest_turn_status ?? 'new')),
          h('span', titleOf(thread)),
        ),
      ),
    );
  };
  inbox.listen(until, draw);
  addEventListener('hashchange', draw, { signal: until });
  reloadOn(
    until,
    LIST_EVENTS,
    throttled(500, async () => {
      // The old list will do until the connection is back.
      threads = await listSummaries({ limit: RECENT_THREADS }).then(
        ({ value }) => value,
        () => threads,
      );
      draw();
    }),
  );
  return element;
}

/** @param {AbortSignal} until */
function connectionNotice(until) {
  const element = h('div.connection', { role: 'status' });
  let was = true;
  let timer = 0;
  connected.listen(until, (is) => {
    if (is === was) return;
    was = is;
    clearTimeout(timer);
    fill(
      element,
      is
        ? h('p.back', icon('check'), 'Reconnected')
        : h('p.lost', h('span.dot.in_progress'), 'Connection lost. Reconnecting…'),
    );
    if (is) timer = setTimeout(() => fill(element), RECONNECTED_MS);
  });
  return element;
}

/** @param {AbortSignal} until */
function bindKeys(until) {
  let previous = '';
  document.addEventListener(
    'keydown',
    (event) => {
      const isTyping =
        event.target instanceof Element &&
        event.target.closest('textarea, select, dialog, input:not([type=radio], [type=checkbox])');
      if (isTyping && event.key === 'Escape') document.querySelector('main')?.focus();
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      const target =
        event.key === '/' ? '#/threads' : previous === 'g' && navPages().find(({ nav }) => nav.key === event.key)?.href;
      previous = event.key;
      if (!target) return;
      event.preventDefault();
      if (location.hash === target) /** @type {HTMLElement | null} */ (document.querySelector('[data-focus]'))?.focus();
      location.hash = target;
    },
    { signal: until },
  );
}
