// Lists that change while they are read.

import { arrange, h, refresh } from '../lib/dom.js';

/** @import { Child } from '../lib/dom.js' */

/** How long after a pointer's last move the rows under it stay where they are. */
const HOLD_MS = 1200;
/** A finger may rest on a row for longer, and its release may go unseen. */
const PRESS_MS = 10_000;

/**
 * @template T
 * @typedef {{element: HTMLElement, update?: (item: T) => void}} Row
 */

/**
 * Returns a function that puts items in lists. Each item keeps its row, and so its focus, wherever it goes.
 * What a row says changes at once, and where it is only when `when` allows.
 * @template {{id: string}} T
 * @param {(item: T) => Row<T>} make
 * @param {(move: () => void) => void} [when]
 */
export function keptRows(make, when = (move) => move()) {
  /** @type {Map<string, Row<T>>} */
  let rows = new Map();
  /** @param {T} item */
  function added(item) {
    const row = make(item);
    row.update?.(item);
    return row;
  }
  /** @param {[list: Element, items: T[]][]} lists */
  return (...lists) => {
    const items = lists.flatMap(([, listed]) => listed);
    for (const item of items) rows.get(item.id)?.update?.(item);
    const move = () => {
      const focused = document.activeElement;
      rows = new Map(items.map((item) => [item.id, rows.get(item.id) ?? added(item)]));
      for (const [list, listed] of lists) {
        arrange(
          list,
          listed.flatMap(({ id }) => rows.get(id)?.element ?? []),
        );
      }
      if (focused instanceof HTMLElement && focused !== document.activeElement) {
        (focused.isConnected ? focused : document.querySelector('main'))?.focus({ preventScroll: true });
      }
    };
    when(move);
  };
}

/**
 * Returns a `when` that waits while a finger or the mouse is busy on a row within root.
 * @param {AbortSignal} until
 * @param {HTMLElement} root
 */
export function whenUntouched(until, root) {
  /** @type {(() => void) | undefined} */
  let waiting;
  let timer = 0;
  function release() {
    const move = waiting;
    clearTimeout(timer);
    [timer, waiting] = [0, undefined];
    move?.();
  }
  /** @param {Event} event */
  function hold(event) {
    if (!(event.target instanceof Element && event.target.closest('[data-row]'))) return;
    clearTimeout(timer);
    timer = setTimeout(release, event.type === 'pointerdown' ? PRESS_MS : HOLD_MS);
  }
  for (const type of ['pointerdown', 'pointermove', 'pointerup', 'pointercancel', 'touchmove']) {
    root.addEventListener(type, hold, { passive: true });
  }
  // One who searches or filters wants the rows to move.
  root.addEventListener('input', release);
  until.addEventListener('abort', () => clearTimeout(timer));
  /** @param {() => void} move */
  return (move) => {
    waiting = move;
    if (!timer) release();
  };
}

/**
 * A row that is one link. A press on it is ignored if it has only just come to that place.
 * @template {{id: string}} T
 * @param {(item: T) => {href: string, parts: (Element | false | '' | undefined)[]}} describe
 * @returns {(item: T) => Row<T>}
 */
export const linkRow = (describe) => (first) => {
  const link = h('a', { 'data-row': first.id });
  /** @param {T} item */
  function update(item) {
    const { href, parts } = describe(item);
    if (link.getAttribute('href') !== href) link.href = href;
    refresh(
      link,
      parts.flatMap((part) => part || []),
    );
  }
  return { element: h('li', link), update };
};

/**
 * Says what a list is narrowed to, with a link to the whole.
 * @param {Child[]} words
 * @param {string} label
 * @param {string} href
 */
export const narrowedTo = (words, label, href) =>
  h('p.narrowed', h('span', words), h('a.button.quiet.small', { href }, label));
