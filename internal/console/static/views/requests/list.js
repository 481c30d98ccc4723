// Pending requests as cards, on the first page and in a thread. While one of them is open, the others
// keep their places: only what the person does here takes a card away.

import { h } from '../../lib/dom.js';
import { Card } from './card.js';

const ANSWERED_MS = 900;
const OVERTAKEN_MS = 5000;
/** A page that nobody uses keeps no more ended cards than this. */
const MAX_ENDED = 20;

/** @param {{within?: string, onEmptied?: () => void}} options `within` is the thread whose page this is */
export function requestList({ within, onEmptied }) {
  const element = h('div.requests');
  /**
   * A card that has left the page stays here while a stale list still names it.
   * @type {Map<string, Card>}
   */
  const listed = new Map();
  /** @type {Set<Card>} */
  const shown = new Set();
  let sweeping = 0;

  /** @param {Card} card */
  function dismiss(card) {
    if (!shown.delete(card)) return;
    const view = card.element;
    const next = view.nextElementSibling ?? view.previousElementSibling ?? view.closest('.scroller, main');
    if (view.contains(document.activeElement) && next instanceof HTMLElement) next.focus({ preventScroll: true });
    view.remove();
    if (shown.size === 0) onEmptied?.();
    sweepSoon();
  }

  /** Those that hold a draft, or tell what became of an answer, wait to be dismissed. */
  const spent = () => [...shown].filter((card) => card.state === 'overtaken' && !card.hasDraft && !card.isNews);

  function sweepSoon() {
    clearTimeout(sweeping);
    sweeping = setTimeout(() => {
      const isInUse = !document.hidden && [...shown].some(({ state }) => state === 'open');
      spent()
        .slice(0, isInUse ? -MAX_ENDED : undefined)
        .forEach(dismiss);
    }, OVERTAKEN_MS);
  }

  /** @param {Card} card */
  function ended(card) {
    if (card.state === 'answered') setTimeout(() => [...spent(), card].forEach(dismiss), ANSWERED_MS);
    else sweepSoon();
  }

  /** @param {Api.Request[]} requests */
  function update(requests) {
    const pending = new Set(requests.map(({ id }) => id));
    for (const [id, card] of listed) {
      if (pending.has(id)) continue;
      listed.delete(id);
      card.noteGone();
    }
    for (const request of requests.filter(({ id }) => !listed.has(id))) {
      const card = new Card(request, { within, ended, dismiss });
      // A spent quota comes back, under its old id, after each try.
      const old = [...shown].find((other) => other.element.dataset.request === request.id);
      if (old && shown.delete(old)) old.element.replaceWith(card.element);
      else element.append(card.element);
      listed.set(request.id, card);
      shown.add(card);
    }
  }
  return { element, update };
}
