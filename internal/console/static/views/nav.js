// The navigation: the pages that this login may use, and the latest threads.

import { currentAddress } from '../lib/address.js';
import { h } from '../lib/dom.js';
import { titleOf } from '../lib/format.js';
import { get } from '../net/api.js';
import { Live } from '../net/live.js';
import { accessPages, navPages } from '../routes.js';
import { inbox } from '../state/inbox.js';
import { me } from '../state/me.js';
import { LIST_EVENTS, listSummaries } from '../state/summaries.js';
import { icon } from '../ui/icons.js';
import { dot, threadLink } from '../ui/parts.js';
import { keptRows, linkRow, whenUntouched } from '../ui/rows.js';
import { stateOf } from './thread-rows.js';

const RECENT_THREADS = 12;

/** @param {AbortSignal} until @param {HTMLElement} badge counts what waits in the inbox */
export function navView(until, badge) {
  /** @param {ReturnType<typeof navPages>[number]} page */
  const link = ({ href, title, nav }) =>
    h(
      'a',
      { href, 'aria-label': nav.short && title },
      icon(nav.icon),
      h('span', { 'data-short': nav.short }, h('span', title)),
      href === '#/inbox' && badge,
    );
  const access = h('nav.pages.access', { 'aria-label': 'Access', hidden: true }, accessPages().map(link));
  const recent = recentThreads(until, () => markCurrent());
  const element = h(
    'header.sidebar',
    h('div.brand', h('span.logo', icon('mark')), 'holdfast'),
    h('nav.pages', { 'aria-label': 'Pages' }, navPages().map(link)),
    access,
    recent,
  );
  function markCurrent() {
    const here = `#/${currentAddress().path || 'inbox'}/`;
    const inRecent = [...recent.querySelectorAll('a')].some(({ hash }) => here.startsWith(`${hash}/`));
    for (const a of element.querySelectorAll('a')) {
      const isCurrent = here.startsWith(`${a.hash}/`) && !(inRecent && a.hash === '#/threads');
      a.ariaCurrent = isCurrent ? 'page' : null;
      if (isCurrent && access.contains(a)) access.hidden = false;
    }
  }
  if (access.hasChildNodes()) showOnceShared(until, access);
  return { element, markCurrent };
}

/** One person with no owner and no token has no use for the pages on access. */
function showOnceShared(/** @type {AbortSignal} */ until, /** @type {HTMLElement} */ access) {
  /** @type {(path: string) => Promise<boolean>} */
  const hasAny = async (path) => (await get(path, { limit: 1 })).length > 0;
  const isShared = async () => !access.hidden || (await Promise.all(['owners', 'tokens'].map(hasAny))).includes(true);
  /** @param {Api.Event} event */
  const on = (event) => event.event === 'thread.started' && 'owner' in event.payload.thread;
  new Live(until, isShared, { on }).watch(until, ({ value }) => value && (access.hidden = false));
}

/** Says who is logged in, unless that is the operator. */
export function identityView() {
  const { role, name, owner } = me();
  const holder = [name, role, owner && `for ${owner}`].filter(Boolean).join(' · ');
  return role !== 'operator' && h('p.identity', icon('key'), h('span', holder));
}

/** @param {AbortSignal} until @param {() => void} onMoved */
function recentThreads(until, onMoved) {
  const list = h('ul');
  const element = h('nav.recent', { 'aria-label': 'Recent threads' }, h('h2.eyebrow', 'Recent'), list);
  const untouched = whenUntouched(until, element);
  const row = linkRow((/** @type {Api.Summary} */ thread) => ({
    href: threadLink(thread.id),
    parts: [dot(stateOf(thread)), h('span', titleOf(thread))],
  }));
  const show = keptRows(row, (move) =>
    untouched(() => {
      move();
      onMoved();
    }),
  );
  const live = new Live(until, () => listSummaries({ limit: RECENT_THREADS }), { on: LIST_EVENTS, gap: 500 });
  const draw = () => live.value && show([list, live.value.value]);
  live.watch(until, draw);
  inbox.listen(until, draw);
  return element;
}
