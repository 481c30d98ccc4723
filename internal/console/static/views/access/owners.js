import { address } from '../../lib/address.js';
import { h } from '../../lib/dom.js';
import { cost, plural } from '../../lib/format.js';
import { get } from '../../net/api.js';
import { Live } from '../../net/live.js';
import { icon } from '../../ui/icons.js';
import { liveView } from '../../ui/live.js';
import { currentPage, pager } from '../../ui/pager.js';
import { emptyState, timeAgo } from '../../ui/parts.js';
import { keptRows, linkRow, whenUntouched } from '../../ui/rows.js';
import { POLL_MS, accessFrame, nameInput } from './frame.js';

/** @import { Page } from '../../net/api.js' */
/** @typedef {Api.Owner & {used?: Api.Totals}} Listed */

const DAYS = 30;

/** The start of the time whose usage the pages on owners show. */
export const usageSince = () => new Date(Date.now() - (DAYS - 1) * 86_400_000).toISOString().slice(0, 10);

async function loadOwners() {
  /** @type {[Page<Api.Owner[]>, Api.Usage]} */
  const [found, usage] = await Promise.all([
    /** @type {Promise<Page<Api.Owner[]>>} */ (currentPage('owners')),
    get('usage', { group_by: 'owner', since: usageSince() }),
  ]);
  const used = new Map(usage.buckets.map((bucket) => [bucket.key, bucket]));
  return { owners: found.value.map((owner) => ({ ...owner, used: used.get(owner.id) })), next: found.next };
}

/** @param {Listed} owner */
const describe = ({ id, threads, last_active_at: active, erasing, used }) => ({
  href: address(['owners', id]),
  parts: [
    h('strong', id),
    erasing ? h('span.tag.failed', 'Being erased') : h('span.hint', used && `${cost(used)} in ${DAYS} days`),
    h('div.meta', h('span', plural(threads, 'thread')), timeAgo(active)),
  ],
});

/** @param {AbortSignal} until */
export function ownersView(until) {
  const live = new Live(until, loadOwners, { on: /^thread\.(started|deleted)/, gap: 2000, every: POLL_MS });
  const list = h('ul.thread-list.panel');
  const pages = pager();
  const show = keptRows(linkRow(describe), whenUntouched(until, list));
  const none = emptyState(
    'people',
    'No owners',
    'An owner is a customer of your product. One is listed here once they have a thread, which only they and you see.',
    h('a.button', { href: '#/tokens' }, 'Make a token'),
  );
  const input = nameInput({ type: 'search', placeholder: 'Go to an owner by id', 'aria-label': 'An owner’s id' });
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    if (input.value.trim()) location.hash = address(['owners', input.value.trim()]);
  }
  const body = liveView(until, live, (found) => {
    show([list, found.owners]);
    return [found.owners.length > 0 ? list : none, pages.draw(found)];
  });
  return accessFrame('Owners', [], h('form.search', { role: 'search', onsubmit }, icon('search'), input), body);
}
