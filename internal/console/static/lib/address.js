// The page's address, which is all in the URL's fragment.

import { Signal } from './signal.js';

/** @typedef {Record<string, string | undefined>} Query */

/** What the tab calls the page. A view may set a better one than its route's. */
export const pageTitle = new Signal('');

/** @param {Query} query */
function search(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : '';
}

/** Makes an address, without its empty parts. @param {(string | undefined)[]} path @param {Query} [query] */
export const address = (path, query = {}) =>
  `#/${path.flatMap((part) => (part ? encodeURIComponent(part) : [])).join('/')}${search(query)}`;

export function currentAddress() {
  const [, path, query] = /^#?\/?([^?]*)(.*)$/s.exec(location.hash) ?? [];
  return { path, query: new URLSearchParams(query) };
}

/** Notes a view's choices in its address, for Back and for a reload. The view stays. @param {Query} query */
export function setQuery(query) {
  try {
    history.replaceState(history.state, '', `#/${currentAddress().path}${search(query)}`);
  } catch {
    // Safari limits how often this may be done. The next change is noted.
  }
}
