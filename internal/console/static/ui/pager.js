// Lists that are read a page at a time. The cursor is in the address, so Back goes to the page before.
// Styles: css/records.css

import { address, currentAddress } from '../lib/address.js';
import { h } from '../lib/dom.js';
import { page } from '../net/api.js';

/** @import { Page, Query } from '../net/api.js' */

const PAGE_SIZE = 50;

/**
 * Gets the page that the address names. An empty filter is left out.
 * @template T
 * @param {string} path
 * @param {Query} [filters]
 * @returns {Promise<Page<T[]>>}
 */
export function currentPage(path, filters = {}) {
  const query = { ...filters, limit: PAGE_SIZE, cursor: currentAddress().query.get('cursor') ?? '' };
  return page(path, Object.fromEntries(Object.entries(query).filter(([, value]) => value !== '')));
}

/** Returns links to the first page and the next, which `draw` keeps true. */
export function pager(labels = ['First page', 'Next page']) {
  const [first, following] = labels.map((label) => h('a.button', label));
  const element = h('div.actions.pager', first, following);
  /** @param {{next: string}} shown */
  function draw({ next }) {
    const { path, query } = currentAddress();
    const at = (/** @type {string} */ cursor) => address([path], { ...Object.fromEntries(query), cursor });
    Object.assign(first, { href: at(''), hidden: !query.has('cursor') });
    Object.assign(following, { href: at(next), hidden: !next });
    element.hidden = first.hidden && following.hidden;
    return element;
  }
  return { draw };
}
