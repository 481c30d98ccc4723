// How live data looks while it loads, fails or may be out of date.

import { fill, h } from '../lib/dom.js';
import { explain } from '../lib/format.js';
import { isRefusal } from '../net/api.js';
import { moment } from '../text/waits.js';
import { icon } from './icons.js';
import { button, errorState, loading } from './parts.js';

/** @import { Child } from '../lib/dom.js' */
/** @import { Live } from '../net/live.js' */

/**
 * Says so while a value may be out of date, and is otherwise empty.
 * @template T
 * @param {AbortSignal} until
 * @param {Live<T>} live
 */
export function staleNotice(until, live) {
  const text = h('span');
  const retry = button('Try now', () => live.reload(), { look: 'quiet small' });
  const notice = h('p.callout', icon('alert'), text, retry);
  const element = h('div.stale', { role: 'status' });
  live.watch(until, ({ value, stale, error, asOf }) => {
    if (!stale || value === undefined) return fill(element);
    const words = `This may be out of date: as of ${moment(asOf)}. ${isRefusal(error) ? explain(error) : 'Retrying…'}`;
    if (text.textContent !== words) text.textContent = words;
    if (!notice.parentNode) element.append(notice);
  });
  return element;
}

/**
 * Shows what draw makes of each new value. While that is stale, an empty state in it is hidden.
 * @template T
 * @param {AbortSignal} until
 * @param {Live<T>} live
 * @param {(value: T) => Child | Child[]} draw may return the same elements again, which then stay put
 */
export function liveView(until, live, draw) {
  const content = h('div.live-content');
  /** @type {unknown} */
  let shown = content;
  live.watch(until, ({ value, error, stale }) => {
    content.toggleAttribute('data-stale', stale && value !== undefined);
    const next = value !== undefined ? value : error && explain(error);
    if (next === shown) return;
    shown = next;
    const drawn = value !== undefined ? draw(value) : error ? errorState(error, () => live.reload()) : loading();
    const children = [drawn].flat().filter(Boolean);
    const old = content.childNodes;
    if (children.length !== old.length || children.some((child, i) => child !== old[i])) fill(content, children);
  });
  return h('div.live', staleNotice(until, live), content);
}
