// The frame around every view: the navigation, the state of the connection, and the keys.
// Styles: css/pages.css css/text.css

import { pageTitle } from '../lib/address.js';
import { fill, h } from '../lib/dom.js';
import { connected } from '../net/feed.js';
import { navPages } from '../routes.js';
import { inbox, waitingCount } from '../state/inbox.js';
import { icon } from '../ui/icons.js';
import { announce, announcer, toasts } from '../ui/notices.js';
import { identityView, navView } from './nav.js';

const RECONNECTED_MS = 2500;

/** @param {AbortSignal} until */
export function shellView(until) {
  const main = h('main', { tabindex: -1 });
  const badge = h('span.badge');
  const nav = navView(until, badge);
  const element = h(
    'div.shell',
    h('button.button.skip', { onclick: () => main.focus() }, 'Skip to the content'),
    nav.element,
    h('div.stage', identityView(), connectionNotice(until), main),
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
    nav.markCurrent();
    // A field that takes the focus would raise a phone's keyboard.
    const field = matchMedia('(pointer: coarse)').matches ? null : view.querySelector('[data-focus]');
    const target = field ?? (isFirst ? null : view.querySelector('h1'));
    if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  }
  return { element, show };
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
