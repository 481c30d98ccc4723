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

/** Says if the browser's Back or Forward has led here, or a reload, and not a link. */
export const wasVisited = () => history.state === 'visited';

/** Marks this entry of the history, and gives it an address. The view stays. @param {string} hash */
export function noteVisit(hash) {
  try {
    history.replaceState('visited', '', hash || location.href);
  } catch {
    // Safari limits how often this may be done. The next change is noted.
  }
}

/** Notes a view's choices in its address, for Back and for a reload. @param {Query} query */
export const setQuery = (query) => noteVisit(`#/${currentAddress().path}${search(query)}`);

/** Where a thread's way back leads: to the page that listed it. */
export let listAddress = '#/threads';

/** @param {string} path of a page of the navigation, which is being left */
export function noteList(path) {
  listAddress = ['inbox', 'schedules', 'usage'].includes(path) ? `#/${path}` : '#/threads';
}
